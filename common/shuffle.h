#pragma once

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace fabperf {

/// Unlike std::shuffle, it gives one order for a seed with every standard library.
template <class T>
void shuffle(std::vector<T>& items, std::mt19937_64& random) {
  for (std::size_t left = items.size(); left > 1; --left) {
    std::swap(items[left - 1], items[random() % left]);
  }
}

}  // namespace fabperf
