"""fabperf under the real libefa and libfabric's real efa provider."""

import os
import signal

import pytest
from driver import read_proc, sampled, wait_until, warning_codes
from emulated_host import CONDA_FORGE, LIBFABRIC_1_22, SYSTEM

FEW = "--iters 20 --warmup 0"
HOSTS = [("p5", CONDA_FORGE), ("p4d", CONDA_FORGE), ("p4d,lenient", SYSTEM)]


@pytest.fixture
def efa(emulated):
    return lambda settings, libraries=CONDA_FORGE: emulated("efa", settings, libraries)


@pytest.mark.parametrize("settings, libraries", HOSTS)
def test_the_commands_work_at_their_defaults(efa, settings, libraries):
    host = efa("strict," + settings, libraries)
    for command in ("bw", "lat"):
        case = host.run(command).case
        assert (case["settings"]["provider"], case["settings"]["fabric_name"]) == ("efa", "efa")
        assert case["repetitions"][0]["messages"] > 0
    assert host.run("mesh --pattern loopback").result["mesh"]["pairs_done"] == 1
    assert "libfabric efa on rdmap16s27 passed" in host.run("doctor").out


@pytest.mark.parametrize("settings, libraries", sampled(HOSTS, 1))
def test_every_byte_arrives_between_two_nics(efa, settings, libraries):
    host = efa("strict,nics=2," + settings, libraries)
    for work in ("send --size 8,2M", "write --size 8,64K", "write-imm --size 8,128K", "read --size 64K", "fetch-add"):
        result = host.run(f"bw --op {work} --verify {FEW} --remote-device rdmap24s27").result
        assert result["server"]["device"] == "rdmap24s27"
        assert all(case["settings"]["verified"] for case in result["cases"])


def test_a_loopback_run_goes_through_the_nic_or_says_that_it_does_not(efa):
    host = efa("link,gbps=0.005")
    line = f"bw --op read --size 4K {FEW}"
    run = host.run(line)
    assert run.case["summary"]["bandwidth_gbps"] <= 0.005 and "not_rdma" not in warning_codes(run)
    run = host.run(line, env={"FI_EFA_ENABLE_SHM_TRANSFER": "1"})
    assert run.case["settings"]["shm_transfer"] and warning_codes(run) & {"not_rdma", "loopback"} == {"not_rdma"}


@pytest.mark.parametrize(
    "settings, libraries, expected",
    [
        ("p5", CONDA_FORGE, {"write": False, "read": False, "fetch-add": True}),
        ("p4d", CONDA_FORGE, {"write": True, "read": False}),
        ("p5,lenient", SYSTEM, {"write": True, "read": None}),
    ],
)
def test_the_nic_does_what_it_can_and_the_rest_is_labelled(efa, settings, libraries, expected):
    host = efa("strict," + settings, libraries)
    for op, is_emulated in expected.items():
        run = host.run(f"bw --op {op} {FEW}")
        if libraries == SYSTEM and run.result["client"]["libraries"]["libfabric"] != "1.17":
            pytest.skip("this case is about libfabric 1.17")
        assert run.case["settings"]["emulated"] is is_emulated
        assert ("emulated_operation" in warning_codes(run)) == (is_emulated is not False)


def test_the_target_can_read_a_large_write_into_its_region(efa):
    host = efa("strict,p4d,lenient", LIBFABRIC_1_22)
    env = {"FI_EFA_USE_DEVICE_RDMA": "1", "FI_EFA_ENABLE_SHM_TRANSFER": "0"}
    assert host.run(f"bw --size 64K --verify {FEW}", env=env).case["status"] == "ok"


def test_efa_direct_can_be_chosen(efa):
    host = efa("strict,p5")
    cases = host.run(f"bw --provider efa-direct --size 8,64K --verify {FEW}").result["cases"]
    assert [case["settings"]["fabric_name"] for case in cases] == ["efa-direct"] * 2
    assert "it can do write, write-imm, read" in host.run("lat --provider efa-direct", expect=3).err


def test_a_target_survives_the_death_of_its_peer(efa, fabperf):
    """The target's replies then fail. They belong to no request of its own, so libfabric reports them as events."""
    host = efa("strict,p4d")
    server = fabperf.serve(**host.options())
    client = fabperf.start("bw --endless --interval 10ms", server.address, **host.options()).await_measuring()
    (target,) = (pid for pid in server.members() if "internal-worker" in read_proc(pid, "cmdline"))
    # While both are stopped, requests wait at the target, and nobody tells it that its peer has died.
    initiator = client.worker("client")
    for pid in (target, client.pid):
        os.kill(pid, signal.SIGSTOP)
    os.kill(initiator, signal.SIGKILL)
    wait_until(lambda: initiator not in client.members())
    os.kill(target, signal.SIGCONT)
    host.run(f"lat {FEW}")  # The NIC still works, and the target has had time to reply.
    os.kill(client.pid, signal.SIGCONT)
    client.finish(None)
    server.popen.terminate()
    assert "abort()" not in server.finish(None).err


def test_a_driver_that_reports_no_link_rate_meets_no_share_of_it(efa):
    host = efa("strict,p5")
    (host.sysfs / "class/infiniband/rdmap16s27/ports/1/rate").unlink()
    run = host.run(f"bw --min-bandwidth 1% {FEW}", expect=1)
    assert run.case["status"] == "ok" and run.result["client"]["link_rate_gbps"] is None


def test_the_nvlink_controllers_of_an_efa_host_are_not_nics(emulated):
    """They are ConnectX devices that libibverbs lists, so here the EFA exists only in sysfs."""
    host = emulated("mlx5", "strict")
    devices = host.sysfs / "class/infiniband"
    (devices / "mlx5_0").rename(devices / "ibp115s0f0")
    (host.sysfs / "class/infiniband_verbs/uverbs0/ibdev").write_text("ibp115s0f0\n")
    assert "ibp115s0f0:1" in host.run("devices").out
    (devices / "rdmap16s27/device/efa").mkdir(parents=True)
    (devices / "rdmap16s27/device/driver").symlink_to("efa")
    assert "ibp115s0f0:1" not in host.run("devices").out
