"""Each fault of a process, on each backend, in each phase. The fixtures check that nothing is left behind."""

import itertools
import os
import signal
import time

import pytest
from backends import BACKENDS, HOST, IN_LAB
from driver import IS_THOROUGH, SEED, sampled
from relay import PHASES, run_until

FAULTS = [(number, side) for number in ("SIGINT", "SIGTERM", "SIGKILL", "SIGSTOP") for side in ("client", "server")]
CELLS = list(itertools.product(BACKENDS, PHASES, FAULTS))
# Whatever the seed, these have every pair of backend and phase, and of fault and phase.
PAIRWISE = [
    (BACKENDS[(fault + fault // 4 + phase + SEED) % 4], list(PHASES)[phase], FAULTS[fault])
    for fault in range(8)
    for phase in range(4)
]

MODES = ["--rate=2k/s", "--mix=write:4K,read:64,send:8", "--working-set=1M --walk=random", "--reverse"]
MODES += ["--qp-type=ud", "--qp-type=uc --size=4K", "--op=send --srq --sge=2", "--op=send --events"] if IN_LAB else []
IN_MODES = [(f"{BACKENDS[0]} {mode}", phase, fault) for mode in MODES for phase in PHASES for fault in FAULTS]
SAMPLE = (sampled(CELLS, 3) if IN_LAB or IS_THOROUGH else PAIRWISE) + sampled(IN_MODES, 2 if IN_LAB else 5)


@pytest.mark.parametrize("backend, phase, fault", SAMPLE, ids=str)
def test_a_fault(fabperf, rig, record_property, backend, phase, fault):
    number, side = signal.Signals[fault[0]], fault[1]
    env = rig.env(backend)
    server = rig.serve(env)
    # With an hour's timeout, only noticing the fault itself can end the run.
    timeout = ("5s" if IN_LAB else "1500ms") if number == signal.SIGSTOP else "1h"
    client, relay = run_until(
        fabperf,
        phase,
        f"{backend} --timeout {timeout}",
        (HOST, server.port),
        IN_LAB and backend in BACKENDS,
        HOST,
        env=env,
    )
    victim = client if side == "client" else server
    fault_at = time.monotonic()
    os.killpg(victim.pid, number)
    relay.released.set()

    if side == "client" and number in (signal.SIGKILL, signal.SIGSTOP):
        server.read_until("went away" if number == signal.SIGKILL else "nothing has been heard|worker process", "err")
        record_property("seconds", time.monotonic() - fault_at)
        os.killpg(client.pid, signal.SIGKILL)
        client.finish(None)
    else:
        client.finish(128 + number if side == "client" else 4)
        record_property("seconds", time.monotonic() - fault_at)
        status, code = {signal.SIGKILL: ("failed", "peer_lost"), signal.SIGSTOP: ("failed", "peer_silent")}.get(
            number, ("interrupted", "interrupted")
        )
        error = client.result["error"]
        assert (client.result["status"], error["code"], error["side"]) == (status, code, side)
        if phase == "measuring" and not ("reverse" in backend and side == "server" and status == "failed"):
            assert client.case["repetitions"][0]["messages"] > 0

    if side == "server" and number != signal.SIGSTOP:
        server.finish(-number if number == signal.SIGKILL else 128 + number)
    else:
        os.killpg(server.pid, signal.SIGCONT)
        server.serves_next_client(backend.split()[0] if backend not in BACKENDS else backend)


OTHER_MODES = ["lat --op read --rate 1k/s", "lat --op read --load", "bw --memory cuda:0 --remote-memory cuda:0"]
OTHER_MODES = [f"{mode} --duration 1m --interval 10ms --warmup 0" for mode in OTHER_MODES]
OTHER_MODES += ["bw --endless --interval 10ms", "setup --connections 1000000 --size 4K"]
OTHER_CELLS = list(itertools.product(OTHER_MODES, FAULTS))


@pytest.mark.skipif(IN_LAB, reason="it runs on the model device, which the host has too")
@pytest.mark.parametrize("line, fault", sampled(OTHER_CELLS, 5), ids=str)
def test_a_fault_while_another_mode_measures(fabperf, model, line, fault):
    number, side = signal.Signals[fault[0]], fault[1]
    env = {**model.env("strict,dmabuf"), "MOCK_GPU": "", "LD_LIBRARY_PATH": f"{fabperf.program.parent}/mock_gpu"}
    server = fabperf.serve(env=env)
    client = fabperf.start(
        f"{line} --timeout {'1500ms' if number == signal.SIGSTOP else '1h'}", server.address, env=env
    )
    server.read_until("setup/") if line.startswith("setup") else client.await_measuring()
    os.killpg((client if side == "client" else server).pid, number)
    if side == "client" and number in (signal.SIGKILL, signal.SIGSTOP):
        server.read_until("error", "err")
        os.killpg(client.pid, signal.SIGKILL)
        client.finish(None)
    else:
        status = "interrupted" if number in (signal.SIGINT, signal.SIGTERM) else "failed"
        assert client.finish(128 + number if side == "client" else 4).result["status"] == status
    if side == "client" or number == signal.SIGSTOP:
        os.killpg(server.pid, signal.SIGCONT)
        fabperf.run("bw --iters 3 --size 8 --warmup 0", server.address, env=env)
