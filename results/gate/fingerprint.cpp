#include "results/gate/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"
#include "common/text.h"

namespace fabperf {
namespace {

struct Facet {
  const char* name;
  const char* key;
  const char* second_key = "";
  bool blocks = true;
};

// The last three are only listed: comparing two like hosts, or two ports of one, is a fair question.
constexpr std::array facets{Facet{"nic", "fabric", "pci_id"},
                            Facet{"firmware", "firmware"},
                            Facet{"driver", "driver", "driver_version"},
                            Facet{"mtu", "mtu"},
                            Facet{"link-rate", "link_rate_gbps"},
                            Facet{"pcie", "pcie"},
                            Facet{"cpu", "cpu", "architecture"},
                            Facet{"governor", "governor"},
                            Facet{"kernel", "kernel"},
                            Facet{"libraries", "libraries"},
                            Facet{"hostname", "hostname", "", false},
                            Facet{"device", "device", "", false},
                            Facet{"fabperf", "fabperf", "", false}};

/// How long a case ran, where, and what follows from the others.
constexpr std::array harmless_settings{"duration_s", "iters",          "warmup_s",    "cooldown_s", "device",
                                       "port",       "gid_index",      "fabric_name", "fallback",   "arrival",
                                       "inlined",    "provider_stack", "gpu"};

/// Those whose key in a result is not their flag's name.
std::string flag_of_setting(const std::string& key) {
  if (key == "inline_bytes") {
    return "inline";
  }
  return key == "verified" ? "verify" : plain_word(key);
}

std::string facet_text(const Json& machine, const char* key) {
  const Json& value = member(machine, key);
  if (std::string_view(key) == "pcie" && value.is_object()) {
    return fmt::format("x{} at {} GT/s", text_at(value, "width"), text_at(value, "speed_gt_per_s"));
  }
  if (!value.is_object()) {
    return as_text(value);
  }
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back(item.key() + " " + as_text(item.value()));
  }
  std::ranges::sort(parts);
  return join(parts);
}

Difference difference_of(std::string name, const char* where, const std::string& before, const std::string& after,
                         bool expected, bool blocks) {
  return {std::move(name),    where, before.empty() ? "none" : before, after.empty() ? "none" : after, expected,
          blocks && !expected};
}

}  // namespace

void Expectations::add(std::string_view names) {
  std::vector<std::string> known{"all", "settings"};
  std::ranges::transform(facets, std::back_inserter(known), &Facet::name);
  const std::string listed = join(known);
  known.insert(
      known.end(),
      {"transport",     "provider",    "endpoint",         "depth",    "batch",  "signal-every", "inline",
       "receive-depth", "read-depth",  "post-api",         "sl",       "tclass", "flow-label",   "pkey-index",
       "qp-timeout",    "retries",     "relaxed-ordering", "loopback", "pinned", "memory",       "remote-memory",
       "qp-type",       "registration"});
  for (const std::string_view typed : split(names, ',')) {
    const std::string name = plain_word(typed) == "library" ? "libraries" : plain_word(typed);
    if (std::ranges::count(known, name) == 0) {
      const auto nearest = nearest_word(name, known);
      throw usage_error(
          fmt::format("'{}' is nothing that a comparison checks", typed),
          nearest ? fmt::format("did you mean {}?", *nearest) : "give a setting's flag, or any of " + listed);
    }
    names_.insert(name);
  }
}

std::vector<Difference> machine_differences(const char* where, const Json& before, const Json& after,
                                            const Expectations& expected) {
  std::vector<Difference> found;
  for (const Facet& facet : facets) {
    // A release that did not record the second key is compared by the first alone.
    const bool has_second = before.contains(facet.second_key) && after.contains(facet.second_key);
    const auto text = [&](const Json& machine) {
      return std::string(
          trim(facet_text(machine, facet.key) + " " + (has_second ? facet_text(machine, facet.second_key) : "")));
    };
    if (text(before) != text(after)) {
      found.push_back(
          difference_of(facet.name, where, text(before), text(after), expected.covers(facet.name), facet.blocks));
    }
  }
  return found;
}

std::vector<Difference> setting_differences(const Json& before, const Json& after, const Expectations& expected) {
  std::vector<Difference> found;
  for (const auto& item : before.items()) {
    const std::string& key = item.key();
    if (after.contains(key) && after.at(key) != item.value() && std::ranges::count(harmless_settings, key) == 0) {
      const std::string name = flag_of_setting(key);
      found.push_back(difference_of(name, "settings", as_text(item.value()), as_text(after.at(key)),
                                    expected.covers(name) || expected.covers("settings"), true));
    }
  }
  return found;
}

}  // namespace fabperf
