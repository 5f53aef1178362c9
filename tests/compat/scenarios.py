"""What is recorded. GROUPS maps a group and a name to a function that takes a Rig, runs fabperf, and yields facts."""

import json
import os
import re
import signal
from functools import partial

from driver import wait_until
from facts import PRESENCE, TYPE, WORDING, json_facts
from launchers import open_mpi
from stock import free_port, is_listening, load_saved
from wire import Recorder, native_facts, stock_facts

COMMANDS = "bw lat setup serve devices doctor run compare ab export report mesh".split()
PERFTEST = [f"ib_{op}_{test}" for test in ("bw", "lat") for op in ("write", "read", "send", "atomic")]
DROP_INS = [*PERFTEST, "rdma_bw", "rdma_lat", "ib_rdma_bw", "ib_rdma_lat", "rc_pingpong", "ibv_rc_pingpong"]
# The timeout is only there so that a busy host cannot fail a run.
SHORT = "--iters 20 --warmup 0 --timeout 2m"
PLAN = {
    "name": "pinned",
    "defaults": {"iters": 9, "warmup": 0, "timeout": "2m"},
    "cases": [{"test": "bw", "size": "4K", "qps": [1, 2]}, {"test": "lat", "op": "read"}],
}


class Rig:
    """A Driver on the model device. `client` and `server` name other programs for those ends."""

    def __init__(self, driver, model_env, client=None, server=None):
        self.driver, self.env = driver, model_env
        self.programs = {"client": client, "server": server}

    def start(self, line, *words, model="strict", end="client", env=(), **options):
        env = {**self.env(model), **dict(env)}
        return self.driver.start(line, *words, env=env, program=self.programs[end], **options)

    def serve(self, flags, model):
        return self.driver.serve(flags, env=self.env(model), program=self.programs["server"])

    def drop_in_pair(self, line, model, relay=None, client_flags=""):
        """Returns both finished ends, and the transcript if `relay` makes a Recorder for the server's port."""
        port = free_port()
        line += " --timeout 2m"
        bind = " --bind_source_ip 127.0.0.1" if line.split()[0] in PERFTEST else ""
        states = {end: {"XDG_STATE_HOME": str(self.driver.folder / end)} for end in self.programs}
        server = self.start(f"{line}{bind} -p {port}", model=model, end="server", env=states["server"])
        wait_until(lambda: is_listening(port) or server.popen.poll() is not None)
        recorder = relay and relay(port)
        port = recorder.port if recorder else port
        client = self.start(f"{line} {client_flags} -p {port} 127.0.0.1", model=model, env=states["client"])
        ends = {"client": client.finish(), "server": server.finish()}
        for end, process in ends.items():
            process.saved = partial(load_saved, self.driver.folder / end)
        return ends, recorder and recorder.transcript()


def help_text(command, rig):
    run = rig.start(f"{command} --help", save=False).finish(None)
    yield f"exit {run.code}"
    text = re.sub(r"\n {20,}", "  ", run.out)
    for line in filter(None, text.splitlines()):
        yield WORDING + line
        if entry := re.match(r" +(\S+(?: \S+)*)", line):
            yield from help_entry_facts(entry[1])


def help_entry_facts(entry):
    """An entry is a flag with the form of its value, a positional argument, a command or the list of drop-ins."""
    if not entry.startswith("-"):
        yield from (f"lists {word}" for word in entry.split() if word.isidentifier())
        return
    flags, form = re.fullmatch(r"((?:-\w, ?)?-[\w,-]+)[ =]?(.*?)(?: Excludes:.*)?", entry).groups()
    for flag in re.split(", ?", flags):
        # A choice may be added, so each has its own fact.
        yield from (f"{flag} takes {choice or 'nothing'}" for choice in form.split("|"))


def without_host_name(document):
    """A mesh names its cases and machines after the host."""
    host = re.escape(os.uname().nodename.partition(".")[0])
    return json.loads(re.sub(rf'(?<=["= ]){host}(\.[\w.-]+)?(?=@\d)', "HOST", json.dumps(document)))


def result_facts(run, rules=()):
    yield f"exit {run.code}"
    yield from json_facts(without_host_name(run.result), "result", [*rules, (TYPE, "command")])


def result(line, rig, model="strict", rules=(), **options):
    (rig.driver.folder / "plan").write_text(json.dumps(PLAN))
    yield from result_facts(rig.start(line, model=model, **options).finish(None), rules)


def failed_result(line, rig, **options):
    """Which end fails first, and how much of itself each has described by then, is a race."""
    racing = r"result\.(client|server|warnings|error\.side)"
    yield from (fact for fact in result(line, rig, **options) if not re.search(racing, fact))


def result_with_load(rig):
    server = rig.serve("", "link")
    run = rig.start(f"lat --op read {SHORT} --load=0,max", server.address, model="link").finish()
    yield from result_facts(run, [(TYPE, r"load\.\w+")])


