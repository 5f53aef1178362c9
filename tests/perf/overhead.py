"""The tool's own cost for each message: 8-byte writes on the instant model device."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, Sequence

from .figure import Figure, interleave, ratio
from .programs import BUILD, CLIENT_CPU, SERVER_CPU, Environment, fabperf, model, output, perftest

ON = "instant model"
SINGLY = "--batch 1 --depth 128 --signal-every 100"
BATCHED = "--batch 32 --signal-every 32"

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

        def ours(flags: str, qps: int = 1) -> Counted:
            line = f"bw --size 8 --warmup 0 --timeout 5m --qps {qps} {flags} --iters "
            return lambda messages, before: fabperf(line + str(messages // qps), env, before)

        def bare(*shape: str) -> Counted:
            return lambda messages, before: output([*before, BUILD / "bare_verbs", str(messages), *shape], env)

        def stock(flags: str) -> Counted:
            return lambda messages, before: perftest(f"ib_write_bw -s 8 {flags} -n {messages}", env, before)

        # Each count is already the least of several runs, so there is one round.
        runs = {
            name: [instructions_per_message(run)]
            for name, run in {
                "fabperf singly": ours(SINGLY),
                "bare singly": bare("1", "100"),
                "ib_write_bw": stock(""),
                "fabperf batched": ours(BATCHED),
                "bare batched": bare("32", "32"),
                "ib_write_bw -l 32": stock("-l 32 -Q 32"),
                "fabperf": ours(""),
                "fabperf 1,000": ours("", 1000),
            }.items()
        }
    unit = "instructions"
    yield ratio("One request a post ÷ bare loop", ON, runs, ("fabperf singly", "bare singly"), unit, most=1.15)
    yield ratio("One request a post ÷ `ib_write_bw`", ON, runs, ("fabperf singly", "ib_write_bw"), unit)
    yield ratio("Batches of 32 ÷ bare loop", ON, runs, ("fabperf batched", "bare batched"), unit)
    yield ratio("Batches of 32 ÷ `ib_write_bw -l 32 -Q 32`", ON, runs, ("fabperf batched", "ib_write_bw -l 32"), unit)
    yield ratio("1,000 queue pairs ÷ one", ON, runs, ("fabperf 1,000", "fabperf"), unit, most=1.5)


def two_bare_loops(env: Environment) -> float:
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(lambda cpu: one_bare_loop(env, cpu), (CLIENT_CPU, SERVER_CPU)))


def one_bare_loop(env: Environment, cpu: str) -> float:
    return float(output(["taskset", "-c", cpu, BUILD / "bare_verbs", "64000000", "32", "32"], env)) / 1e6


def measure_rates(rounds: int) -> Iterator[Figure]:
    with model("instant") as env:

        def ours(flags: str) -> Callable[[], float]:
            line = f"bw --size 8 --duration 200ms --warmup 10ms {flags}"
            return lambda: float(fabperf(line, env)["summary"]["messages_per_s"]) / 1e6

        def stock(flags: str, messages: int) -> Callable[[], float]:
            return lambda: perftest(f"ib_write_bw -s 8 {flags} -n {messages}", env)[4]

        pinned = f"--cpus {CLIENT_CPU} "
        runs = interleave(
            rounds,
            {
                "ib_write_bw -l 16": stock("-l 16 -Q 16", 64_000_000),
                "fabperf": ours(pinned),
                "ib_write_bw": stock("", 12_000_000),
                "fabperf singly": ours(pinned + SINGLY),
                "extended": ours(pinned + SINGLY + " --post-api extended"),
                "ib_write_bw -l 32": stock("-l 32 -Q 32", 64_000_000),
                "fabperf batched": ours(pinned + BATCHED),
                "one thread": ours(""),
                "two threads": ours("--threads 2"),
                "one loop": lambda: one_bare_loop(env, CLIENT_CPU),
                "two loops": lambda: two_bare_loops(env),
            },
        )
    unit = "M msg/s"
    yield ratio("Defaults ÷ `ib_write_bw -l 16 -Q 16`", ON, runs, ("fabperf", "ib_write_bw -l 16"), unit, least=1)
    yield ratio("Defaults ÷ `ib_write_bw`", ON, runs, ("fabperf", "ib_write_bw"), unit)
    yield ratio("One request a post ÷ `ib_write_bw`", ON, runs, ("fabperf singly", "ib_write_bw"), unit, least=2)
    yield ratio(
        "Batches of 32 ÷ `ib_write_bw -l 32 -Q 32`", ON, runs, ("fabperf batched", "ib_write_bw -l 32"), unit, least=1
    )
    yield ratio("Two threads ÷ one", ON, runs, ("two threads", "one thread"), unit, least=1.8)
    yield ratio("For scale: two bare loops ÷ one", ON, runs, ("two loops", "one loop"), unit)
    yield ratio("One request a post, extended ÷ list", ON, runs, ("extended", "fabperf singly"), unit)
