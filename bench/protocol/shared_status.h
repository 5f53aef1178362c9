#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "bench/loops/stop.h"
#include "common/buffer.h"
#include "common/clock.h"
#include "results/model/measurement.h"

namespace fabperf {

// How the names begin of the steps that a supervisor treats specially.
inline constexpr std::string_view closing_step = "closing";
inline constexpr std::string_view queueing_step = "waiting for a turn";

/// What one polling thread has done so far.
struct alignas(cache_line_bytes) LaneStatus {
  std::atomic<std::uint64_t> progress{0};
  Flow flow;
};

/// The memory that a worker shares with its supervisor. The figures are kept here as they are measured, so they
/// outlive a worker that crashes or has to be killed.
class SharedStatus {
 public:
  [[nodiscard]] static Fd create_file(unsigned lanes);
  SharedStatus(const Fd& file, unsigned lanes);
  SharedStatus(const SharedStatus&) = delete;
  SharedStatus& operator=(const SharedStatus&) = delete;
  ~SharedStatus();

  [[nodiscard]] std::atomic<Stop>& stop() const { return header().stop; }
  [[nodiscard]] LaneStatus& lane(std::size_t index) const;

  /// Changes whenever the worker gets anywhere.
  [[nodiscard]] std::uint64_t progress() const;
  void begin_step(std::string_view doing) const;
  [[nodiscard]] std::string step() const;

  /// The device and the libraries in use, for a crash to be blamed on.
  void set_subject(std::string_view text) const { store(header().subject, text); }
  /// From now on, a crash of this process leaves the name of the library that it was in.
  void watch_for_crashes() const;
  /// How a worker that ended with this wait status came to do so.
  [[nodiscard]] std::string describe_death(int status) const;

  /// Until then the worker is at something that shows no progress, and no deadline applies.
  void excuse_until(Deadline when) const { header().excused_until = when.time_since_epoch().count(); }
  [[nodiscard]] bool is_excused() const { return Steady::now().time_since_epoch().count() < header().excused_until; }

  /// The case whose figures the lanes hold, from the start of its measuring until the worker has reported it.
  [[nodiscard]] std::optional<std::size_t> open_case() const;
  void set_open_case(std::optional<std::size_t> index) const;

  /// All lanes together. While they run, only intervals that every lane has left are final.
  [[nodiscard]] Flow flow() const;

 private:
  using Text = std::array<std::atomic<char>, 192>;
  static void store(Text& place, std::string_view text);
  [[nodiscard]] static std::string load(const Text& place);

  struct alignas(cache_line_bytes) Header {
    std::atomic<Stop> stop{Stop::no};
    std::atomic<Steady::rep> excused_until{0};
    std::atomic<std::size_t> open_case_plus_one{0};
    std::atomic<std::uint64_t> steps{0};
    Text step{};
    Text subject{};
    Text crash_site{};
  };

  [[nodiscard]] static std::size_t bytes_for(unsigned lanes) { return sizeof(Header) + lanes * sizeof(LaneStatus); }
  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(memory_.data()); }

  static inline std::atomic<Header*> watched_header{nullptr};
  Buffer memory_;
  unsigned lanes_;
};

}  // namespace fabperf
