#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/units.h"
#include "results/figures.h"
#include "transports/operation.h"

namespace fabperf {

enum class Test : std::uint8_t { bandwidth, latency };

[[nodiscard]] constexpr const char* name_of(Test test) { return test == Test::bandwidth ? "bw" : "lat"; }

/// What may differ between the two ends.
struct EndPlan {
  std::string device;
  unsigned port = 0;
  std::optional<unsigned> gid_index;
  std::vector<unsigned> cpus;
};

/// What to measure. An empty field is left to fabperf; `settle` fills in those that need no device.
struct Plan {
  explicit Plan(Test kind) : test(kind), op(kind == Test::bandwidth ? Op::write : Op::send) {}

  Test test;

  std::string transport = "auto";
  std::string provider;
  std::string endpoint_type;
  std::optional<unsigned> mtu;
  std::optional<unsigned> service_level;
  std::optional<unsigned> traffic_class;
  EndPlan client;
  EndPlan server;

  Op op;
  std::vector<std::uint64_t> sizes;
  bool bidirectional = false;
  bool verify = false;
  bool no_relaxed_ordering = false;

  std::optional<Duration> duration;
  std::optional<std::uint64_t> iterations;
  Duration warmup = std::chrono::milliseconds(100);
  unsigned repeat = 1;
  std::optional<Duration> interval;
  Duration timeout = std::chrono::seconds(10);

  std::optional<unsigned> depth;
  std::optional<unsigned> batch;
  std::optional<unsigned> signal_every;
  std::optional<unsigned> inline_bytes;
  std::optional<unsigned> queue_pairs;
  unsigned threads = 1;
  std::string post_api;

  [[nodiscard]] const EndPlan& end(Side side) const { return side == Side::client ? client : server; }
  [[nodiscard]] bool streams() const { return test == Test::bandwidth; }
  /// A latency test in which the other end's CPU answers each message.
  [[nodiscard]] bool echoes() const { return !streams() && !fetches(op); }
  /// Whether this end has figures of its own.
  [[nodiscard]] bool measures(Side side) const { return side == Side::client || bidirectional; }
  /// Whether this end posts the operation, if only in answer.
  [[nodiscard]] bool posts(Side side) const { return measures(side) || echoes(); }
  [[nodiscard]] std::uint64_t largest_size() const;
  [[nodiscard]] Duration series_width() const { return interval.value_or(std::chrono::milliseconds(100)); }
};

/// Fills in the defaults, and throws a usage error for options that do not go together.
void settle(Plan& plan);

[[nodiscard]] CaseIdentity identify_case(const Plan& plan, std::uint64_t size);

}  // namespace fabperf
