"""Runs in one guest against `fabperf serve` in another. Control uses eth0; only eth1 has an RDMA device."""

from pathlib import Path

import pytest
from driver import warning_codes
from guest import changed

SERVER = "198.19.0.2"
TOKEN = {"FABPERF_TOKEN": "lab"}


def received_bytes(interface):
    return int(Path(f"/sys/class/net/{interface}/statistics/rx_bytes").read_text())


@pytest.mark.parametrize("transport", ["auto", "rdmacm", "libfabric"])
def test_data_takes_the_rdma_network_whatever_route_control_took(fabperf, transport):
    before = {name: received_bytes(name) for name in ("eth0", "eth1")}
    line = f"bw --verify --bidir --iters 40 --warmup 0 --timeout 1m --transport {transport} {SERVER}"
    run = fabperf.run(line, env=TOKEN)
    assert received_bytes("eth1") - before["eth1"] > 40 * 65536 > 10 * (received_bytes("eth0") - before["eth0"])
    server = run.result["server"]
    assert (server["hostname"], server["device"]) == ("server", "rxe0")
    assert "198.18.0.2" in server.get("address", server.get("gid"))
    assert not warning_codes(run) & {"loopback", "not_rdma"}


def test_tcp_follows_the_route(fabperf):
    result = fabperf.run(f"lat --iters 20 --provider tcp --timeout 1m {SERVER}", env=TOKEN).result
    assert (result["server"]["address"], result["server"]["device"]) == (SERVER, "eth0")


def test_the_lower_mtu_is_agreed(fabperf):
    with changed("ip link set eth1 mtu 1500", "ip link set eth1 mtu 9000"):
        run = fabperf.run(f"lat --op read --size 8K --iters 20 --verify --timeout 1m {SERVER}", env=TOKEN)
    assert (run.case["settings"]["mtu"], run.result["server"]["mtu"]) == (1024, 4096)


def test_lost_packets_are_recovered_verified_and_reported(fabperf):
    with changed("tc qdisc add dev eth1 root netem loss 3%", "tc qdisc delete dev eth1 root"):
        run = fabperf.run(f"bw --verify --iters 60 --warmup 0 --timeout 1m {SERVER}", env=TOKEN)
    assert "error_counters" in warning_codes(run)


def test_shm_is_refused_between_hosts(fabperf):
    assert "another machine" in fabperf.run(f"bw --provider shm --timeout 1m {SERVER}", env=TOKEN, expect=3).err
