"""The stock programs are the check on the emulated NICs: they were written for the real ones."""

import pytest
from driver import sampled, wait_until
from emulated_host import CONDA_FORGE, SYSTEM
from stock import MIXED, free_port, is_listening, rows

PERFTEST = [
    ("infiniband", "ib_write_bw -l 4 -q 2"),
    ("infiniband", "ib_write_bw -c UC -s 200 -I 220"),
    ("infiniband", "ib_write_lat"),
    ("infiniband", "ib_read_bw -b"),
    ("infiniband", "ib_read_lat -e"),
    ("infiniband", "ib_send_bw --use-srq -q 2"),
    ("infiniband", "ib_send_lat -c UD"),
    ("infiniband", "ib_atomic_bw -A CMP_AND_SWAP"),
    ("roce", "ib_atomic_lat -x 7"),
    ("roce", "ib_send_bw -x 1 -e --use_old_post_send"),
    ("roce", "ib_send_lat -x 7 -c UD"),
]


@pytest.mark.parametrize("pose, line", sampled(PERFTEST, 5))
def test_perftest(emulated, pose, line):
    (row,) = rows(emulated("mlx5", "strict,lenient," + pose).pair(line + " -n 200").finish().client)
    assert int(row[1]) in (200, 400) and float(row[3]) > 0


def test_perftest_reads_the_rate_of_the_link(emulated):
    (row,) = rows(emulated("mlx5", "link,gbps=1").pair("ib_write_bw -s 1M -n 20 --report_gbits").finish().client)
    assert 0 < float(row[3]) <= 1.01


@pytest.mark.parametrize(
    "pose, line, libraries",
    [
        ("infiniband", "ibv_rc_pingpong", SYSTEM),
        ("infiniband", "ibv_rc_pingpong -s 20", SYSTEM),
        ("roce", "ibv_rc_pingpong -g 7 -e -N", SYSTEM),
        ("bond", "ibv_rc_pingpong -g 7 -s 20000", CONDA_FORGE),
        ("nics=8", "ibv_uc_pingpong -d mlx5_5", SYSTEM),
        ("pod", "ibv_ud_pingpong", SYSTEM),
        # With several queue pairs, one end can exit while the other still has sends in flight.
        ("infiniband", "ibv_srq_pingpong -q 1", SYSTEM),
    ],
)
def test_pingpong_finds_its_data(emulated, pose, line, libraries):
    pair = emulated("mlx5", "strict,lenient," + pose, libraries).pair(line + " -c -n 50").finish()
    assert "50 iters in" in pair.client.out and "invalid data" not in pair.server.out


def test_pingpong_notices_wrong_data(emulated):
    """Without -c the client does not write the pattern, so this shows that the check above can fail."""
    pair = emulated("mlx5", "strict,lenient").pair("ibv_rc_pingpong -n 5 -s 20000", server_flags="-c").finish()
    assert "invalid data in page" in pair.server.out


@pytest.mark.parametrize("kinds", MIXED)
@pytest.mark.parametrize("name", ["ib_write_lat", "ib_send_bw"])
def test_a_drop_in_works_with_a_stock_peer(emulated, kinds, name):
    (row,) = rows(emulated("mlx5", "strict,lenient").pair(name + " -n 200", kinds).finish().client)
    assert row[1] == "200"


@pytest.mark.parametrize("line", ["ib_send_bw -s 4096", "ib_read_bw"])
def test_perftest_on_efa(emulated, line):
    (row,) = rows(emulated("efa", "strict,lenient").pair(line + " -c SRD -x 0 -n 200").finish().client)
    assert row[1] == "200" and float(row[3]) > 0


def test_ud_pingpong_on_efa(emulated):
    pair = emulated("efa", "strict,lenient").pair("ibv_ud_pingpong -g 0 -c -n 50").finish()
    assert "50 iters in" in pair.client.out and "invalid data" not in pair.server.out


def test_fi_pingpong_finds_its_data_on_efa(emulated, fabperf):
    """A message of 100,000 bytes is many packets, which SRD delivers out of order."""
    options = emulated("efa", "strict,lenient").options({"FI_EFA_ENABLE_SHM_TRANSFER": "0"})
    line, port = "-p efa -e rdm -c -S 100000 -I 10", free_port()
    server = fabperf.start(f"{line} -B {port}", program="fi_pingpong", **options)
    wait_until(lambda: is_listening(port) or server.popen.poll() is not None)
    assert "=10" in fabperf.run(f"{line} -P {port} 127.0.0.1", program="fi_pingpong", **options).out
    server.finish()
