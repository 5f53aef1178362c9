"""Runs fabperf, the stock programs and the bare loops. All traffic stays on the loopback interface."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator, Sequence

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/tests"
WAIT_LIMIT_S = 300
CPUS = sorted(os.sched_getaffinity(0))
CLIENT_CPU, SERVER_CPU = str(CPUS[-1]), str(CPUS[0])

Environment = dict[str, str]


@contextlib.contextmanager
def model(settings: str) -> Iterator[Environment]:
    with tempfile.TemporaryDirectory() as folder:
        yield {"LD_PRELOAD": str(BUILD / "libmodel.so"), "FABPERF_MODEL": settings, "FABPERF_MODEL_DIR": folder}


def output(command: Sequence[str | Path], env: Environment) -> str:
    done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=WAIT_LIMIT_S)
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def fabperf(line: str, env: Environment, before: Sequence[str] = ()) -> Any:
    """The run's first case."""
    return json.loads(output([*before, BUILD / "fabperf", *line.split(), "--json", "-"], env))["cases"][0]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    table = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(f":{port:04X} 0+:0000 0A", table) is not None


def stock_pair(server: Sequence[str], client: Sequence[str], port: int, env: Environment) -> str:
    """What the client prints. The stock clients do not retry, so this waits for the server's port."""
    with subprocess.Popen(
        ["taskset", "-c", SERVER_CPU, *server],
        env={**os.environ, **env},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            deadline = time.monotonic() + WAIT_LIMIT_S
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{server} did not start")
                time.sleep(0.005)
            text = output(["taskset", "-c", CLIENT_CPU, *client], env)
            process.wait(WAIT_LIMIT_S)
            return text
        finally:
            process.kill()


def perftest_row(text: str) -> list[float]:
    return [float(word) for word in re.findall(r"(?m)^ \d+ +\d+ .*", text)[-1].split()]


def perftest(line: str, env: Environment, before: Sequence[str] = ()) -> list[float]:
    """The fields of the client's result row."""
    port = free_port()
    command = [*line.split(), "-F", "-p", str(port)]
    return perftest_row(stock_pair(command, [*before, *command, "127.0.0.1"], port, env))


def fi_pingpong_us(provider: str, endpoint: str, round_trips: int) -> float:
    port = free_port()
    command = ["fi_pingpong", "-p", provider, "-e", endpoint, "-S", "8", "-I", str(round_trips)]
    text = stock_pair(
        [*command, "-B", str(port)], [*command, "-P", str(port), "127.0.0.1"], port, {"FI_TCP_IFACE": "lo"}
    )
    return float(text.splitlines()[-1].split()[-2])
