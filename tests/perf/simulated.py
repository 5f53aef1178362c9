"""Made-up results, whose truth is known, for the gate to be measured on."""

import json
import math
import random
import statistics
from pathlib import Path
from typing import Any, Callable, Sequence

# The logarithm of one repetition's speed.
Noise = Callable[[random.Random], float]

NOISES: dict[str, Noise] = {
    "normal, 1%": lambda prng: prng.gauss(0, 0.01),
    "skewed, 1%": lambda prng: -prng.expovariate(100),
    "1%, and 1 in 20 slower by 10 to 40%": lambda prng: prng.gauss(0, 0.01)
    - (prng.uniform(0.1, 0.4) if prng.random() < 0.05 else 0),
    "normal, 5%": lambda prng: prng.gauss(0, 0.05),
}


def case(name: str, values: Sequence[float], **changes: Any) -> dict[str, Any]:
    """`values` are Gb/s, or nanoseconds for a name that starts with "lat"."""
    test, op, size = name.split("/")[:3]

    def figures(value: float) -> dict[str, Any]:
        rate = 5e8 / value if test == "lat" else value * 1e9 / 8 / int(size)
        rates: dict[str, Any] = {"bandwidth_gbps": rate * int(size) * 8 / 1e9, "messages_per_s": rate}
        if test == "lat":
            shape = {"min": 0.9, "p50": 1, "p90": 1.1, "p99": 1.4, "p99_9": 2, "max": 9, "mean": 1, "stddev": 0.1}
            rates["latency_ns"] = {"kind": "half_round_trip", **{key: value * share for key, share in shape.items()}}
        return rates

    def repetition(value: float) -> dict[str, Any]:
        rates = figures(value)
        messages = round(rates["messages_per_s"])
        return {"messages": messages, "bytes": messages * int(size), "elapsed_s": 1.0, **rates}

    return {
        "name": name,
        "test": test,
        "op": op,
        "size_bytes": int(size),
        "status": "ok",
        "settings": {"transport": "verbs", "depth": 16},
        "summary": figures(statistics.median(values)),
        "repetitions": [repetition(value) for value in values],
        **changes,
    }


def write_result(path: Path, cases: Sequence[dict[str, Any]], **changes: Any) -> Path:
    machine = {"hostname": "simulated", "firmware": "1.0", "link_rate_gbps": 400}
    document = {
        "schema": "fabperf.result/1",
        "status": "ok",
        "error": None,
        "started_at": "2026-01-01T00:00:00Z",
        "tool": {"version": "simulated", "command": []},
        "client": machine,
        "server": machine,
        "warnings": [],
        "cases": cases,
        **changes,
    }
    path.write_text(json.dumps(document))
    return path


def random_walk(prng: random.Random, steps: int, step: float) -> list[float]:
    """A machine's speed, as a random walk in its logarithm."""
    levels = [0.0]
    while len(levels) < steps:
        levels.append(levels[-1] + prng.gauss(0, step))
    return levels


def simulate(
    folder: Path, prng: random.Random, noise: Noise, drift: float, paired: bool, count: int, slowdown: float
) -> list[Path]:
    """The files of one 20-case comparison, in which the first case alone is slower."""
    # Separate runs are a run's length apart.
    levels = random_walk(prng, 3 * count, drift)
    sides: list[list[dict[str, Any]]] = [[], []]
    for number in range(20):
        for side, suffix in enumerate(("/variant=a", "/variant=b") if paired else ("", "")):
            speed = 100 * (1 - slowdown if side == 1 and number == 0 else 1)
            start = 0 if paired else 2 * count * side
            values = [speed * math.exp(levels[start + turn] + noise(prng)) for turn in range(count)]
            sides[side].append(case(f"bw/write/{8 << number}{suffix}", values))
    if paired:
        return [write_result(folder / "ab.json", sides[0] + sides[1], variants=[])]
    return [write_result(folder / name, cases) for name, cases in zip(("old.json", "new.json"), sides)]
