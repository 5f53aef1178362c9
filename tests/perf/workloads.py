"""Whether a rate is held, and whether set-up grows in step with the queue pairs."""

import time
from typing import Callable, Iterator

from .figure import Figure, interleave, ratio
from .programs import fabperf, model


def share_held(line: str) -> float:
    with model("link") as env:
        case = fabperf(f"{line} --duration 500ms --warmup 10ms", env)
    return float(100 * case["summary"]["messages_per_s"] / case["settings"]["rate_messages_per_s"])


def seconds_to_set_up(queue_pairs: int) -> Callable[[], float]:
    def run() -> float:
        with model("instant") as env:
            start = time.monotonic()
            fabperf(f"bw --qps {queue_pairs} --size 8 --depth 16 --iters 1 --warmup 0", env)
            return time.monotonic() - start

    return run


def measure_workloads(rounds: int) -> Iterator[Figure]:
    for line in (
        "bw --rate 1G",
        "bw --rate 65G",
        "bw --rate 390G",
        "bw --rate 20M/s --size 8",
        "lat --rate 100k/s --op read",
    ):
        shares = [share_held(line) for _ in range(max(rounds // 4, 1))]
        worst = max(shares, key=lambda share: abs(share - 100))
        yield Figure(f"`{line}`: achieved, worst of {len(shares)}", "model link", worst, "%", 99, 101, {"runs": shares})
    runs = interleave(rounds, {"16,000": seconds_to_set_up(16000), "4,000": seconds_to_set_up(4000)})
    yield ratio("Time to set up 16,000 queue pairs ÷ 4,000", "instant model", runs, ("16,000", "4,000"), "s", most=4.4)
