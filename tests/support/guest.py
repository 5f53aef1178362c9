"""Changes to the lab guest that the test is running in."""

import contextlib
import os
import subprocess

# Once its link has been down, a Soft-RoCE device completes no rdma_cm connection until it is made anew.
LINK_UP = "ip link set eth1 up && rdma link delete rxe0 && rdma link add rxe0 type rxe netdev eth1"


def shell(line):
    assert "FABPERF_LAB" in os.environ, "this would change the machine, so it runs only in tests/lab/guest"
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def changed(change, undo):
    shell(change)
    try:
        yield
    finally:
        shell(undo)
