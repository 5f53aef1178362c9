"""Counts fabperf's own instructions for each message, and holds them against a budget.

    python3 -m tests.perf.budget build/tests/fabperf build/tests/libmodel.so [NAME...]

Only the client runs under callgrind, on the model device in its echo mode. There no poll waits, and the device marks
every 16,384th request, so the count between two marks is free of set-up and of timing. The device's own instructions
are left out. The budgets hold for an optimised GCC build on x86-64.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from .programs import WAIT_LIMIT_S, Environment

# The same as echo_mark_every in tests/model/echo.cpp.
WINDOW = 16384
WINDOWS = 4
ALLOWANCE = 1.05
SINGLY = "--batch 1 --depth 128 --signal-every 100"

# The flags of each run, and what release 0.2.0 takes for each message when built by GCC 12.
RELEASED = {
    "write": ("bw", 3.65),
    "write-extended": ("bw --post-api extended", 25.91),
    "write-singly": (f"bw {SINGLY}", 25.76),
    "write-singly-extended": (f"bw {SINGLY} --post-api extended", 52.76),
    "write-8-qps": ("bw --qps 8", 2.70),
    "send": ("bw --op send", 3.65),
    "write-paced": ("bw --rate 9000M/s", 205.98),
    "write-random-walk": ("bw --working-set 1M --walk random", 53.11),
    "lat-send": ("lat --op send", 459.25),
    "lat-write": ("lat --op write", 326.14),
    "lat-read": ("lat --op read", 332.00),
}


def own_instructions(dump: str, model: Path) -> int:
    """The sum of a callgrind file's costs outside the model. The line after `calls=` repeats the callee's cost."""
    parts = re.split(r"(?m)^ob=(.*)$", re.sub(r"(?m)^calls=.*\n.*$", "", dump))
    own = (costs for name, costs in zip(parts[1::2], parts[2::2]) if Path(name).name != model.name)
    return sum(int(cost) for costs in own for cost in re.findall(r"(?m)^\d+ (\d+)$", costs))


def count(program: Path, model: Path, flags: str, server: str, env: Environment) -> float:
    with tempfile.TemporaryDirectory() as folder:
        callgrind = "valgrind -q --tool=callgrind --trace-children=yes --fair-sched=yes --dump-before=model_echo_mark"
        callgrind += f" --compress-strings=no --compress-pos=no --callgrind-out-file={folder}/%p"
        run = f"{flags} --size 8 --iters {10**9} --warmup 0 --timeout 5m --no-pin --no-save --quiet {server}"
        command = [*callgrind.split(), str(program), *run.split()]
        # The real server sees no traffic, so the run cannot finish. It is killed once the file after the last is begun.
        with subprocess.Popen(command, env={**os.environ, **env}, start_new_session=True) as client:
            try:
                deadline = time.monotonic() + WAIT_LIMIT_S
                while not (last := next(Path(folder).glob(f"*.{WINDOWS + 2}"), None)):
                    if client.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{flags}: the run did not get through {WINDOWS} windows")
                    time.sleep(0.02)
            finally:
                if client.poll() is None:
                    os.killpg(client.pid, signal.SIGKILL)
        # The first file holds the set-up. A rare event, such as the end of an interval, can only add to a window.
        windows = [last.with_suffix(f".{number + 2}").read_text() for number in range(WINDOWS)]
    return min(own_instructions(window, model) for window in windows) / WINDOW


def count_with_server(program: Path, model: Path, flags: str) -> float:
    """Each run has the machine to itself: when polling threads share a CPU, fabperf picks a loop that yields."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"LD_PRELOAD": str(model), "FABPERF_MODEL": "echo", "FABPERF_MODEL_DIR": folder}
        serve = [str(program), *"serve --bind 127.0.0.1 --port 0 --no-auth --concurrent".split()]
        with subprocess.Popen(serve, env={**os.environ, **env}, stdout=PIPE, stderr=DEVNULL, text=True) as server:
            try:
                assert server.stdout
                address = next(found[1] for line in server.stdout if (found := re.search(r"listening on (\S+)", line)))
                return count(program, model, flags, address, env)
            finally:
                server.terminate()
                server.communicate(timeout=WAIT_LIMIT_S)


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts instructions for each 8-byte message, against a budget.")
    parser.add_argument("program", type=Path)
    parser.add_argument("model", type=Path, help="libmodel.so")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(RELEASED)}; default: all")
    arguments = parser.parse_args()
    names = arguments.names or list(RELEASED)
    print(f"{'run':24}{'counted':>9}{'released':>10}{'budget':>9}")
    failed = False
    for name in names:
        flags, released = RELEASED[name]
        counted = count_with_server(arguments.program.resolve(), arguments.model.resolve(), flags)
        # Half an instruction more, because a batched stream takes so few that one per batch is several per cent.
        budget = released * ALLOWANCE + 0.5
        is_over = not 0 < counted <= budget
        print(f"{name:24}{counted:9.2f}{released:10.2f}{budget:9.2f}{'  OVER BUDGET' if is_over else ''}")
        failed |= is_over
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
