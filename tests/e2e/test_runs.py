import json
import os
import statistics
import time

import pytest
from driver import load, read_proc, warning_codes

CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="this machine has one CPU")


def test_defaults_move_data_and_save_where_the_last_line_says(fabperf):
    run = fabperf.run("bw --provider shm", save=False)
    (saved,) = (fabperf.folder / ".local/state/fabperf/runs").iterdir()
    assert run.out.splitlines()[-1] == f"saved: {saved}"
    (case,) = load(saved.read_text())["cases"]
    (repetition,) = case["repetitions"]
    assert case["name"] == "bw/write/65536"
    assert repetition["bytes"] == repetition["messages"] * 65536 > 0
    assert repetition["bandwidth_gbps"] == pytest.approx(repetition["bytes"] * 8 / repetition["elapsed_s"] / 1e9)
    assert str(repetition["messages"]) in run.out
    assert "not RDMA" in run.err and "no cable or switch" in run.err
    assert "\033" not in run.out + run.err


@pytest.mark.skipif(os.path.exists("/sys/class/infiniband"), reason="this machine has RDMA hardware")
def test_without_hardware_it_takes_shm_locally_and_tcp_remotely_and_says_so(fabperf):
    local = fabperf.run("lat --iters 10")
    remote = fabperf.run("lat --iters 10", fabperf.serve().address)
    assert [run.case["settings"]["provider"] for run in (local, remote)] == ["shm", "tcp"]
    assert "has no RDMA hardware" in local.err and "not_rdma" in warning_codes(remote)
    for flags in ("--transport verbs", "--transport rdmacm", "--device mlx5_0", "--gid-index 3"):
        assert fabperf.run("bw " + flags, expect=3).result["error"]["code"] == "no_device"


def test_elapsed_time_agrees_with_the_system_clock(fabperf):
    started = time.monotonic()
    repetition = fabperf.run("lat --provider shm --duration 700ms --warmup 0").case["repetitions"][0]
    assert 0.7 <= repetition["elapsed_s"] < time.monotonic() - started
    # Each reading of the clock ends one sample and starts the next, so the samples fill the time.
    sampled_s = 2e-9 * repetition["latency_ns"]["mean"] * repetition["messages"]
    assert sampled_s == pytest.approx(repetition["elapsed_s"], rel=0.05)


@pytest.mark.parametrize("test", ["bw", "lat"])
def test_iters_is_exact_for_each_queue_pair_direction_size_and_repetition(fabperf, test):
    run = fabperf.run(test + " --provider shm --size 1,2K..8K --iters 333 --qps 3 --threads 2 --bidir --repeat 3")
    cases = run.result["cases"]
    assert [case["size_bytes"] for case in cases] == [1, 2048, 4096, 8192]
    for case in cases:
        counts = [[way["messages"] for way in repetition["directions"]] for repetition in case["repetitions"]]
        assert counts == [[999, 999]] * 3
        sums = [sum(way["messages_per_s"] for way in repetition["directions"]) for repetition in case["repetitions"]]
        assert case["summary"]["messages_per_s"] == pytest.approx(statistics.median(sums))


@pytest.mark.parametrize("op, kind", [("write", "half_round_trip"), ("fetch-add", "round_trip")])
def test_latency_keeps_every_sample(fabperf, op, kind):
    case = fabperf.run("lat --provider shm --iters 2000 --repeat 2 --verify --op", op).case
    latency = case["summary"]["latency_ns"]
    assert (latency["kind"], latency["samples"], latency["p99_9"]) == (kind, 4000, None)
    assert latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    assert latency["max"] == max(repetition["latency_ns"]["max"] for repetition in case["repetitions"])
    assert sum(count for _, _, count in case["repetitions"][0]["histogram_ns"]) == 2000
    assert case["settings"]["verified"] is True


def test_intervals_cover_the_run_and_each_is_printed_once(fabperf):
    run = fabperf.run("bw --provider shm --size 4K --duration 600ms --interval 50ms")
    (repetition,) = run.case["repetitions"]
    intervals = repetition["intervals"]
    assert sum(interval["messages"] for interval in intervals) == repetition["messages"]
    assert sum(interval["elapsed_s"] for interval in intervals) == pytest.approx(repetition["elapsed_s"])
    rows = [line.split() for line in run.out.splitlines() if line.split()[:1] == ["4096"]]
    assert [int(row[2]) for row in rows] == [interval["messages"] for interval in intervals] + [repetition["messages"]]


def test_a_long_series_coarsens(fabperf):
    (repetition,) = fabperf.run("lat --provider shm --duration 500ms --interval 100us --quiet").case["repetitions"]
    assert repetition["intervals"][0]["elapsed_s"] >= 0.0008
    assert sum(interval["messages"] for interval in repetition["intervals"]) == repetition["messages"]


