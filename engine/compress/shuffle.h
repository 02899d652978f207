#pragma once

#include <random>
#include <utility>
#include <vector>

namespace lacuna {

/// Unlike std::shuffle, the same with every standard library.
template <class T>
void shuffle(std::vector<T>& items, std::mt19937_64& random) {
  for (size_t count = items.size(); count > 1; --count) {
    std::swap(items[count - 1], items[static_cast<size_t>(random() % count)]);
  }
}

}  // namespace lacuna
