// TRANSITION: this whole file.
#include "results/io/document.h"

#include "results/io/result_json.h"
#include "results/model/warnings.h"

namespace fabperf {

Json Document::head() const { return head_to_json(ResultBuilder::head); }

Json Document::whole_case(std::size_t index) const {
  std::string text;
  write([&](std::string_view piece) { text += piece; });
  return Json::parse(text).at("cases").at(index);
}

Json fairness_figures(const std::vector<double>& rates) { return fairness_to_json(fairness_of(rates)); }

std::vector<std::string> risen_error_counters(const Json& counters) {
  std::vector<Counter> typed;
  for (const auto& counter : counters.items()) {
    typed.push_back({0, counter.key(), counter.value().get<std::int64_t>()});
  }
  return risen_error_counters(typed, 0);
}

}  // namespace fabperf
