"""Quirks of real drivers and providers that cannot run here, on the model device and the mock provider."""

import re
import subprocess

import pytest
from driver import warning_codes

FEW = "--iters 8 --warmup 0"


def pick(source, *keys):
    return [source.get(key) for key in keys]


@pytest.mark.parametrize("transport, expected", [("verbs", [1024, 7, 14]), ("rdmacm", [None, None, None])])
def test_a_driver_with_no_query_qp_still_runs(model, transport, expected):
    settings = model("strict,roce,no_query_qp", f"bw --op read --transport {transport} {FEW}").case["settings"]
    assert pick(settings, "mtu", "gid_index", "qp_timeout") == expected
    assert {"mtu", "read_depth"} <= set(settings["unconfirmed"]) and settings["read_depth"] == 4


@pytest.mark.parametrize("transport, pkey_index, gid_index", [("verbs", 0, 7), ("rdmacm", None, None)])
def test_what_irdma_misreports_is_not_recorded(model, transport, pkey_index, gid_index):
    line = f"bw --transport {transport} --gid-index 7 --qp-timeout 18 {FEW}"
    run = model("strict,roce,vendor=0x8086,irdma_query_qp", line)
    settings = run.case["settings"]
    assert pick(settings, "gid_index", "qp_timeout", "pkey_index", "mtu") == [7, 18, pkey_index, 1024]
    assert "qp_timeout" in settings["unconfirmed"] and "mtu" not in settings["unconfirmed"]
    assert run.result["client"].get("gid_index") == gid_index


def test_rdmacm_refuses_what_it_can_neither_set_nor_read_back(model):
    run = model("strict,roce,vendor=0x8086,irdma_query_qp", f"bw --transport rdmacm --sl 0 {FEW}", expect=3)
    assert "this driver does not report" in run.err


@pytest.mark.parametrize("transport", ["auto", "verbs"])
def test_objects_can_be_released_after_a_device_reset(model, transport):
    assert model("strict,reset", f"bw --transport {transport} {FEW}").result["status"] == "ok"


def test_a_type_that_is_refused_without_an_errno(model):
    assert "has no uc queue pairs" in model("strict,no_errno", "bw --qp-type uc", expect=3).err


@pytest.mark.parametrize("driver", ["erdma", "cxgb4"])
def test_iwarp_drivers_that_have_write_with_immediate(fabperf, model, driver):
    pci = fabperf.folder / "model/model0/device"
    (pci / driver).mkdir(parents=True)
    (pci / "driver").symlink_to(driver)
    assert model("strict,iwarp,write_imm", f"bw --op write-imm --verify {FEW}").result["client"]["driver"] == driver


def test_the_driver_s_own_port_speed_is_preferred(model):
    client = model("instant,roce,gbps=200,port_speed=4000", f"bw {FEW}").result["client"]
    assert pick(client, "link_rate_gbps", "link_rate_source") == [400, "ibv_query_port_speed"]


@pytest.mark.parametrize(
    "gbps, flags, qps", [(200, "bw", 1), (400, "bw", 2), (800, "bw", 4), (800, "bw --threads 3", 6), (800, "lat", 1)]
)
def test_qps_auto_follows_the_link(model, gbps, flags, qps):
    case = model(f"strict,gbps={gbps}", f"{flags} --qps auto --size 64 {FEW}").case
    assert "/qps=auto" in case["name"] and case["settings"]["qps"] == qps
    assert case["repetitions"][0]["messages"] == 8 * qps


def test_the_warning_says_when_one_queue_pair_is_the_likely_limit(model):
    ndr = {"device/driver/bind": "", "ports/1/rate": "400 Gb/sec (4X NDR)"}
    run = model("link,gbps=100,delay_ns=1000000", "bw --size 1M --depth 4 --iters 40 --warmup 0", ndr)
    assert "1 queue pair cannot be expected to fill it" in run.err and "--qps auto, which takes 2" in run.err


@pytest.mark.parametrize("gbps, depth", [(10, 8), (400, 128)])
def test_the_default_depth_covers_a_long_link(model, gbps, depth):
    assert model(f"instant,gbps={gbps}", f"bw --size 1M {FEW}").case["settings"]["depth"] == depth


