#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "common/text_source.h"

namespace fabperf {

inline constexpr std::uint64_t most_result_bytes = std::uint64_t{16} << 30U;
inline constexpr std::size_t most_result_cases = 5'000'000;

inline constexpr std::array latency_keys{"min", "p50", "p90", "p99", "p99_9", "p99_99", "max", "mean", "stddev"};

/// A repetition's figures, or a case's summary. A latency that is not there is 0.
struct Figures {
  double gbps = 0;
  double messages_per_s = 0;
  std::array<double, latency_keys.size()> latency_ns{};

  [[nodiscard]] double latency(std::string_view key) const;
};

struct StoredRepetition {
  Figures figures;
  double messages = 0;
  double elapsed_s = 0;
  double cpu_s = 0;  ///< The client's.
};

/// What comparing, exporting and reporting need of a case. A cluster has a million of them, so it is kept small.
struct StoredCase {
  std::string name;
  std::string op;
  std::string status;
  std::string error;
  std::uint64_t size_bytes = 0;
  bool is_latency = false;  ///< Or any other time.
  bool is_setup = false;
  std::optional<double> load_gbps;
  std::optional<std::array<std::uint32_t, 2>> ends;  ///< In the `machines` table.
  std::shared_ptr<const Json> settings;              ///< Shared with every case whose are equal.
  std::optional<Figures> summary;
  std::vector<StoredRepetition> repetitions;  ///< The complete ones.
  std::vector<std::string> missed_marks;
  std::vector<std::array<double, 2>>
      series;  ///< Of its first repetition, in the first few cases: seconds, then Gb/s or ns.

  [[nodiscard]] bool ok() const { return status == "ok" && summary; }
  [[nodiscard]] const char* test() const {
    return std::array{"bw", "lat", "setup"}.at((is_latency ? 1U : 0U) + (is_setup ? 1U : 0U));
  }
  /// What is wrong with it, or "".
  [[nodiscard]] std::string complaint() const;
  /// Its figure for a gate or a chart: Gb/s, or the median latency in nanoseconds (with too few samples, the mean).
  [[nodiscard]] double headline(const Figures& figures) const;
  /// The lowest and the highest headline among its repetitions.
  [[nodiscard]] std::array<double, 2> spread() const;
};

/// A result document, or the head of a comparison, as it has been read back.
struct Stored {
  std::string source;
  Json head = Json::object();
  std::vector<StoredCase> cases;
  std::map<std::string, std::shared_ptr<Json>> distinct_settings;  ///< By their text.

  /// Throws Json::exception or Error for a case that is malformed.
  void add_case(const Json& entry);
  /// Gives each case that ran the head's `shared_settings`, under its own.
  void share_settings();
  [[nodiscard]] const Json& machine(const StoredCase& entry, std::size_t end) const;
};

}  // namespace fabperf
