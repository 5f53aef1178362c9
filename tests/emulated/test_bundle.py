"""`doctor --bundle` on an emulated ConnectX."""

import json
import re
import shutil
import signal

import pytest
from driver import VALIDATOR, read_proc, wait_until

OPS = ["send", "write", "write-imm", "read", "fetch-add", "cmp-swap"]


def read_bundle(fabperf):
    return json.loads((fabperf.folder / "bundle.json").read_text())


def add_script(fabperf, name, script):
    """Returns its folder, for PATH."""
    program = fabperf.folder / "scripts" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return str(program.parent)


def test_every_operation_is_verified_and_stock_perftest_is_compared(emulated, fabperf):
    host = emulated("mlx5", "strict,lenient,infiniband")
    # Drop-ins come first on PATH, and there is no stock ib_read_lat.
    drop_ins = add_script(fabperf, "ib_write_bw", f'exec {fabperf.program} ib_write_bw "$@"')
    (fabperf.folder / "ib_read_lat").symlink_to(fabperf.program)
    for name in ("ib_write_bw", "ib_send_lat"):
        (fabperf.folder / name).symlink_to(shutil.which(name))
    env = {
        "PATH": f"{drop_ins}:{fabperf.folder}",
        "LD_PRELOAD": f"{host.env['LD_PRELOAD']} {fabperf.program.parent}/libsteady_clock.so",
    }
    run = host.run("doctor --bundle bundle.json", env=env)
    bundle = read_bundle(fabperf)
    assert bundle["status"] == "ok" and "host names, IP and GID addresses" in run.err
    (port,) = bundle["devices"]["ports"]
    assert port["driver"] == "mlx5_core" and port["firmware"] and bundle["host"]["kernel"]
    assert all(backend["version"] for backend in bundle["devices"]["backends"])

    apis = re.search(r"--post-api (\S+)", fabperf.run("bw --help").out)[1].split("|")
    verbs = [entry for entry in bundle["runs"] if entry["transport"] == "verbs"]
    assert [(entry["post_api"], entry["op"], entry["test"], entry["outcome"]) for entry in verbs] == [
        (api, op, test, "passed") for api in apis for op in OPS for test in ("bw", "lat")
    ]
    VALIDATOR.validate(verbs[0]["result"])
    for entry in verbs:
        for case in entry["result"]["cases"]:
            assert (case["test"], case["op"]) == (entry["test"], entry["op"])
            assert case["settings"]["verified"] and case["settings"]["post_api"] == entry["post_api"]
    # This host has no IPoIB.
    others = {(entry["transport"], entry["outcome"], entry["error"]["code"]) for entry in bundle["runs"][len(verbs):]}
    assert others == {("rdmacm", "refused", "no_address"), ("libfabric", "refused", "no_address")}

    names = ["ib_write_bw", "ib_write_bw", "ib_send_lat"]
    assert [entry["program"] for entry in bundle["perftest"]] == [str(fabperf.folder / name) for name in names]
    assert "PATH has no stock ib_read_lat to compare with" in run.out
    for entry in bundle["perftest"]:
        row = re.search(rf"^ {entry['size_bytes']} .*", entry["output"], re.M)[0].split()
        assert entry["perftest"] == pytest.approx(float(row[4]) * (1e6 if "bw" in entry["program"] else 1e3))
        assert entry["fabperf"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_perftest_that_hangs_is_not_left_behind(emulated, fabperf, number):
    """The fixture looks for processes that are left."""
    sleep = shutil.which("sleep")
    path = add_script(fabperf, "ib_write_bw", f'[ "$1" = --version ] || exec {sleep} 600')
    run = fabperf.start("doctor --bundle bundle.json", **emulated("mlx5", "strict,lenient").options({"PATH": path}))
    wait_until(lambda: any(read_proc(pid, "cmdline").startswith(sleep) for pid in run.members()))
    run.popen.send_signal(number)
    run.finish(130 if number == signal.SIGINT else -number)
    if number == signal.SIGINT:
        bundle = read_bundle(fabperf)
        assert bundle["status"] == "interrupted" and bundle["runs"][0]["outcome"] == "passed"
        assert [entry["error"] for entry in bundle["perftest"]] == ["was interrupted"]
