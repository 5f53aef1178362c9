"""The command on the model device: choices that need hardware, and figures that hold however busy the host is."""

import pytest
from driver import warning_codes

FAST = "--iters 50 --warmup 0"


@pytest.mark.parametrize(
    "fabric, expected",
    [
        (
            "infiniband",
            {"transport": "verbs", "gid_index": None, "mtu": 4096, "read_depth": 4, "arrival": "completion"},
        ),
        ("roce", {"transport": "verbs", "gid_index": 7, "mtu": 1024, "arrival": "completion"}),
        ("iwarp", {"transport": "rdmacm", "arrival": "probe", "post_api": "list"}),
    ],
)
def test_with_no_flags_the_settings_follow_the_device(model, fabric, expected):
    settings = model("strict," + fabric, "bw " + FAST).case["settings"]
    assert {key: settings[key] for key in expected} == expected


def test_a_small_inline_limit_is_found(model):
    cases = model("strict,iwarp", f"lat --size 48,49,200 {FAST}").result["cases"]
    assert [case["settings"]["inlined"] for case in cases] == [True, False, False]
    assert "--transport rdmacm" in model("strict,iwarp", "bw --transport verbs", expect=3).err


def test_a_hole_in_the_gid_table_is_explained_and_roce_v1_is_matched(model):
    assert "5 (127.0.0.1), 7 (127.0.0.1)" in model("strict,roce", "bw --gid-index 3", expect=3).err
    assert model("strict,roce", f"bw --remote-gid-index 5 {FAST}").result["client"]["roce_version"] == 1


def test_a_traffic_class_on_infiniband_brings_a_global_route(model):
    settings = model("strict,infiniband", f"bw --tclass 8 --sl 2 {FAST}").case["settings"]
    assert (settings["gid_index"], settings["tclass"], settings["sl"]) == (0, 8, 2)


@pytest.mark.parametrize(
    "settings, flags, api",
    [
        ("strict", "", "list"),
        ("strict", "--post-api extended", "extended"),
        ("strict,vendor=0x2c9", "", "extended"),
        ("strict,vendor=0x2c9", "--post-api list", "list"),
        ("strict,iwarp,vendor=0x2c9", "", "list"),
    ],
)
def test_the_posting_interface(model, settings, flags, api):
    assert model(settings, f"bw --verify {FAST} {flags}").case["settings"]["post_api"] == api


def test_extended_posting_is_refused_where_there_is_none(model):
    assert "--post-api" in model("strict,iwarp", "bw --post-api extended", expect=3).err


@pytest.mark.parametrize(
    "flags",
    [
        "--iters 1 --size 32M",
        "--iters 1000 --depth 512",
        "--duration 100ms --depth 512",
        "--duration 20ms --qps 7 --size 1M",
    ],
)
def test_bandwidth_is_the_rate_of_the_link(model, flags):
    """The link is slow and its queue is long, so a busy host can only delay the last completion of a repetition."""
    rates = [each["bandwidth_gbps"] for each in model("link,gbps=4", f"bw --repeat 5 {flags}").case["repetitions"]]
    assert 0.95 * 4 <= max(rates) <= 4


@pytest.mark.parametrize("flags", ["--iters 1", "--iters 200", "--duration 20ms"])
def test_a_short_run_on_a_fast_link_includes_the_last_round_trip(model, flags):
    (repetition,) = model("link,gbps=400,delay_ns=20000", "bw " + flags).case["repetitions"]
    assert repetition["elapsed_s"] >= 0.999 * (repetition["bytes"] * 8 / 400e9 + 20e-6)


def test_a_single_stall_is_in_the_maximum_and_in_its_interval(model):
    run = model("link,stall_ns=5000000,stall_at=700", "lat --op read --iters 1000 --warmup 0 --interval 1ms")
    (repetition,) = run.case["repetitions"]
    assert repetition["latency_ns"]["max"] >= 5e6 and repetition["latency_ns"]["min"] >= 1900
    seen = 0
    for interval in repetition["intervals"]:
        if seen < 700 <= seen + interval["messages"]:
            assert interval["latency_ns"]["max"] >= 5e6
        seen += interval["messages"]
    assert seen == 1000


def test_a_machines_faults_reach_the_result_from_sysfs(model):
    card = {
        "device/driver/bind": "",
        "device/numa_node": "63",
        "device/current_link_width": "4",
        "device/current_link_speed": "16.0 GT/s PCIe",
    }
    run = model("link,delay_ns=100000", "bw --depth 4 --duration 200ms", sysfs=card)
    assert warning_codes(run) >= {"pcie_limit", "far_numa_node", "low_link_share"}
    assert "x4 at 16 GT/s" in run.err and not warning_codes(run) & {"software_device", "cpu_bound"}
    assert "cpu_bound" in warning_codes(model("instant,gbps=400", "bw --size 1 --duration 200ms"))
