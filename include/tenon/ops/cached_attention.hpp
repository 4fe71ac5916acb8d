#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

// Causal attention for text that is generated a few tokens at a time. Each sequence keeps the keys
// and values of its earlier positions in a cache.

namespace tenon {

/// An f16 or f32 cache of zeros, with room for at least this many positions.
///
/// Its shape is [2, heads, pages, 16 * head_size]: keys, then values, in pages of 16 positions. A
/// page of keys lies as [head_size, 16], and one of values as [16, head_size]. Joining more pages
/// to it makes room.
TENON_API NDArray key_value_cache(int64_t heads, int64_t head_size, int64_t positions,
                                  DType dtype = DType::f16);

/// Writes key and value [T, G, D] into a cache of G heads, in place, from `position` on.
TENON_API void write_to_cache(const NDArray& cache, const NDArray& key, const NDArray& value,
                              int64_t position);

struct CachedAttentionOptions {
  /// Multiplies the scores; 1 / sqrt(D) by default.
  std::optional<double> scale = {};
  /// If positive, a query sees only this many keys, its own included.
  int64_t window = 0;
};

/// Attention of query [T, H, D] over the caches and the new key and value [T, G, D], as [T, H, D].
///
/// The T rows belong to S sequences, one after another, each with its own cache. `spans` is i64
/// [S, 2]: for each, the positions that its cache holds, and its number of rows. A row sees those
/// positions, the rows of its sequence before it, and itself. Each H / G consecutive query heads
/// share a key head.
///
/// The new rows are rounded as the cache would hold them, but not written. So a position gets the
/// same bits however the text is cut into calls, and whichever sequences share a call.
TENON_API NDArray cached_attention(const NDArray& query, const NDArray& key, const NDArray& value,
                                   const NDArray& spans, const Arrays& caches,
                                   const CachedAttentionOptions& options = {},
                                   const Output& out = {});

}  // namespace tenon
