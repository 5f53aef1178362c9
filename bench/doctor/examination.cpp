#include "bench/doctor/examination.h"

#include <fmt/format.h>

#include "bench/doctor/probe.h"
#include "common/json.h"
#include "common/text.h"
#include "common/topology.h"
#include "results/model/warnings.h"

namespace fabperf {
namespace {

using Level = Finding::Level;

class HostExamination {
 public:
  explicit HostExamination(const Json& inventory) : inventory_(inventory), ports_(inventory.at("ports")) {}

  Findings run() {
    found_ = Diagnosis().cards();
    if (ports_.empty() && found_.empty()) {
      add(Level::note, "no_hardware",
          "this machine has no RDMA device. It can still measure through libfabric's shm and tcp, and read and compare "
          "results",
          "to try RDMA in software: modprobe rdma_rxe && rdma link add rxe0 type rxe netdev eth0");
    }
    std::string last_device;
    for (const Json& listed : ports_) {
      const bool is_new = std::exchange(last_device, listed.at("device").get<std::string>()) != listed.at("device");
      if (is_new) {
        check_device(listed);
      }
      check_link(listed);
    }
    // A device that only a preloaded library knows of has no modules or nodes to check.
    if (!kernel_.empty()) {
      std::ranges::copy(Diagnosis().connection_manager(), std::back_inserter(found_));
    }
    if (!ports_.empty()) {
      check_memlock();
    }
    check_backends();
    return std::move(found_);
  }

 private:
  void add(Level level, const char* code, std::string message, std::string fix = "") {
    found_.push_back({level, code, std::move(message), std::move(fix)});
  }

  void check_device(const Json& listed) {
    const auto device = listed.at("device").get<std::string>();
    const bool in_kernel = std::ranges::count(kernel_, device, &Port::device) != 0;
    if (in_kernel) {
      found_.push_back(Diagnosis().verbs_access(device, listed.value("listed", true)));
    }
    if (listed.contains("error") && (!in_kernel || found_.back().level != Level::fault)) {
      add(Level::fault, "device_unusable", listed.at("error").get<std::string>(),
          "dmesg may say why; `fabperf doctor --limits` shows whether a limit has been reached");
    }
    if (const auto narrow = pcie_shortfall(listed)) {
      add(Level::warning, "pcie_limit", narrow->message,
          fmt::format("{}; lspci -vv -s {} shows the link", narrow->hint,
                      listed.at("pcie").at("address").get<std::string>()));
    } else if (const Json& pcie = listed.at("pcie"); !pcie.is_null()) {
      add(Level::ok, "pcie",
          fmt::format("{}: PCIe x{} at {:g} GT/s carries its port", device, to_text(pcie.at("width")),
                      pcie.at("speed_gt_per_s").get<double>()));
    }
    if (const Json& node = listed.at("numa_node"); !node.is_null()) {
      const Topology topology;
      if (std::ranges::count(topology.cpus(), node.get<unsigned>(), &Cpu::node) == 0) {
        add(Level::warning, "far_numa_node",
            fmt::format("{} is on NUMA node {}, where this process may use no CPU", device, to_text(node)),
            fmt::format("numactl --cpunodebind={} fabperf ..., or widen the job's cpuset", to_text(node)));
      } else {
        add(Level::ok, "numa",
            fmt::format("{} is on NUMA node {}, and so are CPUs that this process may use", device, to_text(node)));
      }
    }
  }

