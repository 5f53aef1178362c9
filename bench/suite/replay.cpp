#include "bench/suite/replay.h"

#include <unordered_map>

namespace fabperf {
namespace {

Typed automatic_settings(const Json& settings, const Plan& plan) {
  Typed chosen;
  const auto take = [&](const char* flag, const char* key, bool applies) {
    if (const std::string text = text_at(settings, key); applies && !text.empty()) {
      chosen[flag] = text;
    }
  };
  // Queue pairs are where the choices matter. Naming libfabric's shm or tcp would let a fallback pass for a choice.
  const bool on_queue_pairs = !settings.contains("provider") && plan.provider.empty() && plan.transport != "libfabric";
  take("transport", "transport", on_queue_pairs);
  take("post-api", "post_api", on_queue_pairs);
  take("depth", "depth", plan.streams());
  take("batch", "batch", plan.streams());
  take("signal-every", "signal_every", number_at(settings, "signal_every") != 0);
  take("inline", "inline_bytes", !fetches(plan.op));
  take("receive-depth", "receive_depth", notifies(plan.op) && !plan.verify);
  return chosen;
}

}  // namespace

void replay_settings(std::vector<SuiteCase>& cases, std::span<const Stored> baseline, const Expectations& expected) {
  std::unordered_map<std::string_view, const Json*> settings;
  for (const Stored& file : baseline) {
    for (const StoredCase& entry : file.cases) {
      if (entry.ok()) {
        settings[entry.name] = entry.settings.get();
      }
    }
  }
  for (SuiteCase& entry : cases) {
    const Json* before = settings[entry.name];
    if (before == nullptr || expected.covers("settings")) {
      continue;
    }
    Typed typed = automatic_settings(*before, plan_from(entry.typed));
    std::erase_if(typed, [&](const auto& setting) {
      return expected.covers(setting.first) || entry.typed.contains(setting.first);
    });
    typed.insert(entry.typed.begin(), entry.typed.end());
    try {
      static_cast<void>(plan_from(typed));
      entry.typed = std::move(typed);
    } catch (const Error&) {
      // They do not fit this plan. The comparison will list them as differences.
    }
  }
}

}  // namespace fabperf
