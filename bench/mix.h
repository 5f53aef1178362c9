#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "transports/operation.h"

namespace fabperf {

/// Weighted kinds of message in one flow. A message's number gives its kind, through a table that spreads each kind
/// evenly, so both ends know it and nothing needs counting while the clock runs.
class Mix {
 public:
  struct Part {
    Op op = Op::write;
    std::uint64_t size = 0;
    std::uint64_t weight = 1;
  };

  /// "write:4K:70,read:64K:30". A weight may be left out.
  explicit Mix(std::string_view text);
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  [[nodiscard]] const Part& at(std::uint64_t message) const { return parts_[order_[message % period]]; }
  /// Of the first `messages`.
  [[nodiscard]] std::uint64_t count_of(std::size_t part, std::uint64_t messages) const;
  [[nodiscard]] std::uint64_t sends_in(std::uint64_t messages) const {
    return messages / period * sends_before_[period] + sends_before_[messages % period];
  }

  [[nodiscard]] std::vector<Op> ops() const;
  /// The one that asks the most of the target: send before write before read.
  [[nodiscard]] Op leading_op() const;
  [[nodiscard]] std::uint64_t largest_size() const;
  [[nodiscard]] double mean_size() const;

 private:
  static constexpr std::uint64_t period = 1024;

  void lay_out_order();

  std::vector<Part> parts_;
  std::array<std::uint8_t, period> order_{};
  std::array<std::uint16_t, period + 1> sends_before_{};
};

}  // namespace fabperf
