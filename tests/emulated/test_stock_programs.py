"""The stock programs are the check on the emulated ConnectX: they were written for the real one."""

import pytest
from emulated_host import CONDA_FORGE, SYSTEM
from stock import MIXED, rows


@pytest.mark.parametrize(
    "pose, line",
    [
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
    ],
)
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
        ("infiniband", "ibv_srq_pingpong", SYSTEM),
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
