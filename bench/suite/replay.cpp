#include "bench/suite/replay.h"

#include <unordered_map>

#include "bench/plan/settings.h"

namespace fabperf {

void replay_settings(std::vector<SuiteCase>& cases, std::span<const Result> baseline, const Expectations& expected) {
  std::unordered_map<std::string_view, const Settings*> settings;
  for (const Result& file : baseline) {
    for (const Case& entry : file.cases) {
      if (entry.ok()) {
        settings[entry.name] = entry.settings.get();
      }
    }
  }
  for (SuiteCase& entry : cases) {
    const Settings* before = settings[entry.name];
    if (before == nullptr || expected.covers("settings")) {
      continue;
    }
    OptionValues chosen = replayed_options(before->json, plan_from(entry.options));
    std::erase_if(chosen, [&](const auto& setting) {
      return expected.covers(setting.first) || entry.options.contains(setting.first);
    });
    chosen.insert(entry.options.begin(), entry.options.end());
    try {
      static_cast<void>(plan_from(chosen));
      entry.options = std::move(chosen);
    } catch (const Error&) {
      // They do not fit this plan. The comparison will list them as differences.
    }
  }
}

}  // namespace fabperf
