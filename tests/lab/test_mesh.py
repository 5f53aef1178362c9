"""Runs inside a guest: a mesh under Open MPI, on Soft-RoCE."""

import pytest
from guest import shell
from launchers import open_mpi

pytestmark = pytest.mark.usefixtures("kernel_objects_are_released")
FEW = "--iters 10 --size 4K --warmup 0 --verify --retests 0 --timeout 30s"


def test_two_rails_run_together(fabperf, second_nic):
    run = fabperf.run(f"mesh --devices all {FEW}", **open_mpi(2))
    machines = run.result["machines"]
    assert [
        (case["round"], machines[case["client"]]["name"], machines[case["server"]]["device"], case["status"])
        for case in run.result["cases"]
    ] == [(rank, f"alone@{rank}:{device}", device, "ok") for rank in (0, 1) for device in ("rxe0", "rxe1")]


def test_a_nic_that_is_down_is_a_finding_and_the_other_still_runs(fabperf, second_nic):
    shell("ip link set eth2 down")
    run = fabperf.run(f"mesh --pattern loopback --transport rdmacm {FEW}", expect=3)
    assert [case["status"] for case in run.result["cases"]] == ["ok", "failed"]
    assert "missing: alone:rxe1" in run.out and "rxe1:1 is down" in run.out
