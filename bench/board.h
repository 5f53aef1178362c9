#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/buffer.h"
#include "results/measurement.h"

namespace fabperf {

enum class Stop : std::uint8_t {
  no,
  finish,   ///< Post no more, but drain, confirm and say goodbye.
  abandon,  ///< The peer cannot be counted on: leave now.
};

/// How the name of a worker's last step begins.
inline constexpr std::string_view closing_step = "closing";

/// What one polling thread has done so far.
struct alignas(cache_line_bytes) LaneBoard {
  std::atomic<std::uint64_t> progress{0};
  Flow flow;
};

/// The memory that a worker shares with its supervisor. The figures are kept here as they are measured, so they
/// outlive a worker that crashes or has to be killed.
class Board {
 public:
  [[nodiscard]] static Fd create_file(unsigned lanes);
  Board(const Fd& file, unsigned lanes);

  [[nodiscard]] std::atomic<Stop>& stop() const { return header().stop; }
  [[nodiscard]] LaneBoard& lane(std::size_t index) const;

  /// Changes whenever the worker gets anywhere.
  [[nodiscard]] std::uint64_t progress() const;
  void begin_step(std::string_view doing) const;
  [[nodiscard]] std::string step() const;

  /// Set while the worker waits for a stock peer's traffic to end, of which it sees nothing.
  [[nodiscard]] std::atomic<bool>& patient() const { return header().patient; }

  /// The case whose figures the lanes hold, from the start of its measuring until the worker has reported it.
  [[nodiscard]] std::optional<std::size_t> open_case() const;
  void set_open_case(std::optional<std::size_t> index) const;

  /// All lanes together. While they run, only intervals that every lane has left are final.
  [[nodiscard]] Flow flow() const;

 private:
  struct alignas(cache_line_bytes) Header {
    std::atomic<Stop> stop{Stop::no};
    std::atomic<bool> patient{false};
    std::atomic<std::size_t> open_case_plus_one{0};
    std::atomic<std::uint64_t> steps{0};
    std::array<std::atomic<char>, 192> step{};
  };

  [[nodiscard]] static std::size_t bytes_for(unsigned lanes) { return sizeof(Header) + lanes * sizeof(LaneBoard); }
  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(memory_.data()); }

  Buffer memory_;
  unsigned lanes_;
};

}  // namespace fabperf
