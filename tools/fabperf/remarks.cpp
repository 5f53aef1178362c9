#include "tools/fabperf/remarks.h"

#include <fmt/format.h>

#include "common/json.h"

namespace fabperf {
namespace {

std::string rates_text(const Json& figures, double share = 1) {
  return fmt::format("{} Gb/s, {} Mmsg/s", format_figure(number_at(figures, "bandwidth_gbps") * share),
                     format_figure(number_at(figures, "messages_per_s") * share / 1e6));
}

std::string cpu_text(const Json& repetition) {
  std::string text = "CPU, in cores:";
  for (const char* end : end_names) {
    const Json& usage = member(member(repetition, "cpu"), end);
    text +=
        fmt::format(" {} {:.2f}", end,
                    (number_at(usage, "user_s") + number_at(usage, "system_s")) / number_at(repetition, "elapsed_s"));
  }
  return text;
}

}  // namespace

std::vector<std::string> remarks_on(const Plan& plan, const Json& settings, const Json& repetition) {
  std::vector<std::string> remarks;
  if (plan.rate) {
    const double share = plan.bidirectional ? 0.5 : 1;
    const double asked = number_at(settings, "rate_messages_per_s");
    remarks.push_back(
        fmt::format("asked {}; achieved {} ({:.2f}%){}",
                    rates_text({{"bandwidth_gbps", number_at(settings, "rate_gbps")}, {"messages_per_s", asked}}),
                    rates_text(repetition, share), 100 * share * number_at(repetition, "messages_per_s") / asked,
                    plan.bidirectional ? " each way" : ""));
  }
  if (const Json& loss = member(repetition, "loss"); !loss.is_null()) {
    remarks.push_back(fmt::format("lost {} of {} ({:.3g}%)", text_at(loss, "lost"), text_at(loss, "sent"),
                                  number_at(loss, "percent")));
  }
  if (repetition.contains("load")) {
    remarks.push_back("beside a load of " + rates_text(repetition.at("load")));
  }
  for (const Json& part : member(repetition, "mix")) {
    remarks.push_back(fmt::format("{} of {}: {} messages, {}", text_at(part, "op"), text_at(part, "size_bytes"),
                                  text_at(part, "messages"), rates_text(part)));
  }
  for (const auto& end : member(repetition, "fairness").items()) {
    for (const auto& group : end.value().items()) {
      const Json& spread = group.value();
      remarks.push_back(fmt::format("the {}'s {} {}: {} to {} Mmsg/s, Jain's index {:.3f}", end.key(),
                                    text_at(spread, "count"), group.key() == "threads" ? "threads" : "queue pairs",
                                    format_figure(number_at(spread, "min") / 1e6),
                                    format_figure(number_at(spread, "max") / 1e6), number_at(spread, "jain")));
    }
  }
  if (plan.events) {
    remarks.push_back(cpu_text(repetition));
  }
  return remarks;
}

}  // namespace fabperf
