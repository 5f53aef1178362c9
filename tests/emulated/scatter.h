#pragma once

// Checking keys, and copying between two scatter-gather lists.

#include <cstdint>
#include <optional>
#include <vector>

#include "tests/emulated/fabric.h"

namespace emulated {

/// Bytes in a process. With address 0 they are in a null region, and a copy skips them.
struct Span {
  std::uint64_t address = 0;
  std::uint64_t length = 0;
};

using Spans = std::vector<Span>;

inline Span span_of(void* bytes, std::uint64_t length) { return {reinterpret_cast<std::uintptr_t>(bytes), length}; }

std::uint64_t total_length(const Spans& spans);

/// Empty if a key is not one of `queue`'s protection domain, lacks `access`, or does not cover the bytes.
std::optional<Spans> local_spans(const Object& queue, const std::vector<ibv_sge>& sges, unsigned access);
std::optional<Span> remote_span(const Object& queue, std::uint32_t rkey, std::uint64_t address, std::uint64_t length,
                                unsigned access);

/// For inline data.
std::optional<Spans> unchecked_spans(const std::vector<ibv_sge>& sges);

/// From this process to `process`, and the reverse. Both stop at the end of the shorter list.
void copy_out(const Spans& own, pid_t process, const Spans& theirs);
void copy_in(const Spans& own, pid_t process, const Spans& theirs);

}  // namespace emulated
