#include "tests/emulated/scatter.h"

#include <algorithm>

#include "tests/emulated/dma.h"

namespace emulated {
namespace {

std::optional<Span> span_in(const Region& region, const Object& queue, std::uint64_t address, std::uint64_t length,
                            unsigned access) {
  const std::uint64_t offset = address - region.iova;
  if (region.owner != queue.owner || region.domain != queue.domain || (region.access & access) != access ||
      address < region.iova || offset > region.length || length > region.length - offset) {
    return std::nullopt;
  }
  return Span{region.start + offset, length};
}

template <class Copy>
void for_each_overlap(const Spans& own, const Spans& theirs, Copy copy) {
  auto other = theirs.begin();
  std::uint64_t other_used = 0;
  for (const Span& span : own) {
    for (std::uint64_t used = 0; used < span.length && other != theirs.end();) {
      const std::uint64_t length = std::min(span.length - used, other->length - other_used);
      if (span.address != 0 && other->address != 0) {
        copy(reinterpret_cast<void*>(span.address + used), other->address + other_used, length);
      }
      used += length;
      other_used += length;
      if (other_used == other->length) {
        ++other;
        other_used = 0;
      }
    }
  }
}

}  // namespace

std::uint64_t total_length(const Spans& spans) {
  std::uint64_t total = 0;
  for (const Span& span : spans) {
    total += span.length;
  }
  return total;
}

std::optional<Spans> local_spans(const Object& queue, const std::vector<ibv_sge>& sges, unsigned access) {
  Spans spans;
  for (const ibv_sge& sge : sges) {
    const Region& region = fabric().regions[sge.lkey >> 8U];
    std::optional<Span> span;
    if (sge.lkey == null_lkey) {
      span = Span{0, sge.length};
    } else if (sge.lkey == region.lkey()) {
      span = span_in(region, queue, sge.addr, sge.length, access);
    }
    if (!span) {
      return std::nullopt;
    }
    spans.push_back(*span);
  }
  return spans;
}

std::optional<Span> remote_span(const Object& queue, std::uint32_t rkey, std::uint64_t address, std::uint64_t length,
                                unsigned access) {
  // A responder does not check the key of an empty message.
  if (length == 0) {
    return Span{};
  }
  const Region& region = fabric().regions[rkey >> 8U];
  return rkey == region.rkey() ? span_in(region, queue, address, length, access) : std::nullopt;
}

std::optional<Spans> unchecked_spans(const std::vector<ibv_sge>& sges) {
  Spans spans;
  for (const ibv_sge& sge : sges) {
    spans.push_back({sge.addr, sge.length});
  }
  return spans;
}

void copy_out(const Spans& own, pid_t process, const Spans& theirs) {
  for_each_overlap(own, theirs, [&](void* bytes, std::uint64_t address, std::uint64_t length) {
    dma::write(process, address, bytes, length);
  });
}

void copy_in(const Spans& own, pid_t process, const Spans& theirs) {
  for_each_overlap(own, theirs, [&](void* bytes, std::uint64_t address, std::uint64_t length) {
    dma::read(process, address, bytes, length);
  });
}

}  // namespace emulated
