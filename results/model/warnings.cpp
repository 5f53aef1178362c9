#include "results/model/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/json.h"
#include "common/text.h"

namespace fabperf {
namespace {

/// Headers take up to 8% of a link at the usual MTUs, so a healthy run is well above this.
constexpr double low_link_share = 0.8;
/// Smaller messages are limited by the message rate, and are not expected to fill a link.
constexpr std::uint64_t link_filling_size = 65536;
/// A loop that is waiting for the NIC finds most polls empty.
constexpr double busy_empty_share = 0.05;
/// What is left of a PCIe link after its packet headers.
constexpr double pcie_payload_share = 0.9;
/// Below this, ramping up and one round trip are a visible part of the time.
constexpr double shortest_run_s = 0.1;
constexpr double unsteady_spread = 0.25;
constexpr double preempted_share = 0.01;
constexpr double long_pause_s = 1e-3;

/// Parts of the names that drivers give to counters of loss, retransmission and faults. A bare "err" would also
/// match "ack_deferred".
constexpr std::array trouble_words{"_err", "error",   "errs", "retrans", "out_of_seq",    "duplicate", "discard",
                                   "drop", "timeout", "nak",  "rnr",     "out_of_buffer", "downed"};

class Examination {
 public:
  Examination(const CaseIdentity& identity, const std::array<const Json*, 2>& machines, const Json& settings,
              const Json& repetition)
      : identity_(identity), machines_(machines), settings_(settings), repetition_(repetition) {}

