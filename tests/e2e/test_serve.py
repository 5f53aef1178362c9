import contextlib
import hashlib
import hmac
import json
import signal
import socket
import struct

import pytest

SHORT = "lat --provider tcp --iters 10 --warmup 0"


def send(peer, message):
    text = json.dumps(message).encode()
    peer.sendall(b"FABP" + struct.pack(">I", len(text)) + text)


def receive(peer):
    _, length = struct.unpack(">4sI", peer.recv(8, socket.MSG_WAITALL))
    return json.loads(peer.recv(length, socket.MSG_WAITALL))


def call(server):
    return socket.create_connection(("127.0.0.1", server.port))


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
def test_one_server_takes_both_families_and_needs_no_test_flags(fabperf):
    server = fabperf.serve(bind=None)
    for host, line in (("127.0.0.1", "bw --op read --verify"), ("[::1]", "lat --op write-imm"), ("localhost", "bw")):
        result = fabperf.run(line, "--provider", "tcp", "--iters", 50, f"{host}:{server.port}").result
        assert result["cases"][0]["repetitions"][0]["messages"] == 50
        assert host == "localhost" or result["server"]["address"] == host.strip("[]")
    server.popen.send_signal(signal.SIGINT)
    assert server.finish(130).out.count(": done") >= 2


def test_a_client_waits_for_its_server_which_exits_after_one_run(fabperf):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    client = fabperf.start(SHORT, "--timeout", "1m", f"127.0.0.1:{port}")
    client.read_until("waiting for the server", "err")
    fabperf.run("serve --once --bind 127.0.0.1 --port", port)
    assert client.finish().result["status"] == "ok"
    gave_up = fabperf.run(SHORT, "--timeout", "200ms", f"127.0.0.1:{port}", expect=4)
    assert gave_up.result["error"]["code"] == "connect_failed"


@pytest.mark.parametrize("line", ["run smoke", "lat --provider tcp --load", "doctor"])
def test_a_job_of_several_connections_says_that_it_needs_a_server_without_once(fabperf, line):
    server = fabperf.serve("--once")
    run = fabperf.run(line, server.address, expect=4)
    assert "start it without --once" in run.out + run.err
    server.finish(4)


def test_the_token_is_created_private_and_needed(fabperf):
    server = fabperf.serve("--once")
    token_file = fabperf.folder / ".config/fabperf/token"
    token = token_file.read_text().strip()
    assert token_file.stat().st_mode & 0o777 == 0o600
    assert str(token_file) in server.out and token not in server.out
    elsewhere = {"HOME": str(fabperf.folder / "elsewhere")}
    for env, words in ((elsewhere, "has none"), ({"FABPERF_TOKEN": "guess"}, "came from FABPERF_TOKEN")):
        refused = fabperf.run(SHORT, server.address, env=env, expect=4)
        assert refused.result["error"]["code"] == "auth_failed" and words in refused.err and "copy" in refused.err
    fabperf.run(SHORT, server.address, env={**elsewhere, "FABPERF_TOKEN": token})
    assert server.finish().out.count("refused") == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_may_come_from_any_editor(fabperf, encoding):
    server = fabperf.serve(env={"FABPERF_TOKEN": "sesame"})
    (fabperf.folder / "token").write_bytes("sesame \r\n".encode(encoding))
    assert fabperf.run(SHORT, server.address, "--token-file", "token").result["status"] == "ok"


def test_no_auth_admits_anyone_and_says_so(fabperf):
    server = fabperf.serve("--no-auth")
    assert "anyone" in server.out
    fabperf.run(SHORT, server.address)
    assert not (fabperf.folder / ".config").exists()


def test_the_handshake_is_as_documented_and_a_proof_works_once(fabperf):
    server = fabperf.serve(env={"FABPERF_TOKEN": "sesame"})
    proof = None
    for expected in ("ready", "refused"):
        with call(server) as peer:
            send(peer, {"type": "hello", "protocol": 1})
            challenge = receive(peer)["challenge"]
            proof = proof or hmac.new(b"sesame", f"fabperf client {challenge}".encode(), hashlib.sha256).hexdigest()
            send(peer, {"type": "proof", "proof": proof})
            assert receive(peer)["type"] == expected


@pytest.mark.parametrize(
    "run_id, extra, words",
    [
        ("0" * 16, {"teleport": 1}, "no option --teleport"),
        ("0" * 16, {"threads": 0}, "--threads"),
        ("../x", {}, "id"),
    ],
)
def test_the_server_checks_a_plan_as_it_would_flags(fabperf, run_id, extra, words):
    with call(fabperf.serve("--no-auth")) as peer:
        send(peer, {"type": "hello", "protocol": 1})
        assert receive(peer)["type"] == "ready"
        send(peer, {"type": "run", "run_id": run_id, "plan": {"test": "bw", **extra}})
        assert words in receive(peer)["problem"]["message"]


