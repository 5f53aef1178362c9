"""fabperf under the real libefa and libfabric's real efa provider."""

import pytest
from driver import sampled
from emulated_host import CONDA_FORGE, SYSTEM

HOSTS = [("p5", CONDA_FORGE), ("p4d", CONDA_FORGE), ("p4d,lenient", SYSTEM)]


@pytest.fixture
def efa(emulated):
    def make(settings, libraries=CONDA_FORGE):
        host = emulated("efa", "strict," + settings, libraries)
        host.env.update(FI_EFA_ENABLE_SHM_TRANSFER="0", FI_EFA_USE_DEVICE_RDMA="1")
        return host

    return make


@pytest.mark.parametrize("settings, libraries", HOSTS)
def test_the_commands_work_at_their_defaults(efa, settings, libraries):
    host = efa(settings, libraries)
    for command in ("bw", "lat"):
        case = host.run(command).case
        assert (case["settings"]["provider"], case["settings"]["fabric_name"]) == ("efa", "efa")
        assert case["repetitions"][0]["messages"] > 0
    assert host.run("mesh --pattern loopback").result["mesh"]["pairs_done"] == 1
    assert "libfabric efa on rdmap16s27 passed" in host.run("doctor", expect=None).out


@pytest.mark.parametrize("settings, libraries", sampled(HOSTS, HOSTS[:1]))
def test_every_byte_arrives_between_two_nics(efa, settings, libraries):
    host = efa(settings + ",nics=2", libraries)
    for work in ("send --size 8,2M", "write --size 8,64K", "write-imm --size 8,128K", "read --size 64K", "fetch-add"):
        result = host.run(f"bw --op {work} --verify --iters 20 --warmup 0 --remote-device rdmap24s27").result
        assert result["server"]["device"] == "rdmap24s27"
        assert all(case["settings"]["verified"] for case in result["cases"])
