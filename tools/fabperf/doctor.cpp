#include <fmt/format.h>

#include "bench/doctor/examination.h"
#include "bench/doctor/probe.h"
#include "bench/doctor/trials.h"
#include "common/host.h"
#include "common/signals.h"
#include "results/io/layout.h"
#include "results/io/store.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/shared_flags.h"
#include "tools/terminal/console.h"

namespace fabperf {
namespace {

struct DoctorFlags {
  HostFlags host;
  PlanFlags plan;
  std::string json_path;
  bool limits = false;
  CapacityBounds bounds;
};

class Doctor {
 public:
  explicit Doctor(const DoctorFlags& flags)
      : flags_(flags), destination_(flags.host.destination()), store_(flags.json_path, false) {
    flags.plan.apply_to(base_);
    destination_.needs_several = true;
    if (flags.limits && destination_.server) {
      throw usage_error("--limits examines only this machine", "leave HOST out, and run it on each host");
    }
  }

  Exit run() {
    signals::catch_stop_requests();
    Json inventory;
    attempt("client", [&] {
      inventory = take_inventory();
      return examine(inventory);
    });
    const bool reached =
        !destination_.server || attempt("server", [&] { return examine_server(destination_, base_.timeout); });
    if (reached && !inventory.is_null()) {
      attempt("path", [&] { return try_backends(inventory, base_, destination_); });
    }
    if (flags_.limits && !inventory.is_null()) {
      attempt("limits", [&] { return find_limits(inventory); });
    }
    report_["status"] = faults_ == 0 ? "ok" : "failed";
    print("");
    print(faults_ == 0 ? "Nothing that was checked would stop a run."
                       : fmt::format("{} fault{} would stop a run.", faults_, faults_ == 1 ? "" : "s"));
    store_.save([&](const Emit& emit) { emit(lay_out(report_) + "\n"); });
    if (!reached) {
      return Exit::peer;
    }
    return faults_ == 0 ? Exit::ok : Exit::machine;
  }

 private:
  void print(const std::string& line) const {
    if (!store_.takes_standard_output()) {
      console::print(line);
    }
  }

  /// Shows one part's findings. Returns false if it could not be examined, which is a finding too.
  template <class Examine>
  bool attempt(const std::string& part, Examine examine_part) {
    Findings findings;
    bool examined = true;
    try {
      findings = examine_part();
    } catch (...) {
      const Problem problem = current_problem();
      findings = {{Finding::Level::fault, problem.code, problem.message, problem.hint}};
      examined = false;
    }
    if (signals::stop_requested()) {
      throw signals::interruption();
    }
    const std::map<std::string, std::string> titles{{"client", "this machine"},
                                                    {"server", "the server"},
                                                    {"path", destination_.server ? "the path" : "loopback"},
                                                    {"limits", "limits"}};
    if (!findings.empty()) {
      print(titles.at(part) + ":");
    }
    for (const Finding& finding : findings) {
      Json entry = {{"part", part}};
      entry.update(Json(finding));
      print(fmt::format("  {:9}{}", entry.at("level").get<std::string>(), finding.message));
      if (!finding.fix.empty()) {
        print(fmt::format("  {:9}{}{}", "", finding.level == Finding::Level::note ? "" : "fix: ", finding.fix));
      }
      faults_ += finding.level == Finding::Level::fault ? 1 : 0;
      report_["findings"].push_back(std::move(entry));
    }
    return examined;
  }

  Findings find_limits(const Json& inventory) {
    Findings findings;
    std::string last_device;
    for (const Json& port : inventory.at("ports")) {
      const auto device = port.at("device").get<std::string>();
      if (std::exchange(last_device, device) == device || !port.value("listed", true) ||
          port.at("fabric") == name_of(Fabric::efa) ||
          (!base_.client.device.empty() && device != base_.client.device)) {
        continue;
      }
      const Json capacity = measure_capacity(device, flags_.bounds);
      report_["limits"].push_back(capacity);
      for (const auto& [key, noun] : {std::pair{"contexts", "contexts"},
                                      {"queue_pairs", "queue pairs"},
                                      {"memory_bytes", "of registered memory"}}) {
        if (capacity.contains(key)) {
          findings.push_back(describe_limit(device, capacity.at(key), key, noun));
        }
      }
    }
    if (findings.empty()) {
      findings.push_back(
          {Finding::Level::note, "no_hardware", "there is no device with queue pairs whose limits could be found", ""});
    }
    return findings;
  }

  static Finding describe_limit(const std::string& device, const Json& outcome, const std::string& key,
                                const char* noun) {
    const auto got = outcome.at("got").get<std::uint64_t>();
    const std::string amount = key == "memory_bytes" ? format_bytes(got) : std::to_string(got);
    const bool reached_bound = outcome.at("stopped_by") == "bound";
    const auto shortfall = got == 0 ? Finding::Level::fault : Finding::Level::warning;
    return {reached_bound ? Finding::Level::ok : shortfall, key,
            fmt::format("{} gave {} {}, stopped by {}", device, amount, noun, outcome.at("limit").get<std::string>()),
            reached_bound ? "" : outcome.at("fix").get<std::string>()};
  }

  const DoctorFlags& flags_;
  Destination destination_;
  Store store_;
  Plan base_{Test::bandwidth};
  Json report_ = {{"schema", "fabperf.doctor/1"},
                  {"status", nullptr},
                  {"host", describe_host()},
                  {"findings", Json::array()},
                  {"limits", Json::array()}};
  unsigned faults_ = 0;
};

}  // namespace

Runner declare_doctor(CLI::App& command) {
  const auto flags = std::make_shared<DoctorFlags>();
  flags->plan.declare(command, {"device", "remote-device", "timeout"});
  flags->host.declare(command);
  add_optional_json(command, flags->json_path);
  CLI::Option* limits = command.add_flag(
      "--limits", flags->limits, "Also find how many contexts, queue pairs and how much registered memory can be had");
  CapacityBounds& bounds = flags->bounds;
  add_count(command, "--max-contexts", "The most that --limits opens", bounds.contexts, 1, 1U << 20U)->needs(limits);
  add_count(command, "--max-qps", "The most that --limits creates", bounds.queue_pairs, 1, 1U << 24U)->needs(limits);
  add_bytes(command, "--max-memory", "The most that --limits registers, within a quarter of what is free",
            bounds.memory_bytes, 65536, std::uint64_t{1} << 50U)
      ->needs(limits);
  return [flags](const std::vector<std::string>& /*words*/) { return Doctor(*flags).run(); };
}

}  // namespace fabperf
