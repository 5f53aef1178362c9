"""Whether fabperf reads what is known to be there."""

import json
import statistics
import sys
from typing import Iterator

from .figure import Figure, Runs, interleave, ratio
from .programs import BUILD, ROOT, fabperf, model, output, perftest, perftest_row

ON = "model link"
SHAPED_MESSAGES = 200
STOCK_SERVER = f"ib_write_bw -F -x 1 -n {SHAPED_MESSAGES} --report_gbits"


def measure_model_link(rounds: int) -> Iterator[Figure]:
    with model("link,gbps=400,delay_ns=2000") as env:
        rates = [run["bandwidth_gbps"] for run in fabperf(f"bw --repeat {rounds}", env)["repetitions"]]
        means = [run["latency_ns"]["mean"] for run in fabperf(f"lat --op read --duration 200ms --repeat {rounds}", env)["repetitions"]]
    yield Figure("A 400 Gb/s link, median", ON, statistics.median(rates), "Gb/s", 398, 400, {"fabperf": rates})
    yield Figure("A 400 Gb/s link, highest", ON, max(rates), "Gb/s", most=400)
    yield Figure("A 2 us round trip, mean", ON, statistics.median(means), "ns", 1900, 2100, {"fabperf": means})

    with model("link,delay_ns=2000,stall_ns=5000000,stall_at=5000") as env:
        stalled = fabperf(f"lat --op read --iters 10000 --warmup 0 --interval 1ms --repeat {rounds}", env)["repetitions"]
        stock_maxima = [perftest("ib_read_lat -s 8 -n 10000", env)[3] for _ in range(3)]
    maxima = [run["latency_ns"]["max"] / 1e3 for run in stalled]
    empty = [float(sum(row["messages"] == 0 for row in run["intervals"])) for run in stalled]
    yield Figure("One 5 ms stall, maximum", ON, statistics.median(maxima), "us", 5000, 5100, {"fabperf": maxima})
    yield Figure("The same, as empty 1 ms intervals", ON, statistics.median(empty), "intervals", 4, 5, {"fabperf": empty})
    yield Figure("The same, `ib_read_lat`'s maximum", ON, statistics.median(stock_maxima), "us", runs={"perftest": stock_maxima})

    # The deviation is exact, so one timer interrupt swamps 250 ns. Most runs this short escape them.
    with model("link,delay_ns=2000,jitter_ns=250") as env:
        short = fabperf(f"lat --op read --iters 200 --warmup 5ms --repeat {5 * rounds}", env)["repetitions"]
        long = fabperf("lat --op read", env)["summary"]["latency_ns"]
    deviations = [run["latency_ns"]["stddev"] for run in short]
    yield Figure("A 250 ns deviation, in runs of 200 samples", ON, statistics.median(deviations), "ns", 225, 275, {"fabperf": deviations})
    yield Figure("The same over 1 s, as (p90 − p50) ÷ 1.2816", ON, (long["p90"] - long["p50"]) / 1.2816, "ns", 225, 275)
    yield Figure("The same over 1 s, with this host's interruptions", ON, long["stddev"], "ns")


def measure_shaped_link(rounds: int) -> Iterator[Figure]:
    server = f"{BUILD}/fabperf serve --no-auth & while true; do {STOCK_SERVER}; done"
    text = output([ROOT / "tests/lab/two-guests", server, "env", "-C", ROOT, sys.executable, "-B", "-m", __name__], {})
    runs: Runs = json.loads(text.splitlines()[-1])
    yield ratio("Writes on a link shaped to 20 Mb/s ÷ `ib_write_bw`", "Soft-RoCE, two guests", runs, ("fabperf", "ib_write_bw"),
                "Mb/s", 0.98, 1.02)


def race_inside_the_client_guest() -> Runs:
    output("tc qdisc add dev eth1 root netem rate 20mbit".split(), {})
    line = f"bw --iters {SHAPED_MESSAGES} --warmup 0 --timeout 2m 198.19.0.2"
    # fabperf goes first, because it waits for the other guest to boot.
    return interleave(3, {
        "fabperf": lambda: float(fabperf(line, {})["summary"]["bandwidth_gbps"]) * 1e3,
        "ib_write_bw": lambda: stock_after_a_pause()[3] * 1e3,
    })


def stock_after_a_pause() -> list[float]:
    """A short run of ours first gives the stock server, which serves once, time to start again."""
    fabperf("lat --iters 1 --warmup 2s --timeout 2m 198.19.0.2", {})
    return perftest_row(output([*STOCK_SERVER.split(), "198.19.0.2"], {}))


if __name__ == "__main__":
    print(json.dumps(race_inside_the_client_guest()))
