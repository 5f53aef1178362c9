#include "tests/support/allocations.h"

#include <cstdlib>
#include <new>

namespace fabperf::testing {
namespace {

thread_local std::uint64_t allocation_count = 0;

void* counted(void* memory) {
  ++allocation_count;
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}

}  // namespace

std::uint64_t allocations() { return allocation_count; }

Uncounted::Uncounted() : before_(allocation_count) {}

Uncounted::~Uncounted() { allocation_count = before_; }

}  // namespace fabperf::testing

void* operator new(std::size_t size) { return fabperf::testing::counted(std::malloc(size)); }

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++fabperf::testing::allocation_count;
  return std::malloc(size);
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  return fabperf::testing::counted(std::aligned_alloc(step, (size + step - 1) / step * step));
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
