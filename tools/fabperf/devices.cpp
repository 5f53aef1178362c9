#include <fmt/format.h>

#include <algorithm>

#include "bench/backends.h"
#include "common/host.h"
#include "common/json.h"
#include "common/text.h"
#include "results/layout.h"
#include "results/store.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/console.h"

namespace fabperf {
namespace {

using Rows = std::vector<std::vector<std::string>>;

Json take_inventory() {
  Json inventory = {{"schema", "fabperf.devices/1"},
                    {"host", describe_host()},
                    {"backends", Json::array()},
                    {"ports", Json::array()},
                    {"providers", Json::array()}};
  for (const Backend& backend : backends()) {
    Json entry = {{"name", backend.name}, {"built", backend.built()}, {"error", nullptr}};
    try {
      Json found = backend.built() ? backend.inventory() : Json::object();
      for (const auto& item : found.items()) {
        (item.value().is_array() ? inventory : entry)[item.key()] = item.value();
      }
    } catch (const Error& error) {
      entry["error"] = error.what();
    }
    if (!backend.built()) {
      entry["error"] = fmt::format("not in this build; install {} and build again", backend.needs);
    }
    inventory["backends"].push_back(std::move(entry));
  }
  // Hardware that the kernel has must not go unmentioned just because it cannot be used.
  Json& ports = inventory["ports"];
  for (const Port& port : kernel_ports()) {
    if (std::none_of(ports.begin(), ports.end(), [&](const Json& listed) {
          return listed.at("device") == port.device && listed.at("port") == port.number;
        })) {
      ports.push_back(describe(port));
      ports.back()["error"] =
          "libibverbs cannot use it: load ib_uverbs, install ibverbs-providers and check /dev/infiniband";
    }
  }
  return inventory;
}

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

Exit devices_command(const std::string& json_path) {
  Store store(json_path, false);
  const Json inventory = take_inventory();
  store.save([&](const Emit& emit) { emit(lay_out(inventory) + "\n"); });
  if (!store.takes_standard_output()) {
    print_inventory(inventory);
  }
  return Exit::ok;
}

}  // namespace fabperf