  void check_link(const Json& listed) {
    const std::vector<Port> siblings = read_ports(listed.at("sysfs").get<std::string>());
    const auto port = std::ranges::find(siblings, listed.at("port").get<unsigned>(), &Port::number);
    if (port == siblings.end()) {
      return;
    }
    found_.push_back(check_port(*port));
    if (!port->active()) {
      // A spare port is often left without a cable.
      const bool has_another =
          std::any_of(ports_.begin(), ports_.end(), [](const Json& other) { return other.at("state") == "active"; });
      found_.back().level = has_another ? Level::warning : Level::fault;
      return;
    }
    if (port->fabric == Fabric::efa || !listed.contains("gids")) {
      return;
    }
    const auto addresses = addresses_of(*port, interface_addresses());
    if (addresses.empty()) {
      add(Level::fault, "no_address",
          port->name() + " has no IP address, so rdma_cm and libfabric's verbs provider cannot use it",
          port->fabric == Fabric::infiniband
              ? "modprobe ib_ipoib, then ip address add ADDRESS/PREFIX dev ib0 && ip link set ib0 up"
              : "ip address add ADDRESS/PREFIX dev INTERFACE");
    }
    check_gids(*port, listed.at("gids"));
    const auto mtu = listed.at("mtu").get<unsigned>();
    if (mtu < 4096 && port->fabric == Fabric::roce) {
      add(Level::warning, "low_mtu",
          fmt::format("{} has an MTU of {}, so headers take {:.0f}% of the link", port->name(), mtu,
                      8200.0 / (mtu + 82)),
          "ip link set INTERFACE mtu 4200, on both hosts and every switch between them");
    } else {
      add(Level::ok, "mtu", fmt::format("{} has an MTU of {}", port->name(), mtu));
    }
  }

  void check_gids(const Port& port, const Json& gids) {
    const auto is_routable = [](const Json& gid) {
      return gid.at("type") == "RoCE v2" &&
             !Address::parse(gid.at("gid").get<std::string>()).value_or(Address{}).is_link_local();
    };
    const auto best = std::find_if(gids.begin(), gids.end(), is_routable);
    if (port.fabric != Fabric::roce) {
      return;
    }
    if (best != gids.end()) {
      add(Level::ok, "gid",
          fmt::format("{} has a routable RoCE v2 GID: index {}, {}", port.name(), to_text(best->at("index")),
                      best->at("gid").get<std::string>()));
    } else {
      add(gids.empty() ? Level::fault : Level::warning, "no_gid",
          port.name() + " has no routable RoCE v2 GID, so it reaches its own network segment at best",
          "ip address add ADDRESS/PREFIX dev INTERFACE");
    }
  }

  void check_memlock() {
    // The default run needs under a MiB. A sweep needs 17, and libfabric's rxm some tens.
    const auto limit = locked_memory_limit();
    if (limit && *limit < 256U << 20U) {
      add(*limit < 1U << 20U ? Level::fault : Level::warning, "low_memlock",
          fmt::format("the hard limit on locked memory is {}; a plain run needs 1 MiB, and large ones hundreds",
                      format_bytes(*limit)),
          memlock_fix);
    } else {
      add(Level::ok, "memlock",
          limit ? "up to " + format_bytes(*limit) + " of memory may be locked" : "locked memory is not limited");
    }
  }

  void check_backends() {
    std::vector<std::string> providers;
    for (const Json& entry : inventory_.at("providers")) {
      if (const auto name = entry.at("provider").get<std::string>(); std::ranges::count(providers, name) == 0) {
        providers.push_back(name);
      }
    }
    for (const Json& backend : inventory_.at("backends")) {
      const auto name = backend.at("name").get<std::string>();
      if (!backend.at("error").is_null()) {
        add(backend.at("built").get<bool>() ? Level::fault : Level::warning, "backend_missing",
            name + ": " + backend.at("error").get<std::string>(),
            name == "libfabric" ? "apt install libfabric1 libfabric-dev" : "apt install libibverbs-dev librdmacm-dev");
      } else if (name == "libfabric") {
        add(Level::ok, "libfabric",
            fmt::format("libfabric {} has the providers {}", backend.value("version", ""), join(providers)));
      }
    }
  }

  const Json& inventory_;
  const Json& ports_;
  const std::vector<Port> kernel_ = kernel_ports();
  Findings found_;
};

}  // namespace

Findings examine(const Json& inventory) { return HostExamination(inventory).run(); }

Findings examine_host() {
  try {
    return examine(take_inventory());
  } catch (const Error& error) {
    return {{Level::fault, error.problem().code, error.problem().message, error.problem().hint}};
  }
}

}  // namespace fabperf
