#include "bench/mesh/roster.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/mesh/addresses.h"
#include "bench/worker/route.h"
#include "common/host.h"
#include "common/text.h"
#include "transports/host/description.h"
#include "transports/quirks.h"

namespace fabperf::mesh {
namespace {

/// A name goes into case names, where a slash would start another part, and into lists, one to a line.
std::string as_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter == '/' || letter <= ' ' || letter > '~'; }, '_');
  return text.empty() ? "_" : text;
}

/// A device's first port goes by the device's name alone.
std::string rail_of(const Json& nic) {
  return as_name(text_at(nic, "device")) + (nic.at("port") == 1 ? "" : ":" + text_at(nic, "port"));
}

bool names_verbs_devices(const Plan& plan) {
  return plan.provider.empty() || provider_has(plan.provider, Quirk::runs_over_verbs);
}

/// The ports that at least half of the ranks have active. With one host there is no telling an unused port from a
/// failed one, so every device counts.
std::vector<std::string> usual_rails(const std::vector<Json>& introductions, std::vector<Problem>& warnings) {
  std::map<std::string, std::size_t> active;
  std::set<std::string> hosts;
  for (const Json& introduction : introductions) {
    hosts.insert(text_at(introduction.at("machine"), "hostname"));
    for (const Json& nic : introduction.at("nics")) {
      active[rail_of(nic)] += nic.at("state") == "active" ? 1U : 0U;
    }
  }
  std::vector<std::string> rails;
  std::vector<std::string> left_out;
  for (const auto& [rail, count] : active) {
    const bool is_usual =
        2 * count >= introductions.size() || (hosts.size() == 1 && rail.find(':') == std::string::npos);
    (is_usual ? rails : left_out).push_back(rail);
  }
  if (!left_out.empty()) {
    warnings.push_back(warning("left_out", join(left_out) + " is down or absent on most hosts, and is not tested",
                               "to test it, name it in --devices"));
  }
  return rails;
}

std::optional<Problem> fault_of(const Json& nics, const End& end) {
  std::vector<std::string> present;
  std::vector<std::string> states;
  for (const Json& nic : nics) {
    const std::string device = text_at(nic, "device");
    present.push_back(fmt::format("{}:{}", device, text_at(nic, "port")));
    if (end.device.empty() || end.device == device || end.device == present.back()) {
      states.push_back(fmt::format("{} is {}", present.back(), text_at(nic, "state")));
      if (nic.at("state") == "active") {
        return std::nullopt;
      }
    }
  }
  if (!states.empty()) {
    return machine_error("port_down", fmt::format("on {}, {}", end.host, join(states)),
                         "`fabperf doctor` there says why; --devices leaves out a port that is not in use")
        .problem();
  }
  return machine_error("no_device",
                       fmt::format("{} has no RDMA device{}", end.host, end.device.empty() ? "" : " " + end.device),
                       present.empty() ? "`fabperf doctor` there says why" : "it has " + join(present))
      .problem();
}

}  // namespace

Json introduce_rank() {
  const Hardware hardware = survey_hardware(backends());
  Json introduction = {{"machine", describe_host()},
                       {"nics", describe_nics(hardware.present.empty() ? hardware.usable : hardware.present)},
                       {"slingshot", hardware.slingshot}};
  introduction.update(describe_addresses());
  return introduction;
}

Roster::Roster(const Job& job, const std::vector<Json>& introductions) : ends_of(introductions.size()) {
  const auto any_rank = [&](auto test) { return std::ranges::any_of(introductions, test); };
  // Where some hosts have RDMA hardware, one that has none has lost it, and must not fall back to sockets.
  const bool checks_devices = names_verbs_devices(job.plan) &&
                              !any_rank([](const Json& one) { return one.at("slingshot") == true; }) &&
                              any_rank([](const Json& one) { return !one.at("nics").empty(); });
  std::vector<std::string> rails =
      job.all_devices && checks_devices ? usual_rails(introductions, warnings) : job.devices;
  rails.resize(std::max<std::size_t>(rails.size(), 1));

  std::map<std::string, std::size_t> sharers;
  for (const Json& introduction : introductions) {
    ++sharers[as_name(text_at(introduction.at("machine"), "hostname"))];
  }
  std::map<std::string, std::size_t> seen;
  for (std::uint32_t rank = 0; rank < introductions.size(); ++rank) {
    const Json& introduction = introductions[rank];
    const std::string host = as_name(text_at(introduction.at("machine"), "hostname"));
    const std::size_t place = seen[host]++;
    const bool is_loopback = job.pattern == Pattern::loopback;
    const std::string peer = sharers[host] == 1 || is_loopback ? host : fmt::format("{}@{}", host, place);
    const std::string suffix = peer.substr(host.size());
    for (const std::string& word :
         std::set{lower(peer), lower(host.substr(0, host.find('.')) + suffix), std::to_string(rank)}) {
      ranks_by_word_.emplace(word, rank);
    }
    for (std::size_t rail = 0; rail < rails.size() && (place == 0 || !is_loopback); ++rail) {
      End end{rails[rail].empty() ? peer : peer + ":" + as_name(rails[rail]),
              peer,
              host,
              rails[rail],
              rank,
              introduction.at("machine")};
      faults.push_back(checks_devices ? fault_of(introduction.at("nics"), end) : std::nullopt);
      ends_of[rank].push_back(static_cast<std::uint32_t>(ends.size()));
      ends.push_back(std::move(end));
    }
  }
  if (job.pattern != Pattern::loopback) {
    addresses = choose_addresses(introductions, job.interface);
    if (sharers.size() < introductions.size()) {
      warnings.push_back(warning("shared_host", "several ranks are on one host, where they share its NICs and CPUs",
                                 "start one on each: mpirun --map-by node, or srun --ntasks-per-node 1"));
    }
  }
}

std::vector<std::uint32_t> Roster::find(std::string_view word) const {
  const std::size_t colon = word.find(':');
  const std::string name = lower(word.substr(0, colon));
  const std::string short_name = name.substr(0, name.find('.')) + name.substr(std::min(name.find('@'), name.size()));
  const std::string& key = ranks_by_word_.contains(name) || name.find('.') == std::string::npos ? name : short_name;
  if (ranks_by_word_.count(key) != 1) {
    std::vector<std::string> known(ends.size());
    std::ranges::transform(ends, known.begin(), &End::peer);
    const auto nearest = nearest_word(name, known);
    throw usage_error(fmt::format("'{}' names {} of this job", word.substr(0, colon),
                                  ranks_by_word_.contains(key) ? "several ranks" : "no rank"),
                      nearest ? fmt::format("did you mean {}?", *nearest)
                              : fmt::format("give a name such as {}, or a rank's number", known.back()));
  }
  std::vector<std::uint32_t> found = ends_of[ranks_by_word_.find(key)->second];
  if (colon != std::string::npos) {
    std::erase_if(found, [&](std::uint32_t end) { return lower(ends[end].device) != lower(word.substr(colon + 1)); });
    if (found.empty()) {
      throw usage_error(fmt::format("the device of '{}' is not among those tested", word), "name it in --devices too");
    }
  }
  return found;
}

}  // namespace fabperf::mesh
