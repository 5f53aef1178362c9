"""Accuracy: what fabperf measures on links whose rate and delay are known."""

import json
import math
import statistics
import sys
from typing import Any, Iterator

from .figure import Figure, Runs, interleave, ratio
from .programs import BUILD, ROOT, fabperf, model, output, perftest, perftest_row

ON = "model link"
SHAPED_MESSAGES = 200
STOCK_SERVER = f"ib_write_bw -F -x 1 -n {SHAPED_MESSAGES} --report_gbits"


def repetitions(settings: str, line: str, count: int) -> list[Any]:
    with model(settings) as env:
        return list(fabperf(f"{line} --repeat {count}", env)["repetitions"])


def typical(what: str, values: list[float], unit: str, least: float = -math.inf, most: float = math.inf) -> Figure:
    return Figure(what, ON, statistics.median(values), unit, least, most, {"runs": values})


def undisturbed(what: str, values: list[float], least: float, most: float) -> Figure:
    """The lower quartile. An interruption only ever adds, and it can affect half of even the shortest runs."""
    return Figure(what, ON, statistics.quantiles(values, n=4)[0], "ns", least, most, {"runs": values})


def latencies(runs: list[Any], key: str) -> list[float]:
    return [run["latency_ns"][key] for run in runs]


def stock_latency_us(settings: str, column: int) -> list[float]:
    with model(settings) as env:
        return [perftest("ib_read_lat -s 8 -n 100000", env)[column] for _ in range(3)]


def measure_model_link(rounds: int) -> Iterator[Figure]:
    rates = [run["bandwidth_gbps"] for run in repetitions("link,gbps=400", "bw --duration 500ms", rounds)]
    yield typical("A 400 Gb/s link", rates, "Gb/s", 398, 400)
    yield Figure("The same, highest run", ON, max(rates), "Gb/s", most=400)

    # Mean and deviation are exact, so they include the host's interruptions. Many runs this short escape those.
    short, long = "lat --op read --iters 200 --warmup 5ms", "lat --op read --duration 200ms"
    steady = "link,delay_ns=2000"
    runs = repetitions(steady, long, rounds)
    yield typical("A 2 us round trip: p50 over 200 ms", latencies(runs, "p50"), "ns", 1900, 2100)
    means = latencies(repetitions(steady, short, 3 * rounds), "mean")
    yield undisturbed("The same: mean of 200 samples, lower quartile", means, 1900, 2100)
    yield typical("The same: mean over 200 ms, interruptions included", latencies(runs, "mean"), "ns")
    yield typical("The same: `ib_read_lat`'s mean", [1e3 * us for us in stock_latency_us(steady, 5)], "ns")

    stalling = steady + ",stall_ns=5000000,stall_at=5000"
    runs = repetitions(stalling, "lat --op read --iters 10000 --warmup 0 --interval 1ms", rounds)
    yield typical("One 5 ms stall: maximum", [ns / 1e3 for ns in latencies(runs, "max")], "us", 5000, 5100)
    empty = [float(sum(row["messages"] == 0 for row in run["intervals"])) for run in runs]
    yield typical("The same: empty 1 ms intervals in the series", empty, "intervals", 4, 5)
    yield typical("The same: `ib_read_lat`'s maximum", stock_latency_us(stalling, 3), "us")

    jittering = steady + ",jitter_ns=250"
    deviations = latencies(repetitions(jittering, short, 3 * rounds), "stddev")
    yield undisturbed("A 250 ns deviation: in 200 samples, lower quartile", deviations, 225, 275)
    runs = repetitions(jittering, long, rounds)
    spreads = [(p90 - p50) / 1.2816 for p90, p50 in zip(latencies(runs, "p90"), latencies(runs, "p50"))]
    yield typical("The same: over 200 ms, as (p90 − p50) ÷ 1.2816", spreads, "ns", 225, 275)
    yield typical("The same: over 200 ms, interruptions included", latencies(runs, "stddev"), "ns")


def measure_shaped_link(rounds: int) -> Iterator[Figure]:
    server = f"{BUILD}/fabperf serve --no-auth & while true; do {STOCK_SERVER}; done"
    text = output([ROOT / "tests/lab/two-guests", server, "env", "-C", ROOT, sys.executable, "-B", "-m", __name__], {})
    runs: Runs = json.loads(text.splitlines()[-1])
    yield ratio(
        "Writes on a link shaped to 20 Mb/s ÷ `ib_write_bw`",
        "Soft-RoCE, two guests",
        runs,
        ("fabperf", "ib_write_bw"),
        "Mb/s",
        0.98,
        1.02,
    )


def race_inside_the_client_guest() -> Runs:
    output("tc qdisc add dev eth1 root netem rate 20mbit".split(), {})
    line = f"bw --iters {SHAPED_MESSAGES} --warmup 0 --timeout 2m 198.19.0.2"
    # fabperf goes first, because it waits for the other guest to boot.
    return interleave(
        3,
        {
            "fabperf": lambda: float(fabperf(line, {})["summary"]["bandwidth_gbps"]) * 1e3,
            "ib_write_bw": lambda: stock_after_a_pause()[3] * 1e3,
        },
    )


def stock_after_a_pause() -> list[float]:
    """A short run of ours first gives the stock server, which serves once, time to start again."""
    fabperf("lat --iters 1 --warmup 2s --timeout 2m 198.19.0.2", {})
    return perftest_row(output([*STOCK_SERVER.split(), "198.19.0.2"], {}))


if __name__ == "__main__":
    print(json.dumps(race_inside_the_client_guest()))
