import json

PCIE = {
    "device/current_link_width": "4",
    "device/current_link_speed": "16.0 GT/s PCIe",
    "device/max_link_width": "16",
    "device/max_link_speed": "32.0 GT/s PCIe",
}


def codes(run, level):
    return [entry["code"] for entry in json.loads(run.out)["findings"] if entry["level"] == level]


def test_without_hardware_it_says_what_still_works(fabperf):
    out = fabperf.run("doctor").out
    assert "no RDMA device" in out and "libfabric shm passed" in out and "libfabric tcp on lo passed" in out


def test_with_a_host_it_checks_both_ends_and_the_path(fabperf):
    server = fabperf.serve()
    report = json.loads(fabperf.run("doctor", server.address, "--json").out)
    assert list(dict.fromkeys(entry["part"] for entry in report["findings"])) == ["client", "server", "path"]
    assert codes(fabperf.run("doctor", server.address, "--json", env={"FABPERF_TOKEN": "x"}, expect=4), "fault") == [
        "auth_failed"
    ]


def test_a_narrow_slot_a_far_node_and_an_unmanaged_port(model):
    run = model("strict", "doctor --json", {**PCIE, "device/numa_node": "77", "ports/1/state": "2: INIT"}, expect=3)
    assert codes(run, "warning")[:2] == ["pcie_limit", "far_numa_node"] and codes(run, "fault") == ["port_down"]
    assert "opensm" in run.out and "opensm" in model("strict", "bw", expect=3).err


def test_the_device_is_named_as_the_limit(model):
    run = model("strict", "doctor --limits --max-memory 1M --json", expect=None)
    (limits,) = json.loads(run.out)["limits"]
    assert [(limits[kind]["got"], limits[kind]["stopped_by"]) for kind in ("contexts", "queue_pairs")] == [
        (256, "bound"),
        (1024, "device"),
    ]


def test_a_provider_that_crashes_is_reported_and_the_doctor_survives(fabperf, model):
    (fabperf.folder / "fault").write_text("crash ibv_open_device")
    env = model.env("instant")
    env.update(
        LD_PRELOAD=f"{fabperf.program.parent}/libfaulty_verbs.so {env['LD_PRELOAD']}",
        FABPERF_INJECT=str(fabperf.folder),
        ASAN_OPTIONS="verify_asan_link_order=0:handle_segv=0",
    )
    assert "in libfaulty_verbs.so while listing the devices of verbs" in fabperf.run("doctor", env=env, expect=3).out


def test_a_bundle_keeps_corrupt_data_apart_from_refusals_and_has_no_token(fabperf):
    token = {"FABPERF_TOKEN": "a-token-that-must-stay-on-this-host"}
    fault = {"LD_PRELOAD": f"{fabperf.program.parent}/libfaults.so", "FABPERF_FAULT": "corrupt"}
    server = fabperf.serve(env={**token, **fault, "ASAN_OPTIONS": "verify_asan_link_order=0"})
    run = fabperf.run("doctor --bundle bundle.json", server.address, env=token, expect=5)
    text = (fabperf.folder / "bundle.json").read_text()
    assert token["FABPERF_TOKEN"] not in text and "perftest was not compared" in run.out
    bundle = json.loads(text)
    runs = {(entry["test"], entry["op"]): (entry["outcome"], entry["error"]) for entry in bundle["runs"]}
    assert bundle["status"] == "failed" and len(runs) == 12 and runs["bw", "read"] == ("passed", None)
    assert (runs["bw", "send"][0], runs["bw", "send"][1]["code"]) == ("failed", "corrupt_data")
    assert runs["lat", "cmp-swap"][0] == "refused" and "cmp-swap" in runs["lat", "cmp-swap"][1]["message"]
