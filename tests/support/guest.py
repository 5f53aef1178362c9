"""Changes to the lab guest that the test is running in."""

import contextlib
import os
import subprocess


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