def as_provider(fabperf, name, **more):
    return {"LD_LIBRARY_PATH": f"{fabperf.program.parent}/mock_fabric", "MOCK_FABRIC": name, **more}


def test_opx_is_given_rdm_endpoints(fabperf):
    env = as_provider(fabperf, "opx")
    assert fabperf.run(f"bw --provider opx --op send {FEW}", env=env).case["settings"]["endpoint"] == "rdm"
    assert "with --endpoint rdm it can do" in fabperf.run("bw --provider opx --endpoint msg", env=env, expect=3).err


@pytest.mark.parametrize(
    "provider, size, level, arrival",
    [
        ("opx", "8", "delivery", "completion"),
        ("psm2", "4K", "inject", "probe"),
        ("psm2", "8K", "delivery", "completion"),
    ],
)
def test_a_read_proves_a_write_only_where_the_provider_orders_them(fabperf, provider, size, level, arrival):
    env = as_provider(fabperf, provider)
    run = fabperf.run(f"bw --provider {provider} --endpoint rdm --size {size} {FEW}", env=env)
    assert pick(run.case["settings"], "completion_level", "arrival") == [level, arrival]


def test_two_steps_of_a_slurm_job_use_the_job_s_vni(fabperf):
    log = fabperf.folder / "vnis"

    def step(vnis):
        return as_provider(fabperf, "cxi", SLINGSHOT_VNIS=vnis, MOCK_FABRIC_VNIS=str(log))

    server = fabperf.serve(env=step("1025,1030"))
    fabperf.run(f"bw {server.address} --provider cxi {FEW}", env=step("1026,1030"))
    assert log.read_text().split() == ["1030", "1030"]
    err = fabperf.run(f"bw {server.address} --provider cxi {FEW}", env=step("1026"), expect=3).err
    assert "VNI 1026" in err and "VNI 1030" in err and "--network=job_vni" in err


def test_cxi_refuses_write_with_immediate_before_it_posts(fabperf):
    line = "lat --provider cxi --op write --size 1K --working-set 64K"
    run = fabperf.run(line, env=as_provider(fabperf, "cxi"), expect=3)
    assert "cannot do write-imm" in run.err and "posted_as_write_imm" in warning_codes(run)


def test_a_write_that_is_given_an_immediate_says_so(model):
    run = model("strict", f"lat --op write --working-set 64K {FEW}")
    assert run.case["op"] == "write" and run.case["settings"]["posted_op"] == "write-imm"
    assert "posted_as_write_imm" in warning_codes(run)


LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main() { return puts(((const char* (*)())dlsym(dlopen("libfabric.so.1", RTLD_NOW), "site"))()) < 0; }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(loader CXX)
find_package(PkgConfig REQUIRED)
include({root}/cmake/Backends.cmake)
add_library(fabperf_transports STATIC loader.cpp)
fabperf_backend(libfabric MODULES libfabric PACKAGE none HEADERS_ONLY)
file(WRITE empty.cpp "")
add_executable(loader empty.cpp)
target_link_libraries(loader fabperf_transports dl)
"""


def test_the_libfabric_that_the_build_found_is_loaded_unless_the_user_names_another(fabperf, tmp_path):
    def output(command, **env):
        return subprocess.check_output(command, shell=True, cwd=tmp_path, env={**fabperf.env, **env}, text=True)

    for site in ("found", "named"):
        (tmp_path / site).mkdir()
        (tmp_path / site / "site.c").write_text(f'const char* site(void) {{ return "{site}"; }}')
        output(f"cd {site} && cc -shared -fPIC -o libfabric.so.1 site.c")
    (tmp_path / "libfabric.pc").write_text(f"Name: a\nDescription: a\nVersion: 2\nLibs: -L{tmp_path}/found -lfabric\n")
    root = re.search("CMAKE_HOME_DIRECTORY:INTERNAL=(.*)", (fabperf.program.parent / "CMakeCache.txt").read_text())[1]
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=root))
    (tmp_path / "loader.cpp").write_text(LOADER)
    output("cmake -G Ninja -B build . && ninja -C build", PKG_CONFIG_PATH=str(tmp_path))
    assert output("build/loader") == "found\n"
    assert output("build/loader", LD_LIBRARY_PATH=str(tmp_path / "named")) == "named\n"
