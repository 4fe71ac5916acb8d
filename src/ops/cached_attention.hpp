#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/cached_attention.hpp"

namespace tenon {

inline constexpr int64_t page_positions = 16;

/// Where the elements of a row-major cache lie.
struct CacheGeometry {
  explicit CacheGeometry(const Shape& cache)
      : heads(cache[1]), pages(cache[2]), head_size(cache[3] / page_positions) {}

  int64_t positions() const { return pages * page_positions; }
  int64_t page_elements() const { return page_positions * head_size; }
  int64_t size() const { return 2 * heads * pages * page_elements(); }

  int64_t key_page(int64_t head, int64_t page) const {
    return (head * pages + page) * page_elements();
  }
  int64_t value_page(int64_t head, int64_t page) const { return key_page(heads + head, page); }
  int64_t key_at(int64_t head, int64_t position, int64_t k) const {
    return key_page(head, position / page_positions) + k * page_positions +
           position % page_positions;
  }
  int64_t value_at(int64_t head, int64_t position, int64_t k) const {
    return value_page(head, 0) + position * head_size + k;
  }

  /// Throws unless there is room for `count` positions from `first` on.
  void require_room(int64_t first, int64_t count) const;

  int64_t heads;
  int64_t pages;
  int64_t head_size;
};

/// Gives the cache with the rows written. `position` is one i64, so that it needs no new kernel.
struct WriteToCache {
  static constexpr OpNames names{"write_to_cache", "cache key value position", "new_cache"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own, .jumps = true};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

struct CachedAttention {
  static constexpr OpNames names{"cached_attention", "query key value spans caches...", "y",
                                 "scale window"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  static constexpr size_t first_cache = 4;
  CachedAttentionOptions options;

  double scale_for(int64_t head_size) const;
  int64_t first_visible(int64_t position) const {
    return options.window > 0 && position >= options.window ? position + 1 - options.window : 0;
  }
  /// Throws unless the spans account for `rows` rows, and each fits its cache.
  static void check_spans(const int64_t* spans, std::span<const CacheGeometry> caches,
                          int64_t rows);

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
