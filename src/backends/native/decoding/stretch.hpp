#pragma once

#include <array>

#include "ops/cached_attention.hpp"

// Attention over a cache takes the keys in stretches that begin at multiples of their length. Each
// gives a query a part of its result, and the parts are merged from the first to the last. Since
// neither step depends on the other queries, or on which thread takes it, neither does the result.

namespace tenon::native {

inline constexpr int64_t stretch_pages = 8;
inline constexpr int64_t stretch_keys = stretch_pages * page_positions;

/// The pages of one stretch of one head. Those past the last key repeat the last.
struct KeyStretch {
  std::array<const void*, stretch_pages> keys;
  std::array<const void*, stretch_pages> values;
  int64_t head_size;
  float scale;
};

/// A part is `head_size` weighted sums of values, then the largest score, and the sum of the
/// weights when that is taken as 0.
constexpr int64_t part_floats(int64_t head_size) { return head_size + 2; }

/// One query, and the keys of a stretch that it sees, which may be none.
struct StretchQuery {
  const float* query;
  int64_t first_key;
  int64_t end_key;
  float* part;
};

/// The loops of the chosen instruction set.
struct StretchLoops {
  static constexpr int most_queries = 6;

  /// Both ends of the queries' keys ascend. It fetches `next` meanwhile, unless that is null.
  void (*attend)(const KeyStretch& stretch, std::span<const StretchQuery> queries,
                 const KeyStretch* next);
  /// Adds `part` to `total`.
  void (*merge)(const float* part, float* total, int64_t head_size);
  void (*finish)(const float* total, float* y, int64_t head_size);
};

StretchLoops stretch_loops(DType cache);

}  // namespace tenon::native
