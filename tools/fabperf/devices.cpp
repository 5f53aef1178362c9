#include <fmt/format.h>

#include <algorithm>

#include "bench/doctor/probe.h"
#include "bench/worker/backends.h"
#include "common/host.h"
#include "common/json.h"
#include "common/text.h"
#include "results/io/layout.h"
#include "results/io/store.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/shared_flags.h"
#include "tools/terminal/console.h"

namespace fabperf {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string cell(const Json& object, const char* key) {
  const Json value = object.value(key, Json());
  if (value.is_array()) {
    return join(value.get<std::vector<std::string>>(), ",");
  }
  if (value.is_number()) {
    return fmt::format("{:g}", value.get<double>());
  }
  return value.is_string() ? value.get<std::string>() : "-";
}

void print_ports(const Json& ports) {
  if (ports.empty()) {
    console::print("RDMA devices: none");
    return;
  }
  Rows rows{{"device", "fabric", "state", "Gb/s", "MTU", "NUMA", "driver", "firmware"}};
  Rows gids{{"device", "GID index", "type", "GID"}};
  for (const Json& port : ports) {
    const std::string name = cell(port, "device") + ":" + cell(port, "port");
    rows.push_back({name, cell(port, "fabric"), cell(port, "state"), cell(port, "link_rate_gbps"), cell(port, "mtu"),
                    cell(port, "numa_node"), cell(port, "driver"), cell(port, "firmware")});
    for (const Json& gid : port.value("gids", Json::array())) {
      gids.push_back({name, cell(gid, "index"), cell(gid, "type"), cell(gid, "gid")});
    }
  }
  console::print_columns(rows);
  for (const Json& port : ports) {
    if (port.contains("error")) {
      console::print(cell(port, "device") + ": " + cell(port, "error"));
    }
  }
  if (gids.size() > 1) {
    console::print("");
    console::print_columns(gids);
  }
}

void print_inventory(const Json& inventory) {
  print_ports(inventory.at("ports"));
  Rows providers{{"libfabric provider", "endpoint", "operations", "devices"}};
  for (const Json& provider : inventory.at("providers")) {
    providers.push_back(
        {cell(provider, "provider"), cell(provider, "endpoint"), cell(provider, "ops"), cell(provider, "devices")});
  }
  if (providers.size() > 1) {
    console::print("");
    console::print_columns(providers);
  }
  Rows built{{"backend", "status"}};
  for (const Json& backend : inventory.at("backends")) {
    built.push_back({cell(backend, "name"), backend.at("error").is_null() ? "built in" : cell(backend, "error")});
  }
  console::print("");
  console::print_columns(built);
}

}  // namespace

Runner declare_devices(CLI::App& command) {
  const auto json_path = std::make_shared<std::string>();
  add_optional_json(command, *json_path);
  return [json_path](const std::vector<std::string>& /*words*/) {
    Store store(*json_path, false);
    const Json inventory = take_inventory();
    store.save([&](const Emit& emit) { emit(lay_out(inventory) + "\n"); });
    if (!store.takes_standard_output()) {
      print_inventory(inventory);
    }
    return Exit::ok;
  };
}

}  // namespace fabperf
