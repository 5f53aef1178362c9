#include "bench/control/slow_link.h"
#include "tests/support/helpers.h"
#include "transports/host/checks.h"

namespace fabperf::testing {
namespace {

std::string verdict_on_rdma_cm(const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  for (const auto& [name, text] : files) {
    root.write(name, text);
  }
  const Finding first = HostChecks(root.path()).connection_manager().at(0);
  return Json(first).at("level").get<std::string>() + " " + first.code;
}

TEST(HostChecks, TellsTheCausesOfCouldNotReadAbiVersionApart) {
  const std::pair node{"dev/infiniband/rdma_cm", ""};
  EXPECT_EQ(verdict_on_rdma_cm({}), "fault no_module");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/class/misc/rdma_cm/abi_version", "4"}}), "fault no_device_node");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/class/misc/rdma_cm/abi_version", "4"}, node}), "ok rdma_cm");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/class/infiniband_ucma/abi_version", "3"}, node}), "note abi_file_moved");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/module/rdma_ucm/refcnt", "0"}, node}), "note abi_file_absent");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/class/misc/rdma_cm/abi_version", "5"}, node}), "fault abi_mismatch");
  EXPECT_EQ(verdict_on_rdma_cm({{"sys/class/infiniband_ucma/abi_version", "2"}, node}), "fault abi_mismatch");
}

TEST(HostChecks, FindsACardWithoutItsDriver) {
  const ScratchFolder root;
  root.write("sys/bus/pci/devices/0000:01:00.0/class", "0x020700");
  root.write("sys/bus/pci/devices/0000:02:00.0/class", "0x020700");
  root.write("sys/bus/pci/devices/0000:02:00.0/infiniband/mlx5_0/node_type", "1: CA");
  root.write("sys/bus/pci/devices/0000:03:00.0/class", "0x020000");
  root.write("mlx5_core/bind", "");
  std::filesystem::create_symlink(root.path() / "mlx5_core", root.path() / "sys/bus/pci/devices/0000:01:00.0/driver");
  const Findings found = HostChecks(root.path()).cards();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_THAT(found[0].message, HasSubstr("0000:01:00.0"));
  EXPECT_THAT(found[0].fix, HasSubstr("modprobe mlx5_ib"));
}

TEST(SlowLink, CountsArrivingBytesOnlyUntilAllInFlightCouldHaveCome) {
  const ScratchFolder folder;
  SlowLink link;
  link.watch({folder.path() / "words", 4, 10'000});
  const auto moves_to = [&](int words) {
    folder.write("words", std::to_string(words));
    return link.is_moving();
  };
  EXPECT_FALSE(moves_to(1'000'000)) << "the first reading is only a start";
  EXPECT_TRUE(moves_to(1'002'000));
  EXPECT_FALSE(moves_to(1'002'100)) << "a trickle";
  EXPECT_TRUE(moves_to(1'004'000));
  EXPECT_FALSE(moves_to(1'006'000)) << "that must be someone else's traffic";
  link.on_completion();
  EXPECT_FALSE(moves_to(2'000'000));
  EXPECT_TRUE(moves_to(2'002'000));
}

}  // namespace
}  // namespace fabperf::testing
