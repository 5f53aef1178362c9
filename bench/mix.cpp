#include "bench/mix.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "results/measurement.h"

namespace fabperf {

Mix::Mix(std::string_view text) {
  for (const std::string_view item : split(text, ',')) {
    const auto fields = split(item, ':');
    constexpr std::array mixable{Op::send, Op::write, Op::read};
    const auto* op = std::ranges::find(mixable, plain_word(fields[0]), [](Op each) { return name_of(each); });
    if (op == mixable.end() || fields.size() < 2 || fields.size() > 3 || parse_bytes(fields[1]) == 0 ||
        parts_.size() == Flow::most_parts) {
      throw usage_error(
          fmt::format("'{}' is not a part of a mix", item),
          fmt::format("give up to {} of OP:SIZE:WEIGHT, where OP is send, write or read: write:4K:70,read:64K:30",
                      Flow::most_parts));
    }
    parts_.push_back({*op, parse_bytes(fields[1]),
                      fields.size() == 2 ? 1 : parse_count(fields[2].substr(0, fields[2].find('%')), 1, 1'000'000)});
  }
  lay_out_order();
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (count_of(part, period) == 0) {
      throw usage_error(fmt::format("part {} of the mix is too rare", part + 1),
                        "give each at least a thousandth of the weight");
    }
  }
}

void Mix::lay_out_order() {
  // Each turn goes to the part that is furthest behind its share.
  std::vector<std::int64_t> owed(parts_.size());
  for (std::size_t turn = 0; turn < period; ++turn) {
    std::int64_t total = 0;
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      owed[part] += static_cast<std::int64_t>(parts_[part].weight);
      total += static_cast<std::int64_t>(parts_[part].weight);
    }
    const auto neediest = std::ranges::max_element(owed);
    *neediest -= total;
    order_.at(turn) = static_cast<std::uint8_t>(neediest - owed.begin());
    sends_before_.at(turn + 1) = static_cast<std::uint16_t>(sends_before_.at(turn) + (at(turn).op == Op::send ? 1 : 0));
  }
}

std::string Mix::text() const {
  std::vector<std::string> items(parts_.size());
  std::ranges::transform(parts_, items.begin(), [](const Part& part) {
    return fmt::format("{}:{}:{}", name_of(part.op), format_size(part.size), part.weight);
  });
  return join(items, ",");
}

std::uint64_t Mix::count_of(std::size_t part, std::uint64_t messages) const {
  const auto among = [&](std::uint64_t turns) {
    return static_cast<std::uint64_t>(std::count(order_.begin(), order_.begin() + turns, part));
  };
  return messages / period * among(period) + among(messages % period);
}

std::vector<Op> Mix::ops() const {
  std::vector<Op> ops(parts_.size());
  std::ranges::transform(parts_, ops.begin(), &Part::op);
  return ops;
}

Op Mix::leading_op() const { return std::ranges::min(ops()); }

std::uint64_t Mix::largest_size() const { return std::ranges::max_element(parts_, {}, &Part::size)->size; }

double Mix::mean_size() const {
  double bytes = 0;
  for (std::uint64_t turn = 0; turn < period; ++turn) {
    bytes += static_cast<double>(at(turn).size);
  }
  return bytes / period;
}

}  // namespace fabperf
