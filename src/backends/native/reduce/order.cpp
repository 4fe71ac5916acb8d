#include "backends/native/reduce/order.hpp"

#include <algorithm>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/reduce/order.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Highway's own library of sorts is as large as Tenon, and one of them serves every dtype.
#define VQSORT_ONLY_STATIC 1
#include <hwy/contrib/sort/vqsort-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

void sort_words(uint64_t* words, size_t count) {
  hwy::HWY_NAMESPACE::VQSortStatic(words, count, hwy::SortAscending());
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(sort_words);

namespace {

/// Each word has a position in its low bits, and above it as much of its key as fits. Those that
/// this does not tell apart go round again, with the lower part of their keys.
void sort_positions(const int64_t* keys, std::span<uint64_t> words, int position_bits) {
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  for (const uint64_t position : words) {
    low = std::min(low, keys[position]);
    high = std::max(high, keys[position]);
  }
  if (low == high) return;
  const auto above_low = [&](int64_t key) { return static_cast<uint64_t>(key) - low; };
  const int dropped = std::max(position_bits - std::countl_zero(above_low(high)), 0);
  for (uint64_t& word : words) word |= above_low(keys[word]) >> dropped << position_bits;
  HWY_DYNAMIC_DISPATCH(sort_words)(words.data(), words.size());

  const uint64_t mask = (uint64_t{1} << position_bits) - 1;
  if (dropped == 0) {
    for (uint64_t& word : words) word &= mask;
    return;
  }
  for (size_t first = 0, last = 0; first < words.size(); first = last) {
    const uint64_t end = words[first] | mask;
    for (; last < words.size() && words[last] <= end; ++last) words[last] &= mask;
    if (last - first > 1) sort_positions(keys, words.subspan(first, last - first), position_bits);
  }
}

}  // namespace

void order_by(std::span<const int64_t> keys, uint64_t* positions) {
  std::iota(positions, positions + keys.size(), 0);
  sort_positions(keys.data(), {positions, keys.size()}, 64 - std::countl_zero(keys.size()));
}

}  // namespace tenon::native
#endif