  std::vector<Problem> run() {
    for (end_ = 0; end_ < machines_.size(); ++end_) {
      check_device();
      check_placement();
      check_preemption();
      check_counters();
    }
    end_ = 0;
    check_loss();
    check_load();
    const bool is_paced = number_at(settings_, "rate_messages_per_s") != 0;
    if (repetition_.value("complete", true) && is_paced) {
      check_pace();
    } else if (repetition_.value("complete", true) && !settings_.value("verified", false) &&
               identity_.latency != LatencyKind::call) {
      check_steadiness();
      check_rates();
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] const Json& machine() const { return *machines_.at(end_); }
  [[nodiscard]] const char* end_name() const { return end_names.at(end_); }
  [[nodiscard]] Json own(const char* section) const {
    return repetition_.value(section, Json::object()).value(end_name(), Json());
  }

  void add(const char* code, std::string message, std::string hint) {
    found_.push_back({Exit::ok, code, std::move(message), std::move(hint), end_name()});
  }

  void check_device() {
    const std::string device = machine().value("device", "");
    if (machine().value("software", false)) {
      add("software_device", device + " is RDMA in software, so the figures describe CPUs and not a NIC",
          "use it to check that things work, never how fast");
    }
    if (const auto narrow = pcie_shortfall(machine())) {
      add("pcie_limit", narrow->message, narrow->hint);
    }
  }

  void check_placement() {
    const Json nic = machine().value("numa_node", Json());
    const auto is_far = [&](const Json& node) { return nic.is_number() && node.is_number() && node != nic; };
    const Json thread_nodes = machine().value("cpu_numa_nodes", Json::array());
    const bool far_threads = std::any_of(thread_nodes.begin(), thread_nodes.end(), is_far);
    const bool far_memory = is_far(machine().value("memory_numa_node", Json()));
    if (far_threads || far_memory) {
      const char* what = far_threads ? "polling threads" : "buffers";
      add("far_numa_node",
          fmt::format("the NIC is on NUMA node {}, but {}{} are on another", to_text(nic), what,
                      far_threads && far_memory ? " and buffers" : ""),
          "allow that node in --cpus, numactl or the job's cpuset, or choose a nearer --device");
    }
    if (const Json governor = machine().value("governor", Json());
        governor.is_string() && governor != "performance" && !thread_nodes.empty()) {
      add("cpu_governor",
          fmt::format("the CPU governor is {}, so the clock speed may change during a run",
                      governor.get<std::string>()),
          "cpupower frequency-set -g performance");
    }
  }

  void check_preemption() {
    const Json usage = own("cpu");
    const double lost_s = number_at(usage, "off_cpu_s");
    // One pause hardly moves a rate, but it can be a latency run's worst sample.
    const double worst_s = number_at(repetition_.value("latency_ns", Json()), "max") / 1e9;
    const bool explains_worst = worst_s >= long_pause_s && lost_s >= worst_s;
    if (number_at(usage, "preemptions") > 0 &&
        (lost_s > preempted_share * number_at(repetition_, "elapsed_s") || explains_worst)) {
      add("preempted",
          fmt::format("during {}, polling threads were preempted {:g} times, and one lost {:.3g} ms", identity_.name,
                      number_at(usage, "preemptions"), lost_s * 1e3),
          "other work shares those cores: choose quiet or isolated ones with --cpus and --remote-cpus");
    }
  }

  void check_counters() {
    if (const std::vector<std::string> risen = risen_error_counters(own("counters")); !risen.empty()) {
      add("error_counters",
          fmt::format("during {}, the port counted errors or retransmissions: {}", identity_.name, join(risen)),
          "check the cable, and on RoCE the switch's flow control; other traffic on the port counts here too");
    }
  }

  void check_loss() {
    if (const Json& loss = member(repetition_, "loss"); number_at(loss, "lost") != 0) {
      add("loss",
          fmt::format("{} lost {} of {} messages ({:.3g}%)", identity_.name, text_at(loss, "lost"),
                      text_at(loss, "sent"), number_at(loss, "percent")),
          "they do not count in the figures. If the receiver fell behind, raise --receive-depth or set a --rate");
    }
  }

  void check_pace() {
    const double asked = number_at(settings_, "rate_messages_per_s");
    for (const Json& flow : repetition_.value("directions", Json::array({repetition_}))) {
      const double sent = number_at(flow, "messages") + number_at(member(flow, "loss"), "lost");
      // Random arrivals miss their mean by chance, too.
      const double slack = 0.01 + (member(settings_, "arrivals") == "poisson" ? 4 / std::sqrt(sent + 1) : 0);
      if (const double share = sent / number_at(flow, "elapsed_s") / asked; share < 1 - slack) {
        add("rate_not_held", fmt::format("{} reached only {:.1f}% of the rate asked for", identity_.name, 100 * share),
            "the path or the thread cannot carry it, and an open loop's latency then grows with the run: lower --rate, "
            "or raise --threads or --depth");
      }
    }
  }

  void check_load() {
    const Json& load = member(repetition_, "load");
    const double asked = number_at(load, "asked_messages_per_s");
    // Beside a short run, the load may have had time for only a few messages, and one is always under way.
    if (const double rate = number_at(load, "messages_per_s"); rate + 1 / number_at(load, "elapsed_s") < 0.99 * asked) {
      add("rate_not_held",
          fmt::format("the load of {} reached only {:.1f}% of the rate asked for", identity_.name, 100 * rate / asked),
          "the path or the load's thread cannot carry it: lower --load, or raise --load-size or --load-qps");
    }
  }

  void check_steadiness() {
    const double elapsed_s = number_at(repetition_, "elapsed_s");
    if (elapsed_s < shortest_run_s) {
      add("too_short", fmt::format("{} lasted only {:.3g} ms", identity_.name, elapsed_s * 1e3),
          "raise --iters, or use --duration 1s");
      return;
    }
    // In at most ten stretches, so that the verdict does not depend on --interval.
    const Json& intervals = repetition_.at("intervals");
    if (intervals.empty()) {
      return;
    }
    const std::size_t group = (intervals.size() + 9) / 10;
    std::vector<double> rates;
    for (std::size_t first = 0; first + group <= intervals.size(); first += group) {
      double messages = 0;
      double seconds = 0;
      for (std::size_t index = first; index < first + group; ++index) {
        messages += number_at(intervals.at(index), "messages");
        seconds += number_at(intervals.at(index), "elapsed_s");
      }
      rates.push_back(messages / seconds);
    }
    // With few completions in a stretch, their graininess alone would look like unsteadiness.
    const double completions = number_at(repetition_, "messages") / std::max(number_at(settings_, "signal_every"), 1.0);
    const auto [slowest, fastest] = std::ranges::minmax(rates);
    if (completions >= 1000 && fastest - slowest > unsteady_spread * number_at(repetition_, "messages") / elapsed_s) {
      add("unsteady",
          fmt::format("{} was unsteady: its slowest stretch ran at {:.0f}% of its fastest", identity_.name,
                      100 * slowest / fastest),
          "look at it with --interval; raise --warmup if only the start is slow, or look for other load");
    }
  }

  void check_rates() {
    const auto is_nic = [](const Json* machine) {
      return machine->contains("fabric") && !machine->value("software", false);
    };
    const bool own_hardware = settings_.value("provider", "") == "cxi";
    const double link_gbps = link_rate_gbps(machines_);
    if (identity_.latency != LatencyKind::none || link_gbps == 0 ||
        !(own_hardware || std::ranges::all_of(machines_, is_nic))) {
      return;
    }
    for (const Json& flow : repetition_.value("directions", Json::array({repetition_}))) {
      end_ = flow.value("initiator", settings_.value("reverse", false) ? "server" : "client") == "client" ? 0 : 1;
      const double share = number_at(flow, "bandwidth_gbps") / link_gbps;
      if (share >= low_link_share) {
        continue;
      }
      if (number_at(flow, "empty_polls") < busy_empty_share * number_at(flow, "polls")) {
        add("cpu_bound",
            fmt::format("in {} the polling core is the limit: it hardly ever had to wait for the NIC", identity_.name),
            "raise --threads, or --batch and --signal-every if you have lowered them");
      } else if (identity_.size_bytes >= link_filling_size) {
        add("low_link_share",
            fmt::format("{} reached only {:.0f}% of the {:g} Gb/s link", identity_.name, share * 100, link_gbps),
            "try more --qps, or more --depth on a long path; check the MTU, any other warnings, and the switch for "
            "congestion");
      }
    }
  }

  const CaseIdentity& identity_;
  const std::array<const Json*, 2>& machines_;
  const Json& settings_;
  const Json& repetition_;
  std::size_t end_ = 0;
  std::vector<Problem> found_;
};

}  // namespace

std::vector<Problem> measurement_warnings(const CaseIdentity& identity, const std::array<const Json*, 2>& machines,
                                          const Json& settings, const Json& repetition) {
  return Examination(identity, machines, settings, repetition).run();
}

std::optional<Problem> pcie_shortfall(const Json& machine) {
  const Json pcie = machine.value("pcie", Json());
  const double speed = number_at(pcie, "speed_gt_per_s");
  const double encoding = speed <= 5 ? 0.8 : 128.0 / 130;
  const double carries = speed * number_at(pcie, "width") * encoding * pcie_payload_share;
  const double needed = number_at(machine, "link_rate_gbps");
  if (carries == 0 || carries >= needed) {
    return std::nullopt;
  }
  return warning("pcie_limit",
                 fmt::format("{}'s PCIe link is x{:g} at {:g} GT/s, which carries about {:.0f} of its port's {:g} Gb/s",
                             machine.value("device", ""), number_at(pcie, "width"), speed, carries, needed),
                 fmt::format("the card can do x{:g} at {:g} GT/s: check the slot, the riser and the BIOS",
                             number_at(pcie, "max_width"), number_at(pcie, "max_speed_gt_per_s")));
}

std::vector<std::string> risen_error_counters(const Json& counters) {
  std::vector<std::string> risen;
  for (const auto& counter : counters.items()) {
    const std::string name = lower(counter.key());
    if (counter.value() > 0 &&
        std::ranges::any_of(trouble_words, [&](const char* word) { return name.find(word) != std::string::npos; })) {
      risen.push_back(fmt::format("{} +{}", counter.key(), to_text(counter.value())));
    }
  }
  return risen;
}

}  // namespace fabperf
