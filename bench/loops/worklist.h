#pragma once

#include <cstdint>
#include <vector>

namespace fabperf {

/// A queue of numbers below a fixed bound, each in it at most once. It allocates only when it is built.
class Worklist {
 public:
  explicit Worklist(std::uint32_t bound) : entries_(bound) {}

  void add(std::uint32_t number) {
    if (entries_[number].listed == 0) {
      entries_[number].listed = 1;
      entries_[size_++].number = number;
    }
  }

  [[nodiscard]] bool empty() const { return size_ == 0; }

  /// Visits each number, oldest first, and removes those for which `done` returns true. `done` must not add.
  template <class Done>
  void remove_if(Done done) {
    const std::uint32_t count = size_;
    std::uint32_t kept = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
      const std::uint32_t number = entries_[index].number;
      if (done(number)) {
        entries_[number].listed = 0;
      } else {
        entries_[kept++].number = number;
      }
    }
    size_ = kept;
  }

 private:
  /// Two arrays in one: the queue by position, and membership by number.
  struct alignas(8) Entry {
    std::uint32_t number = 0;
    std::uint32_t listed = 0;
  };

  std::vector<Entry> entries_;
  std::uint32_t size_ = 0;
};

}  // namespace fabperf