def test_invalid_idle_and_newer_callers_do_not_block_a_client(fabperf):
    server = fabperf.serve("--once")
    with call(server), call(server) as junk, call(server) as newer:
        junk.sendall(b"\033[2JGET / HTTP/1.1\r\n")
        send(newer, {"type": "hello", "protocol": 2})
        assert receive(newer)["problem"]["code"] == "protocol_version"
        fabperf.run(SHORT, server.address)
    assert "\\x1b[2J" in server.finish().out


def test_a_client_knows_when_it_has_not_reached_fabperf(fabperf):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = fabperf.start(SHORT, "127.0.0.1:%d" % listener.getsockname()[1])
        with listener.accept()[0] as peer:
            peer.sendall(b"SSH-2.0-OpenSSH\r\n")
            assert client.finish(4).result["error"]["code"] == "protocol"


def test_an_error_on_either_side_is_shown_on_both(fabperf):
    server = fabperf.serve()
    for flag, side in (("--remote-cpus", "server"), ("--cpus", "client")):
        cpu = 8000 + len(flag)
        client = fabperf.run(SHORT, server.address, flag, cpu, expect=3)
        assert client.result["error"]["side"] == side and f"CPU {cpu}" in client.err
        assert ("on the server" in client.err) == (side == "server")
        server.read_until(f"CPU {cpu}", "err")


ENDLESS = "lat --provider tcp --duration 1m --interval 10ms"


def test_runs_that_share_a_nic_take_turns_in_order(fabperf):
    server = fabperf.serve()
    first = fabperf.start(ENDLESS, server.address).await_measuring()
    second = fabperf.start(ENDLESS, "--timeout", "2s", server.address)
    second.read_until("lo is busy with another run; waiting for our turn, behind 1", "err")
    third = fabperf.start(SHORT, server.address)
    third.read_until("behind 2", "err")
    # These have no need to wait, and meanwhile the second waits for longer than its timeout.
    fabperf.run("lat --provider shm --duration 2s", server.address)
    fabperf.run(SHORT, "--concurrent", server.address)
    first.popen.terminate()
    first.finish(143)
    second.await_measuring()
    assert third.popen.poll() is None
    second.popen.kill()
    assert third.finish().result["status"] == "ok"


def test_a_concurrent_server_up_to_its_limit_on_clients(fabperf):
    server = fabperf.serve("--concurrent --max-clients 2")
    running = [fabperf.start(ENDLESS, server.address).await_measuring() for _ in range(2)]
    assert fabperf.run(SHORT, server.address, expect=4).result["error"]["code"] == "server_busy"
    server.popen.terminate()
    assert [run.finish(4).result["status"] for run in running] == ["interrupted"] * 2


@pytest.mark.parametrize(
    "limit, flags",
    [
        ("--max-qps 4", "--qps 5"),
        ("--max-threads 1", "--threads 2"),
        ("--max-memory 1M", "--size 2M"),
        ("--max-memory 1M", "--size 64K --verify --depth 64"),
        ("--max-duration 1m", "--duration 7s --repeat 10"),
        ("--max-duration 2s", "--iters 1000000000000"),
    ],
)
def test_a_limit_is_named_and_the_server_goes_on(fabperf, model, limit, flags):
    server = fabperf.serve(limit, env=model.env("instant"))
    run = model("instant", f"bw {flags} {server.address}", expect=3)
    assert run.result["error"]["code"] == "server_limit" and limit.split()[0] in run.err
    model("instant", f"bw --iters 1 --warmup 0 {server.address}")


@pytest.mark.parametrize(
    "message, words",
    [
        ({"pad": "x" * 5000}, "over the limit of 4096"),
        ({"deep": [[[[[[[[1]]]]]]]]}, "the limit is 8"),
    ],
)
def test_messages_are_limited_in_size_and_depth(fabperf, message, words):
    with call(fabperf.serve("--no-auth --max-message 4K --max-nesting 8")) as peer:
        send(peer, {"type": "hello", "protocol": 1})
        assert receive(peer)["type"] == "ready"
        send(peer, message)
        assert words in receive(peer)["problem"]["message"]


def test_unauthenticated_callers_start_no_process(fabperf):
    server = fabperf.serve()
    with contextlib.ExitStack() as callers:
        for _ in range(300):
            caller = callers.enter_context(call(server))
            send(caller, {"type": "hello", "protocol": 1})
            assert receive(caller)["type"] == "challenge"
            caller.sendall(b"FABP\0\0\1\0{")
        assert list(server.members()) == [server.pid]
        fabperf.run(SHORT, server.address)


@pytest.mark.parametrize("key", ["json", "token-file", "env-b", "dialect"])
def test_a_plan_has_no_key_for_files_or_the_environment(fabperf, key):
    with call(fabperf.serve("--no-auth")) as peer:
        send(peer, {"type": "hello", "protocol": 1})
        receive(peer)
        send(peer, {"type": "run", "run_id": "0" * 16, "plan": {"test": "bw", key: "planted"}})
        assert f"no option --{key}" in receive(peer)["problem"]["message"]
    assert not (fabperf.folder / "planted").exists()


def test_a_port_in_use_is_explained(fabperf):
    assert "another server" in fabperf.run("serve --bind 127.0.0.1 --port", fabperf.serve().port, expect=3).err