@pytest.mark.parametrize("target", ["-", "/dev/stdout"])
def test_json_on_standard_output_stands_alone(fabperf, target):
    run = fabperf.run("bw --provider tcp --iters 5 --json", target, env={"FI_LOG_LEVEL": "info"})
    assert load(run.out)["cases"][0]["settings"]["endpoint"] == "msg"
    assert not (fabperf.folder / ".local").exists()


def test_quiet_and_no_save_leave_nothing(fabperf):
    run = fabperf.run("lat --provider shm --iters 5 --quiet --no-save", save=False)
    assert (run.out, run.err, list(fabperf.folder.iterdir())) == ("", "", [])


def test_a_state_folder_that_cannot_be_written_costs_only_a_warning(fabperf):
    run = fabperf.run("lat --provider shm --iters 5", save=False, env={"XDG_STATE_HOME": "/proc/nowhere"})
    assert "warning: the result was not saved" in run.err


@pytest.mark.parametrize("env, colour", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_a_progress_bar_and_colour_if_wanted(fabperf, env, colour):
    ours, theirs = os.openpty()
    fabperf.run("lat --provider shm --iters 5", stderr=theirs, env={"TERM": "xterm", **env})
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "% lat/send/8" in shown
    assert ("\033[1;33m" in shown) == colour


def test_an_operation_that_a_provider_lacks_is_refused_with_what_would_work(fabperf):
    run = fabperf.run("bw --provider tcp --op cmp-swap", expect=3)
    assert "cannot do cmp-swap on msg" in run.err and "--endpoint rdm" in run.err
    assert "shm" in fabperf.run("bw --provider smh", expect=3).result["error"]["hint"]


@needs_two_cpus
@pytest.mark.parametrize("flags", ["", f"--remote-cpus {CPUS[-1]}", f"--cpus {CPUS[-1]}"])
def test_the_two_ends_are_pinned_apart(fabperf, flags):
    run = fabperf.start("lat --provider shm --duration 1m --interval 10ms " + flags).await_measuring()
    masks = {
        side: [os.sched_getaffinity(int(task)) for task in os.listdir(f"/proc/{run.worker(side)}/task")]
        for side in ("client", "server")
    }
    run.popen.terminate()
    result = run.finish(143).result
    assert result["client"]["cpus"] != result["server"]["cpus"]
    assert all(set(result[side]["cpus"]) in masks[side] for side in masks)
    assert "shared_cpu" not in warning_codes(run)


@pytest.mark.parametrize("test", ["bw --verify", "lat"])
def test_on_one_core_a_run_stays_there_finishes_and_warns(fabperf, test):
    run = fabperf.run(test, *"--provider shm --iters 3000 --threads 2".split(), before=["taskset", "-c", str(CPUS[0])])
    assert run.result["client"]["cpus"] == run.result["server"]["cpus"] == [CPUS[0]] * 2
    assert "shared_cpu" in warning_codes(run)


def test_libfabric_is_loaded_only_by_workers_and_a_local_run_opens_no_control_port(fabperf):
    run = fabperf.start("bw --provider shm --duration 1m --interval 10ms").await_measuring()
    workers = {run.worker("client"), run.worker("server")}
    assert {pid for pid in run.members() if "libfabric.so" in read_proc(pid, "maps")} == workers
    assert len(run.members()) == 4 and all(os.getpgid(pid) == run.pid for pid in run.members())
    table = read_proc(run.pid, "net/tcp") + read_proc(run.pid, "net/tcp6")
    tcp = {f"socket:[{line.split()[9]}]" for line in table.splitlines()}
    for pid in set(run.members()) - workers:
        assert not tcp & {os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
    run.popen.terminate()
    run.finish(143)


def test_devices_lists_providers_as_a_table_and_as_json(fabperf):
    inventory = json.loads(fabperf.run("devices --json").out)
    ops = {(entry["provider"], entry["endpoint"]): entry["ops"] for entry in inventory["providers"]}
    assert "fetch-add" in ops["shm", "rdm"] and "fetch-add" not in ops["tcp", "msg"]
    assert [entry["name"] for entry in inventory["backends"] if entry["built"]] == ["verbs", "rdmacm", "libfabric"]
    assert any(line.split()[:2] == ["shm", "rdm"] for line in fabperf.run("devices").out.splitlines())


def test_the_schema_rejects_a_wrong_document(fabperf):
    result = fabperf.run("lat --provider shm --iters 5").result
    result["cases"][0]["summary"]["latency_ns"]["kind"] = "one_way"
    with pytest.raises(Exception, match="one_way"):
        load(json.dumps(result))