def interrupted_result(rig):
    run = rig.start("bw --endless --interval 10ms --timeout 2m --json-lines -", model="instant")
    yield from json_facts(json.loads(run.read_until(r".*\n")[0]), "line", [(TYPE, "messages|bytes|at|time")])
    run.popen.send_signal(signal.SIGINT)
    yield from result_facts(run.finish(None), [(TYPE, "messages|bytes"), (PRESENCE, "arrival_confirmed")])


def mesh_result(rig):
    launcher = open_mpi(2, rig.env("strict"))
    run = rig.driver.run(f"mesh --interface lo --retests 0 --margin 99 {SHORT}", **launcher)
    yield from result_facts(run, [(PRESENCE, r"\w+_hosts")])


def printed_json(line, rig):
    run = rig.start(line, model="strict,roce").finish(None)
    yield from json_facts(json.loads(run.out), "output", [(PRESENCE, "output.status")])


def masked_line(line, is_classic):
    line = re.sub(r"0x[0-9a-f]+|(?<=PSN )0+\b", "0x#", line)
    if is_classic:
        return re.sub(r"\d+(\.\d+)?(e[-+]\d+)?", "#", line)
    # A figure's padding depends on its size, so only its number of decimals is kept.
    return re.sub(r" *\d+\.(\d+)(?![.\d]) *", lambda figure: f" #.{'#' * len(figure[1])} ", line)


def drop_in(line, rig, model="strict,infiniband"):
    name = line.split()[0]
    ends, _ = rig.drop_in_pair(line, model)
    for end, process in ends.items():
        lines = process.out.split("\n")
        yield f"{end} prints {len(lines) - 1} lines, and {process.err!r} as errors"
        yield from (f"{end} line {at}: {masked_line(text, 'rdma' in name)!r}" for at, text in enumerate(lines, 1))
    yield from json_facts(ends["client"].saved(), "result", [(TYPE, "command")])


def perftest_json(name, rig):
    rig.drop_in_pair(f"{name} -n 20", "strict,infiniband", client_flags="--out_json")
    lines = (rig.driver.folder / "perftest_out.json").read_text().split("\n")
    yield from (f"line {at} of {len(lines)}: {masked_line(text, False)!r}" for at, text in enumerate(lines, 1))


def start_through_relay(rig, line, model="strict", serve="", env=()):
    recorder = Recorder(rig.serve(serve, model).port)
    return rig.start(line, f"127.0.0.1:{recorder.port}", model=model, env=env), recorder


def native(line, rig, **options):
    run, recorder = start_through_relay(rig, line, **options)
    yield f"exit {run.finish(None).code}"
    yield from native_facts(recorder.transcript())


def native_examine(rig):
    run, recorder = start_through_relay(rig, "doctor", model="strict,roce")
    transcript = recorder.transcript()
    # What would follow is ordinary runs, each on a connection of its own.
    run.popen.terminate()
    run.finish(None)
    yield from native_facts(transcript)


def native_interrupted(rig):
    run, recorder = start_through_relay(rig, "bw --endless --interval 10ms --timeout 2m", model="link")
    run.await_measuring()
    wait_until(lambda: all(recorder.has_sent(side, b'"heartbeat"') for side in ("client", "server")))
    run.popen.send_signal(signal.SIGINT)
    yield f"exit {run.finish(None).code}"
    # On a busy host a worker may be killed before it has drained, so only these messages are certain.
    certain = r"(client|server) heartbeat|client stop"
    yield from (fact for fact in native_facts(recorder.transcript(), heartbeats=True) if re.search(certain, fact))


def two_fabperfs(line, rig, model="strict,infiniband"):
    yield from native_facts(rig.drop_in_pair(line, model, Recorder)[1])


def stock(line, rig, model="strict,infiniband"):
    transcript = rig.drop_in_pair(line, model, partial(Recorder, as_stock=True))[1]
    yield from stock_facts(transcript, line.split()[0] in PERFTEST)


QUEUE_PAIR_FLAGS = (
    "--device model0:1 --gid-index 5 --remote-gid-index 5 --mtu 512 --sl 2 --tclass 8 --flow-label 9 --pkey-index 0 "
    "--qp-timeout 12 --retries 3 --depth 8 --batch 2 --signal-every 4 --inline 64 --receive-depth 40 --read-depth 2 "
    "--post-api extended --no-relaxed-ordering --no-pin --op send --size 32"
)
AB = "ab plan --filter qps=2 --seed 1 --repeat 6 --flags-b=--depth=2"
AB_RULES = [
    (TYPE, r"comparison\.cases\[0\]\.(old|new|change_percent|interval_percent|p_\w+|\w+_values)"),
    (PRESENCE, r"verdict|reason|repetitions_needed|result\.(error|status)"),
]
# The verdict is open, and with it the exit code. The cases are pinned elsewhere, so one repetition of each is enough.
AB_OPEN = r"^exit|repetitions\[[1-5]\]"

