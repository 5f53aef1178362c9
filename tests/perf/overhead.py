"""How the cost of a message scales with queue pairs and threads: 8-byte writes on the instant model device."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, Sequence

from .figure import Figure, interleave, ratio
from .programs import BUILD, CLIENT_CPU, SERVER_CPU, Environment, fabperf, model, output

ON = "instant model"

# Runs this many messages under the given prefix.
Counted = Callable[[int, Sequence[str]], object]


def count_instructions(run: Counted, messages: int) -> int:
    """Those of the busiest process, which is the sender."""
    with tempfile.TemporaryDirectory() as folder:
        run(
            messages,
            [
                "valgrind",
                "-q",
                "--tool=cachegrind",
                "--cache-sim=no",
                "--trace-children=yes",
                "--fair-sched=yes",
                f"--cachegrind-out-file={folder}/%p",
            ],
        )
        return max(int(re.findall(r"summary: (\d+)", path.read_text())[0]) for path in Path(folder).iterdir())


def instructions_per_message(run: Counted) -> float:
    """The difference between two lengths of run, so that start-up cancels out."""
    lengths = (8_000_000, 40_000_000)
    # Threads spin while they wait to start, which can only add to a count.
    totals = [min(count_instructions(run, messages) for _ in range(3)) for messages in lengths]
    return (totals[1] - totals[0]) / (lengths[1] - lengths[0])


def measure_instructions(rounds: int) -> Iterator[Figure]:
    with model("instant") as env:

        def ours(qps: int) -> Counted:
            line = f"bw --size 8 --warmup 0 --timeout 5m --qps {qps} --iters "
            return lambda messages, before: fabperf(line + str(messages // qps), env, before)

        # Each count is already the least of several runs, so there is one round.
        runs = {name: [instructions_per_message(ours(qps))] for name, qps in (("fabperf", 1), ("fabperf 1,000", 1000))}
    yield ratio("1,000 queue pairs ÷ one", ON, runs, ("fabperf 1,000", "fabperf"), "instructions", most=1.5)


def two_bare_loops(env: Environment) -> float:
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(lambda cpu: one_bare_loop(env, cpu), (CLIENT_CPU, SERVER_CPU)))


def one_bare_loop(env: Environment, cpu: str) -> float:
    return float(output(["taskset", "-c", cpu, BUILD / "bare_verbs", "64000000"], env)) / 1e6


def measure_rates(rounds: int) -> Iterator[Figure]:
    with model("instant") as env:

        def ours(flags: str) -> Callable[[], float]:
            line = f"bw --size 8 --duration 200ms --warmup 10ms {flags}"
            return lambda: float(fabperf(line, env)["summary"]["messages_per_s"]) / 1e6

        runs = interleave(
            rounds,
            {
                "one thread": ours(""),
                "two threads": ours("--threads 2"),
                "one loop": lambda: one_bare_loop(env, CLIENT_CPU),
                "two loops": lambda: two_bare_loops(env),
            },
        )
    unit = "M msg/s"
    yield ratio("Two threads ÷ one", ON, runs, ("two threads", "one thread"), unit, least=1.8)
    yield ratio("For scale: two bare loops ÷ one", ON, runs, ("two loops", "one loop"), unit)
