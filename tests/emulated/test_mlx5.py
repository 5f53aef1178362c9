"""fabperf under the real libibverbs and libmlx5."""

import pytest
from emulated_host import CONDA_FORGE, SYSTEM, prefix_of

FEW = "--iters 300 --warmup 0"
POST_APIS = ["list", "extended"]
# Together they take every operation, every type of queue pair and every kind of WQE through the driver.
WORK = [
    "bw --op write --size 8,200,64K",
    "bw --op write-imm --size 8,4K --qps 3",
    "bw --op send --size 8,4K --bidir",
    "bw --op read --size 8,4K",
    "bw --op fetch-add --qps 2 --threads 2",
    "lat --op cmp-swap",
    "lat --op write --size 8,1K",
    "lat --op send --events",
]
LIST_ONLY_WORK = [
    "bw --op send --size 8,4K --srq --qps 3 --sge 2",
    "bw --op write-imm --qp-type uc --size 1K",
    "lat --op send --qp-type ud --size 8,1K",
]
POSES = {SYSTEM: "infiniband,reads_in=4,big_endian_atomics", CONDA_FORGE: "roce"}


@pytest.mark.parametrize("libraries", POSES)
def test_the_contract_suite(emulated, fabperf, libraries):
    host = emulated("mlx5", "strict," + POSES[libraries], libraries)
    program = fabperf.program.parent / "contract_tests"
    assert "[  PASSED  ]" in host.run("--gtest_brief=1", program=program, env={"FABPERF_CONTRACT": "verbs"}).out


@pytest.mark.parametrize("api", POST_APIS)
@pytest.mark.parametrize("libraries", POSES)
def test_every_byte_arrives(emulated, libraries, api):
    host = emulated("mlx5", "strict," + POSES[libraries], libraries)
    for line in WORK + (LIST_ONLY_WORK if api == "list" else []):
        for case in host.run(f"{line} {FEW} --verify --post-api {api}").result["cases"]:
            assert case["settings"]["post_api"] == api and case["settings"]["verified"]


def test_the_driver_that_is_loaded_is_conda_forges(emulated):
    loaded = emulated("mlx5", "strict", CONDA_FORGE).run(f"bw {FEW}", env={"LD_DEBUG": "libs"}).err
    assert f"calling init: {prefix_of(CONDA_FORGE)}/lib/libibverbs/libmlx5" in loaded


@pytest.mark.parametrize(
    "pose, device, expected",
    [
        ("infiniband,reads_in=4", "mlx5_0", {"gid_index": None, "mtu": 4096, "read_depth": 4}),
        ("roce", "mlx5_0", {"gid_index": 7, "mtu": 1024}),
        ("bond", "mlx5_bond_0", {"gid_index": 7}),
        ("pod", "mlx5_3", {}),
    ],
)
def test_with_no_flags_it_fits_itself_to_the_host(emulated, pose, device, expected):
    run = emulated("mlx5", "strict," + pose).run("bw " + FEW)
    assert run.result["client"]["device"] == device
    assert {**expected, "transport": "verbs", "post_api": "extended"}.items() <= run.case["settings"].items()


def test_a_host_with_eight_nics(emulated):
    host = emulated("mlx5", "strict,roce,nics=8")
    result = host.run(f"bw --device mlx5_2 --remote-device mlx5_6 --min-nics 8 --verify {FEW}").result
    assert (result["client"]["device"], result["server"]["device"]) == ("mlx5_2", "mlx5_6")
    # On a busy machine, some NIC may be called slow.
    mesh = host.run(f"mesh --pattern loopback --devices all {FEW} --retests 0", expect=None).result["mesh"]
    assert (mesh["pairs_done"], mesh["pairs_failed"]) == (8, 0)


@pytest.mark.parametrize("flags, registration", [("odp --verify", "on_demand"), ("null", "null")])
def test_kinds_of_memory(emulated, flags, registration):
    run = emulated("mlx5", "strict").run(f"bw --memory {flags} {FEW}")
    assert run.case["settings"]["registration"] == registration


@pytest.mark.parametrize("settings", ["instant", "instant,thread", "instant,trap", "instant,signal_every=32"])
def test_the_instant_nic_completes_every_request(emulated, settings):
    """More requests than the rings' 16-bit counters can count."""
    run = emulated("mlx5", settings).run("bw --size 8 --iters 70000 --depth 4096 --warmup 0")
    assert run.case["repetitions"][0]["messages"] == 70000