GROUPS = {
    "help": {name or "fabperf": partial(help_text, name) for name in ["", *COMMANDS, *DROP_INS]},
    "results": {
        "bw": partial(result, f"bw {SHORT}"),
        "lat": partial(result, f"lat {SHORT} --samples"),
        "sweep": partial(result, f"bw --op read --size 8,1K..2K --repeat 2 {SHORT}"),
        "timed": partial(result, "bw --duration 20ms --timeout 2m", model="link", rules=[(TYPE, "messages|bytes")]),
        "bidir": partial(result, f"bw --bidir --qps 4 --threads 2 {SHORT}"),
        "verify": partial(result, f"lat --op write --verify --reverse {SHORT}"),
        "atomic": partial(result, f"lat --op fetch-add {SHORT}"),
        "rate": partial(result, f"bw --rate 100k/s --arrivals poisson --working-set 1M --walk random {SHORT}"),
        "open-loop": partial(result, f"lat --op read --rate 100k/s {SHORT}"),
        "mix": partial(result, f"bw --mix write:4K:3,read:64:1 {SHORT}"),
        "load": result_with_load,
        "qp-flags": partial(result, f"bw {QUEUE_PAIR_FLAGS} {SHORT}", model="strict,roce"),
        "iwarp": partial(result, f"bw {SHORT}", model="strict,iwarp"),
        "ud-refused": partial(failed_result, f"lat --qp-type ud {SHORT}"),
        "setup": partial(result, "setup --connections 3 --size 4K --timeout 2m"),
        "missed-mark": partial(result, f"bw --min-bandwidth 9000G --min-link-rate 100G {SHORT}"),
        "failed": partial(failed_result, f"bw --gid-index 3 {SHORT}", model="strict,roce"),
        "interrupted": interrupted_result,
        "plan": partial(result, "run plan --seed 1"),
        "ab": lambda rig: (fact for fact in result(AB, rig, "instant", AB_RULES) if not re.search(AB_OPEN, fact)),
        "mesh": mesh_result,
        "doctor": partial(printed_json, "doctor --json"),
        "devices": partial(printed_json, "devices --json"),
    },
    "drop-ins": {
        **{name: partial(drop_in, f"{name} -n 20") for name in [*PERFTEST, "rdma_bw", "rdma_lat", "rc_pingpong"]},
        "roce-bidir": partial(drop_in, "ib_write_bw -n 20 -b -q 2 --report-both --report_gbits", model="strict,roce"),
        "rdma_cm": partial(drop_in, "ib_send_lat -n 20 -R", model="strict,roce"),
        "bw-json": partial(perftest_json, "ib_write_bw"),
        "lat-json": partial(perftest_json, "ib_send_lat"),
    },
    "native-wire": {
        "bw": partial(native, f"bw --size 8,4K --repeat 2 {SHORT}"),
        "lat-no-auth": partial(native, f"lat {SHORT}", serve="--no-auth --once"),
        "bidir-verify": partial(native, f"bw --bidir --verify --qps 2 {SHORT}", model="strict,roce"),
        "reverse": partial(native, f"lat --op read --reverse {SHORT}"),
        "qp-flags": partial(native, f"bw {QUEUE_PAIR_FLAGS} {SHORT}", model="strict,roce"),
        "iwarp": partial(native, f"bw --op send {SHORT}", model="strict,iwarp"),
        "setup": partial(native, "setup --connections 2 --size 4K --timeout 2m"),
        "wrong-token": partial(native, f"bw {SHORT}", env={"FABPERF_TOKEN": "wrong"}),
        "examine": native_examine,
        "interrupted": native_interrupted,
        "ib_write_bw": partial(two_fabperfs, "ib_write_bw -n 20"),
        "ib_send_lat": partial(two_fabperfs, "ib_send_lat -n 20"),
        "rdma_lat": partial(two_fabperfs, "rdma_lat -n 20"),
    },
    "stock-wire": {
        **{name: partial(stock, f"{name} -n 20") for name in [*PERFTEST, "rc_pingpong"]},
        "write-qps": partial(stock, "ib_write_bw -n 20 -q 2 -N", model="strict,roce"),
        "write-bidir": partial(stock, "ib_write_bw -n 20 -q 2 -b"),
        "write-all": partial(stock, "ib_write_bw -n 5 -a", model="instant,infiniband"),
        "read-bidir-all": partial(stock, "ib_read_bw -n 5 -a -b", model="instant,infiniband"),
        "send-bidir": partial(stock, "ib_send_bw -n 20 -q 2 -b"),
        "send-all": partial(stock, "ib_send_bw -n 5 -a"),
        "send-lat-all": partial(stock, "ib_send_lat -n 5 -a"),
        "pingpong-roce": partial(stock, "rc_pingpong -n 20", model="strict,roce"),
    },
}
