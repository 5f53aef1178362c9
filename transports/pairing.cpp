#include "transports/pairing.h"

#include <fmt/format.h>

#include <tuple>

#include "common/json.h"
#include "common/text.h"

namespace fabperf {
namespace {

bool compatible(const Candidate& left, const Candidate& right) {
  return left.roce_version == right.roce_version && left.address.is_v4() == right.address.is_v4() &&
         left.address.is_link_local() == right.address.is_link_local();
}

auto preference(const Candidate& left, const Candidate& right) {
  return std::tuple(!left.address.is_link_local(), left.roce_version, left.is_control && right.is_control,
                    left.address.is_v4(), left.address.common_prefix_bits(right.address));
}

std::string list_candidates(const std::vector<Candidate>& candidates) {
  std::vector<std::string> parts;
  parts.reserve(candidates.size());
  for (const Candidate& entry : candidates) {
    parts.push_back(entry.roce_version == 0
                        ? entry.address.text()
                        : fmt::format("{} (GID {}, RoCE v{})", entry.address.text(), entry.index, entry.roce_version));
  }
  return parts.empty() ? "none" : join(parts);
}

}  // namespace

void to_json(Json& json, const Candidate& candidate) {
  json = {{"address", candidate.address.v6_text()},
          {"index", candidate.index},
          {"roce_version", candidate.roce_version},
          {"is_control", candidate.is_control}};
}

void from_json(const Json& json, Candidate& candidate) {
  const auto address = Address::parse(json.at("address").get<std::string>());
  if (!address) {
    throw protocol_error("an address is malformed");
  }
  candidate = {*address, json.at("index").get<unsigned>(), json.at("roce_version").get<unsigned>(),
               json.at("is_control").get<bool>()};
}

Pairing pair_addresses(const std::vector<Candidate>& own, const std::vector<Candidate>& peer, Side side) {
  const auto& clients = side == Side::client ? own : peer;
  const auto& servers = side == Side::client ? peer : own;
  const Candidate* best_client = nullptr;
  const Candidate* best_server = nullptr;
  for (const Candidate& client : clients) {
    for (const Candidate& server : servers) {
      if (compatible(client, server) &&
          (best_client == nullptr || preference(client, server) > preference(*best_client, *best_server))) {
        best_client = &client;
        best_server = &server;
      }
    }
  }
  if (best_client == nullptr) {
    throw machine_error(
        "no_common_address",
        fmt::format("the two ends have no address of the same kind: the client has {}; the server has {}",
                    list_candidates(clients), list_candidates(servers)),
        "give both NICs an address in one family, or change --device or --gid-index");
  }
  return side == Side::client ? Pairing{*best_client, *best_server} : Pairing{*best_server, *best_client};
}

}  // namespace fabperf
