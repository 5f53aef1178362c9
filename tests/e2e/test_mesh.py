"""`fabperf mesh` under real launchers. unit/mesh_test.cpp has the schedules and the diagnosis, case by case."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from driver import load, read_proc, wait_until
from launchers import OPEN_MPI_ENV, mpich, open_mpi

FEW = "--iters 20 --warmup 0 --retests 0"


def pairs_of(run):
    return sorted((case["client"], case["server"]) for case in run.result["cases"])


def process_of(run, rank):
    """The rank itself, not what it has started."""
    (pid,) = [
        pid
        for pid, parent in run.members().items()
        if parent == run.pid and f"\0OMPI_COMM_WORLD_RANK={rank}\0" in read_proc(pid, "environ")
    ]
    return pid


def rounds_on_disk(run):
    return run.result["mesh"]["rounds_done"] if run.result_file.exists() else 0


def test_every_ordered_pair_runs_once_and_the_other_commands_read_the_result(fabperf):
    run = fabperf.run(f"mesh --provider shm --size 8,4K --verify {FEW} --good-hosts good --margin 99", **open_mpi(3))
    assert pairs_of(run) == [(a, b) for a in range(3) for b in range(3) for _ in range(2) if a != b]
    assert {case["repetitions"][0]["messages"] for case in run.result["cases"]} == {20}
    host = os.uname().nodename
    assert f"bw/write/8/verify=true/from={host}@2/to={host}@0" in [case["name"] for case in run.result["cases"]]
    assert run.out.count("the fleet's median") == 2 and "to 2" in run.out
    assert (fabperf.folder / "good").read_text().split() == run.result["mesh"]["good_hosts"]
    assert fabperf.run("export --format csv", run.result_file).out.count("/from=") == 12
    assert "too few repetitions" in fabperf.run("compare", run.result_file, run.result_file, expect=6).out
    assert fabperf.run("report -o -", run.result_file).out.count("<title>bw/write/") == 6


def test_an_incast_on_tcp_under_mpich_misses_a_mark(fabperf):
    run = fabperf.run(
        "mesh --pattern incast --target 1 --provider tcp --duration 20ms --warmup 0 --retests 1 "
        "--min-bandwidth 9000G",
        expect=1,
        **mpich(3, fabperf.program.parent),
    )
    assert pairs_of(run) == [(0, 1), (2, 1)] and run.err.count("2 of 2 pairs missed a mark") == 1
    (fleet,) = run.result["mesh"]["fleet"]
    assert fleet["total_gbps"] == pytest.approx(sum(case["summary"]["bandwidth_gbps"] for case in run.result["cases"]))
    assert sum(len(case.get("retests", [])) for case in run.result["cases"]) == 1


@pytest.mark.parametrize(
    "flags, count",
    [
        ("--pattern all-to-all --repeat 2", 12),
        ("--pattern ring --test lat", 4),
        ("--pattern bisection --bidir", 2),
        ("--sample 1 --devices all", 4),
    ],
)
def test_patterns(fabperf, model, flags, count):
    run = fabperf.run(f"mesh {flags} {FEW} --verify --size 100", **open_mpi(4, model.env("strict")))
    assert len(set(pairs_of(run))) == count and {case["status"] for case in run.result["cases"]} == {"ok"}
    # In each of these patterns, every rank takes part equally often.
    assert Counter(rank for pair in set(pairs_of(run)) for rank in pair) == dict.fromkeys(range(4), count // 2)
    assert {machine["device"] for machine in run.result["machines"]} == {"model0"}


def test_gpu_memory_is_taken_at_both_ends(fabperf, model):
    env = {**model.env("strict,dmabuf"), "MOCK_GPU": "", "LD_LIBRARY_PATH": f"{fabperf.program.parent}/mock_gpu"}
    result = fabperf.run(f"mesh --pattern loopback --memory cuda:auto {FEW}", env=env).result
    assert result["shared_settings"]["remote_memory"] == "cuda:auto" and result["client"]["gpu"]["name"] == "cuda:0"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pairs_from_a_file(fabperf, model, encoding):
    host = os.uname().nodename.upper()
    (fabperf.folder / "pairs").write_bytes(f"# racks\r\n0\t1\r\n\r\n{host}@2 -> 3 # far\r\n1,2".encode(encoding))
    run = fabperf.run(f"mesh --pairs pairs {FEW}", **open_mpi(4, model.env("instant")))
    assert [(case["client"], case["server"], case["round"]) for case in run.result["cases"]] == [
        (0, 1, 0),
        (2, 3, 0),
        (1, 2, 1),
    ]


def test_an_error_in_the_pairs_file_is_printed_once_and_the_old_result_stays(fabperf):
    (fabperf.folder / "pairs").write_text("0 1\n0 nowhere\n")
    (fabperf.folder / "old").write_text("earlier")
    run = fabperf.run("mesh --pairs pairs --json old", expect=2, **open_mpi(2))
    assert run.err.count("pairs:2: 'nowhere' names no rank") == 1 and (fabperf.folder / "old").read_text() == "earlier"


@pytest.mark.parametrize(
    "flags, words",
    [
        ("", "no launcher"),
        ("--pattern star", "choose from pairs"),
        ("--pattern ring --sample 2", "for pairs and"),
        ("--cross-rail", "needs rails"),
        ("--devices a,a", "repeated"),
        ("--endless", "unknown flag"),
        ("--pattern loopback --good-hosts x --bad-hosts ./x", "both name"),
        ("--pattern loopback --json no/x", "--json"),
    ],
)
def test_bad_flags(fabperf, flags, words):
    assert words in fabperf.run(f"mesh {flags}", expect=2).err


def test_only_a_mesh_of_several_ranks_needs_mpi(fabperf):
    assert "mpi" not in subprocess.check_output(["ldd", fabperf.program], text=True)
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2", "FABPERF_MPI": "absent"}
    assert "install the package fabperf-mpi" in fabperf.run("mesh", env=step, expect=3).err
    assert (
        fabperf.run(f"mesh --pattern loopback {FEW}", env={**step, "SLURM_STEP_NUM_TASKS": "1"}).case["status"] == "ok"
    )
    # The launcher kills the slower rank, and a UCX that is killed as it starts leaves its shared-memory file behind.
    foreign = {**mpich(2, fabperf.program.parent)["env"], "UCX_TLS": "self"}
    run = fabperf.run("mesh", expect=3, **open_mpi(2, foreign))
    assert "built with this launcher's MPI" in run.err


def test_a_node_check_fails_for_a_missing_nic_and_runs_the_rest(fabperf, model):
    run = model("instant", f"mesh --pattern loopback --devices model0,gone0 {FEW} --bad-hosts bad", expect=3)
    assert [case["status"] for case in run.result["cases"]] == ["ok", "failed"]
    assert [(entry["kind"], entry["device"]) for entry in run.result["mesh"]["findings"]] == [("missing", "gone0")]
    assert (fabperf.folder / "bad").read_text() == os.uname().nodename + "\n"
    assert "fallback" in fabperf.run(f"mesh --pattern loopback --min-bandwidth 1M {FEW}", expect=1).err


def test_a_missed_nic_count_is_not_reported_as_slow(model):
    run = model("instant", "mesh --pattern loopback --min-nics 8 --iters 20 --warmup 0", expect=1)
    (finding,) = run.result["mesh"]["findings"]
    assert finding["kind"] == "unfit" and finding["evidence"][-1].startswith("--min-nics: ")


def test_when_a_rank_dies_the_finished_rounds_are_on_disk(fabperf, model):
    (fabperf.folder / "good").write_text("stale\n")
    run = fabperf.start("mesh --duration 300ms --warmup 0 --good-hosts good", **open_mpi(4, model.env("instant")))
    finished = wait_until(lambda: rounds_on_disk(run))
    os.kill(process_of(run, 2), signal.SIGKILL)
    assert run.finish(None).code != 0 and run.result["status"] != "ok"
    assert sum(case["status"] == "ok" for case in run.result["cases"]) >= 2 * finished
    assert (fabperf.folder / "good").read_text() == ""


def test_a_frozen_rank_fails_only_its_own_pairs(fabperf, model):
    run = fabperf.start(
        "mesh --duration 100ms --warmup 0 --timeout 2s --retests 0", **open_mpi(3, model.env("instant"))
    )
    wait_until(lambda: rounds_on_disk(run))
    os.kill(process_of(run, 2), signal.SIGSTOP)
    cases = run.finish(4).result["cases"]
    assert len(cases) == 6 and all(
        case["status"] == "ok" for case in cases if 2 not in (case["client"], case["server"])
    )
    assert [entry["peer"][-2:] for entry in run.result["mesh"]["findings"] if entry["kind"] == "failed"] == ["@2"]


def test_a_signal_to_rank_zero_alone_ends_the_job(fabperf, model):
    run = fabperf.start("mesh --duration 1m", **open_mpi(3, model.env("instant")))
    wait_until(lambda: any("internal-worker" in read_proc(pid, "cmdline") for pid in run.members()))
    os.kill(process_of(run, 0), signal.SIGTERM)
    assert run.finish(143).result["status"] == "interrupted"


def test_an_interrupted_node_check_lists_no_good_host(fabperf, model):
    run = fabperf.start("mesh --pattern loopback --duration 1m", env=model.env("instant"))
    wait_until(lambda: any("internal-worker" in read_proc(pid, "cmdline") for pid in run.members()))
    run.popen.send_signal(signal.SIGINT)
    assert run.finish(130).result["status"] == "interrupted" and run.result["mesh"]["good_hosts"] == []


def test_the_slow_link_among_four_hosts_is_named(fabperf):
    if subprocess.run("unshare --map-root-user --net true".split()).returncode != 0:
        pytest.skip("this user may not make network namespaces")
    run = fabperf.run(
        "mesh --provider tcp --iters 24 --warmup 0 --margin 40 --good-hosts good --bad-hosts bad",
        before=[Path(__file__).with_name("namespaces"), "4", "3"],
        env=OPEN_MPI_ENV,
    )
    (finding,) = [entry for entry in run.result["mesh"]["findings"] if entry["kind"] != "congestion"]
    assert (finding["kind"], finding["host"], finding["direction"], finding["pairs"]) == ("slow", "node3", "sending", 3)
    assert (fabperf.folder / "good").read_text() == "node1\nnode2\nnode4\n"
    assert (fabperf.folder / "bad").read_text() == "node3\n" and "slow: node3, when sending" in run.out


def test_planted_faults_are_named_and_drawn_with_names_as_text(fabperf):
    report = json.loads(fabperf.run("40 1 mesh.json", program=fabperf.program.with_name("simulated_mesh")).out)
    found = {
        entry.get("host") or f"{entry['from']} {entry['to']}": f"{entry['kind']} {entry.get('direction', '')}".strip()
        for entry in reversed(report["mesh"]["findings"])
        if entry["kind"] != "congestion"
    }
    assert found == report["planted"] and len(report["mesh"]["bad_hosts"]) == 6
    result = fabperf.folder / "mesh.json"
    assert len(load(result.read_text())["cases"]) == 40 * 39 and result.stat().st_size < 40 * 39 * 600
    result.write_text(result.read_text().replace("node0001", "<script>"))
    page = fabperf.run("report mesh.json -o -").out
    assert "<script" not in page and 'font-weight:700">&#60;script&#62;</text>' in page and page.count("<circle") == 1
