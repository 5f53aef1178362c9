#include "results/model/marks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/json.h"
#include "common/text.h"
#include "results/model/figures.h"

namespace fabperf {
namespace {

class Judge {
 public:
  Judge(const Marks& marks, const Evidence& evidence) : marks_(marks), evidence_(evidence) {}

  Json run() {
    const Json& directions = member(evidence_.summary, "directions");
    for (const Json& flow : directions.is_array() ? directions : Json::array({evidence_.summary})) {
      subject_ = flow.contains("initiator") ? fmt::format("from the {}, ", text_at(flow, "initiator")) : "";
      judge_rates(flow);
      judge_latency(member(flow, "latency_ns"));
    }
    for (std::size_t end = 0; end < end_names.size(); ++end) {
      subject_ = fmt::format("at the {}, ", end_names.at(end));
      judge_machine(*evidence_.machines.at(end));
    }
    subject_.clear();
    if (marks_.no_new_errors) {
      const bool quiet = evidence_.risen_errors.empty();
      add("no-new-errors", quiet, quiet ? "no error counter rose" : "error counters rose: " + evidence_.risen_errors);
    }
    return std::move(verdicts_);
  }

 private:
  void add(const char* mark, bool met, const std::string& finding) {
    std::string message = subject_ + finding;
    if (evidence_.summary.is_null()) {
      met = false;
      message = "the case did not run to its end";
    } else if (member(evidence_.settings, "fallback") == true) {
      met = false;
      message = fmt::format(
          "no RDMA device was found, and a fallback to {0} meets no mark (to test {0} itself, give --provider {0})",
          text_at(evidence_.settings, "provider"));
    }
    Json verdict = {{"mark", mark}, {"met", met}, {"message", message}};
    if (std::count(verdicts_.begin(), verdicts_.end(), verdict) == 0) {
      verdicts_.push_back(std::move(verdict));
    }
  }

  void at_least(const char* mark, const char* what, double measured, double required, const std::string& unit) {
    add(mark, measured >= required,
        fmt::format("{} is {:.6g}{}, and the mark is {:.6g}{}", what, measured, unit.substr(0, unit.find(" (")),
                    required, unit));
  }

  void judge_rates(const Json& flow) {
    const double gbps = number_at(flow, "bandwidth_gbps");
    const double link = link_rate_gbps(evidence_.machines);
    if (marks_.bits_per_s != 0) {
      at_least("min-bandwidth", "bandwidth", gbps, static_cast<double>(marks_.bits_per_s) / 1e9, " Gb/s");
    } else if (marks_.link_percent != 0 && link == 0) {
      add("min-bandwidth", false, "this path has no known link rate to take a share of; give the mark in Gb/s");
    } else if (marks_.link_percent != 0) {
      at_least("min-bandwidth", "bandwidth", gbps, link * marks_.link_percent / 100,
               fmt::format(" Gb/s ({:g}% of {:g})", marks_.link_percent, link));
    }
    if (marks_.messages_per_s != 0) {
      at_least("min-message-rate", "the message rate", number_at(flow, "messages_per_s") / 1e6,
               static_cast<double>(marks_.messages_per_s) / 1e6, " M/s");
    }
  }

  void judge_latency(const Json& latency) {
    for (const LatencyMark& mark : marks_.latencies) {
      std::string key = mark.figure;
      std::ranges::replace(key, '.', '_');
      const double measured = number_at(latency, key.c_str());
      const auto most = static_cast<double>(mark.most.count());
      if (member(latency, key.c_str()).is_null()) {
        add("max-latency", false, fmt::format("there are too few samples for {}; run for longer", mark.figure));
      } else {
        add("max-latency", measured <= most,
            fmt::format("{} is {:.6g} us, and the mark is {:.6g} us", mark.figure, measured / 1e3, most / 1e3));
      }
    }
  }

  void judge_machine(const Json& machine) {
    const double least_gbps = static_cast<double>(marks_.link_bits_per_s) / 1e9;
    if (marks_.link_bits_per_s != 0) {
      at_least("min-link-rate", "the link rate", number_at(machine, "link_rate_gbps"), least_gbps, " Gb/s");
    }
    if (marks_.pcie_width != 0) {
      at_least("min-pcie-width", "the PCIe width", number_at(member(machine, "pcie"), "width"), marks_.pcie_width, "");
    }
    if (marks_.nics == 0) {
      return;
    }
    std::set<std::string> fit;
    std::string unfit;
    for (const Json& port : member(machine, "nics")) {
      const double rate = number_at(port, "link_rate_gbps");
      const double width = number_at(port, "pcie_width");
      if (member(port, "state") == "active" && rate >= least_gbps && width >= marks_.pcie_width) {
        fit.insert(text_at(port, "device"));
      } else {
        unfit += fmt::format("; {}:{} is {}, {:g} Gb/s, x{:g}", text_at(port, "device"), text_at(port, "port"),
                             text_at(port, "state"), rate, width);
      }
    }
    add("min-nics", fit.size() >= marks_.nics,
        fmt::format("there are {} active NICs that meet the marks, and {} are required{}", fit.size(), marks_.nics,
                    unfit));
  }

  const Marks& marks_;
  const Evidence& evidence_;
  std::string subject_;
  Json verdicts_ = Json::array();
};

}  // namespace

std::vector<LatencyMark> parse_latency_marks(std::string_view text) {
  const std::vector<std::string> figures{"min", "p50", "p90", "p99", "p99.9", "p99.99", "max", "mean", "stddev"};
  std::vector<LatencyMark> marks;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    std::string figure = equals == std::string::npos ? "p50" : plain_word(item.substr(0, equals));
    std::ranges::replace(figure, '-', '.');
    if (std::ranges::count(figures, figure) == 0 || std::ranges::count(marks, figure, &LatencyMark::figure) != 0) {
      throw usage_error(fmt::format("'{}' is not a latency figure, or is repeated", figure),
                        "write p99=3us, with any of " + join(figures));
    }
    const std::string time = lower(trim(item.substr(equals + 1)));
    // Elsewhere a bare number is seconds, which here would be a mark that nothing can miss.
    if (!time.ends_with('s')) {
      throw usage_error(fmt::format("'{}' is not a time with a unit", time), "write p99=3us, with ns, us, ms or s");
    }
    marks.push_back({figure, parse_duration(time)});
  }
  return marks;
}

std::string format_latency_marks(const std::vector<LatencyMark>& marks) {
  std::string text;
  for (const LatencyMark& mark : marks) {
    const bool in_seconds = mark.most % std::chrono::seconds(1) == Duration(0);
    text +=
        fmt::format("{}{}={}", text.empty() ? "" : ",", mark.figure,
                    in_seconds ? fmt::format("{}s", mark.most / std::chrono::seconds(1)) : format_duration(mark.most));
  }
  return text;
}

Json judge(const Marks& marks, const Evidence& evidence) { return Judge(marks, evidence).run(); }

}  // namespace fabperf
