#include "bench/mesh/addresses.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/address.h"
#include "common/files.h"
#include "common/host.h"
#include "common/json.h"
#include "common/text.h"

namespace fabperf::mesh {
namespace {

std::string subnet_of(const InterfaceAddress& entry) {
  Address subnet = entry.address;
  std::ranges::transform(subnet.bytes, entry.mask.bytes, subnet.bytes.begin(), std::bit_and<std::uint8_t>());
  return subnet.text();
}

std::string default_route_interface() {
  const std::string table = read_file("/proc/net/route").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    if (const auto fields = split(line, '\t'); fields.size() > 1 && fields[1] == "00000000") {
      return std::string(fields[0]);
    }
  }
  return "";
}

}  // namespace

Json describe_addresses() {
  std::error_code same_as_the_host;
  Json description = {
      {"network", boot_id() + std::filesystem::read_symlink("/proc/self/ns/net", same_as_the_host).string()},
      {"addresses", Json::array()}};
  const std::string way_out = default_route_interface();
  for (const InterfaceAddress& entry : interface_addresses()) {
    if (!entry.address.is_link_local()) {
      description["addresses"].push_back({{"interface", entry.interface},
                                          {"address", entry.address.text()},
                                          {"subnet", subnet_of(entry)},
                                          {"ipv4", entry.address.is_v4()},
                                          {"default", entry.interface == way_out}});
    }
  }
  return description;
}

std::vector<std::string> choose_addresses(const std::vector<Json>& introductions, const std::string& interface) {
  std::map<std::string, std::set<std::string>> holders;
  std::map<std::string, std::set<std::string>> members;
  std::set<std::string> networks;
  for (const Json& introduction : introductions) {
    const std::string& network = *networks.insert(text_at(introduction, "network")).first;
    for (const Json& entry : introduction.at("addresses")) {
      holders[text_at(entry, "address")].insert(network);
      members[text_at(entry, "subnet")].insert(network);
    }
  }
  if (networks.size() == 1 && interface.empty()) {
    return {introductions.size(), "127.0.0.1"};
  }
  std::vector<std::string> chosen;
  for (const Json& introduction : introductions) {
    std::vector<std::tuple<std::size_t, bool, bool, std::string, std::string>> candidates;
    std::vector<std::string> offered;
    for (const Json& entry : introduction.at("addresses")) {
      const std::string address = text_at(entry, "address");
      const std::string subnet = text_at(entry, "subnet");
      offered.push_back(text_at(entry, "interface") + " at " + address);
      if (holders[address].size() == 1 && (interface.empty() || entry.at("interface") == interface)) {
        candidates.emplace_back(members[subnet].size(), entry.at("ipv4").get<bool>(), entry.at("default").get<bool>(),
                                subnet, address);
      }
    }
    if (candidates.empty()) {
      throw machine_error("no_address",
                          fmt::format("{} has no address of its own{}", text_at(introduction.at("machine"), "hostname"),
                                      interface.empty() ? "" : " on " + interface),
                          "give an --interface that every host has; this one has " + join(offered));
    }
    chosen.push_back(std::get<4>(std::ranges::max(candidates)));
  }
  return chosen;
}

}  // namespace fabperf::mesh
