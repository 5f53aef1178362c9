#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/units.h"
#include "results/figures.h"
#include "results/marks.h"
#include "transports/operation.h"

namespace fabperf {

class Document;

enum class Test : std::uint8_t { bandwidth, latency };

[[nodiscard]] constexpr const char* name_of(Test test) { return test == Test::bandwidth ? "bw" : "lat"; }

/// Whose handshake the other end speaks.
enum class Dialect : std::uint8_t { own, perftest, pingpong };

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
  std::optional<unsigned> qp_timeout;
  std::optional<unsigned> retries;
  std::optional<unsigned> pkey_index;
  std::optional<unsigned> flow_label;
  EndPlan client;
  EndPlan server;

  Op op;
  std::vector<std::uint64_t> sizes;
  bool bidirectional = false;
  bool verify = false;
  bool no_relaxed_ordering = false;
  bool events = false;

  std::optional<Duration> duration;
  std::optional<std::uint64_t> iterations;
  Duration warmup = std::chrono::milliseconds(100);
  Duration cooldown{0};
  bool keeps_samples = false;
  unsigned repeat = 1;
  std::optional<Duration> interval;
  Duration timeout = std::chrono::seconds(10);

  std::optional<unsigned> depth;
  std::optional<unsigned> receive_depth;
  std::optional<unsigned> read_depth;
  std::optional<unsigned> batch;
  std::optional<unsigned> signal_every;
  std::optional<unsigned> inline_bytes;
  std::optional<unsigned> queue_pairs;
  unsigned threads = 1;
  std::string post_api;
  bool no_pin = false;
  bool concurrent = false;

  Marks marks;

  /// As in the stock programs: the MTU, inline size and read depth are ceilings, and receives are posted singly.
  bool drop_in = false;
  bool marks_pages = false;        ///< rc_pingpong's check: each page of a message starts with a zero.
  Dialect dialect = Dialect::own;  ///< Never sent to a peer.

  [[nodiscard]] const EndPlan& end(Side side) const { return side == Side::client ? client : server; }
  [[nodiscard]] bool streams() const { return test == Test::bandwidth; }
  /// A latency test in which the other end's CPU answers each message.
  [[nodiscard]] bool echoes() const { return !streams() && !fetches(op); }
  [[nodiscard]] bool has_stock_peer() const { return dialect != Dialect::own; }
  /// A stock peer keeps its figures to itself, so both ends time a ping-pong...
  [[nodiscard]] bool rallies() const { return echoes() && has_stock_peer(); }
  /// ...and the receiver of a stream times its arrivals.
  [[nodiscard]] bool listens(Side side) const {
    return has_stock_peer() && streams() && notifies(op) && !measures(side);
  }
  /// Whether this end times requests of its own.
  [[nodiscard]] bool measures(Side side) const { return side == Side::client || bidirectional || rallies(); }
  /// Whether this end posts the operation, if only in answer.
  [[nodiscard]] bool posts(Side side) const { return measures(side) || echoes(); }
  [[nodiscard]] std::uint64_t largest_size() const;
  [[nodiscard]] Duration series_width() const { return interval.value_or(std::chrono::milliseconds(100)); }
};

/// Fills in the defaults, and throws a usage error for options that do not go together.
void settle(Plan& plan);

[[nodiscard]] CaseIdentity identify_case(const Plan& plan, std::uint64_t size);

/// Adds an empty case for one of the plan's sizes.
void add_case(Document& document, const Plan& plan, CaseIdentity identity);

/// The first flag in the plan that only verbs and rdma_cm can apply, or "".
[[nodiscard]] std::string verbs_only_flag(const Plan& plan);

}  // namespace fabperf
