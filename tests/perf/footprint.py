"""Start-up time and memory."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

from .figure import Figure, interleave, ratio
from .programs import BUILD, Environment, fabperf, model, output, perftest


def seconds_for(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def private_kib(pid: int) -> int:
    """The memory that a process and its descendants have written to. Libraries' code is not counted."""
    try:
        own = sum(
            int(kib) for kib in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        )
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return own + sum(private_kib(int(child)) for child in children)


def peak_megabytes(line: str, env: Environment) -> float:
    peak = 0
    command = [str(BUILD / "fabperf"), *line.split(), "--quiet", "--json", "/dev/null"]
    with subprocess.Popen(command, env={**os.environ, **env}) as process:
        while process.poll() is None:
            peak = max(peak, private_kib(process.pid))
            time.sleep(0.002)
    if process.returncode != 0:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return peak * 1024 / 1e6


def measure_footprint(rounds: int) -> Iterator[Figure]:
    with model("instant") as env:
        shortest = "bw --iters 1 --warmup 0"
        runs = interleave(
            rounds,
            {
                "fabperf": lambda: seconds_for(lambda: fabperf(shortest, env)),
                "ib_write_bw": lambda: seconds_for(lambda: perftest("ib_write_bw", env)),
                "fabperf on shm": lambda: seconds_for(lambda: fabperf(shortest + " --provider shm", {})),
                "fi_info": lambda: seconds_for(lambda: output(["fi_info", "-p", "shm"], {})),
            },
        )
        yield Figure(
            "Start-up and shutdown of both ends, slowest", "instant model", max(runs["fabperf"]), "s", most=0.1
        )
        yield ratio("The same ÷ `ib_write_bw`'s default run", "instant model", runs, ("fabperf", "ib_write_bw"), "s")
        yield ratio(
            "The same ÷ `fi_info`, which only loads libfabric", "shm rdm", runs, ("fabperf on shm", "fi_info"), "s"
        )
        for what, line in (
            ("1 s", "lat --op read"),
            ("20 s, with 100 us intervals", "lat --op read --duration 20s --interval 100us"),
            ("500 repetitions", "lat --op read --duration 10ms --warmup 0 --interval 100us --repeat 500"),
        ):
            yield Figure(
                f"Memory of all four processes: {what}", "instant model", peak_megabytes(line, env), "MB", most=32
            )
