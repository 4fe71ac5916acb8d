#include "backends/native/decoding/stretch.hpp"

#include <algorithm>

#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/decoding/stretch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"
#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

static_assert(StretchLoops::most_queries <= rows_in_registers(widest_panel));
constexpr int64_t stretch_width = widest_panel * lanes;

/// Query heads that share a key head are the rows of one product.
template <class T, int Rows>
class StretchTile {
 public:
  HWY_INLINE StretchTile(const KeyStretch& stretch, const StretchQuery* queries,
                         const KeyStretch* next)
      : stretch_(stretch), queries_(queries), next_(next), size_(stretch.head_size) {}

  HWY_INLINE void run() {
    const int64_t first = queries_[0].first_key / stretch_width * stretch_width;
    for (int64_t key = first; key < queries_[Rows - 1].end_key; key += stretch_width) score(key);
    for (int row = 0; row < Rows; ++row) weigh(queries_[row], weights_[row]);
    int64_t k = 0;
    for (; k + stretch_width <= size_; k += stretch_width) sum_values<widest_panel>(k, lanes);
    for (; k < size_; k += lanes) sum_values<1>(k, std::min(lanes, size_ - k));
  }

 private:
  using Pages = std::array<const void*, stretch_pages>;

  /// Each vector that is loaded has one fetched, from what the following step will read.
  HWY_INLINE static void fetch(const T* ahead) { __builtin_prefetch(ahead, 0, 2); }

  HWY_INLINE static const T* at(const Pages& pages, int64_t key, int64_t step) {
    return static_cast<const T*>(pages[key / page_positions]) + key % page_positions * step;
  }

  HWY_INLINE void score(int64_t first_key) {
    const T* keys[widest_panel];
    for (int v = 0; v < widest_panel; ++v) keys[v] = at(stretch_.keys, first_key + v * lanes, 1);
    const float* query[Rows];
    for (int row = 0; row < Rows; ++row) query[row] = queries_[row].query;
    constexpr int pages = (stretch_width + page_positions - 1) / page_positions;
    const T* values[pages];
    for (int p = 0; p < pages; ++p)
      values[p] = static_cast<const T*>(stretch_.values[first_key / page_positions + p]);
    RegisterTile<Rows, widest_panel> sums;
    const auto add_term = [&](int64_t k) HWY_ATTR {
      sums.add([&](int row) HWY_ATTR { return all(query[row][k]); },
               [&](int v) HWY_ATTR { return load(keys[v] + k * page_positions); });
    };
    constexpr int64_t per_line = 64 / (page_positions * sizeof(T));
    int64_t k = 0;
    for (; k + per_line <= size_; k += per_line) {
      for (int p = 0; next_ != nullptr && p < pages; ++p) fetch(values[p] + k * page_positions);
      for (int j = 0; j < per_line; ++j) add_term(k + j);
    }
    if (k < size_) add_term(k);
    sums.each([&](int row, int v, V sum) HWY_ATTR {
      hn::Store(sum * all(stretch_.scale), d, weights_[row] + first_key + v * lanes);
    });
  }

  /// Turns scores into weights. A key keeps its lane, so the sum has one order.
  HWY_INLINE void weigh(const StretchQuery& query, float* row) const {
    const int64_t first = query.first_key / lanes * lanes;
    const int64_t end = round_up(query.end_key, lanes);
    float top = scores::hidden;
    V sums = all(0);
    if (query.first_key < query.end_key) {
      const V hidden = all(scores::hidden);
      float* const last = row + end - lanes;
      const M before = hn::FirstN(d, query.first_key - first);
      store(hn::IfThenElse(before, hidden, load(row + first)), row + first);
      store(first_lanes(load(last), query.end_key - end + lanes, hidden), last);
      top = scores::largest(row + first, end - first, top);
      sums = scores::exponentiate(scores::shift_for(top), end - first, row + first);
    }
    query.part[size_] = top;
    query.part[size_ + 1] = hn::ReduceSum(d, sums);
  }

  template <int Vectors>
  HWY_INLINE void sum_values(int64_t k, int64_t count) {
    RegisterTile<Rows, Vectors> sums;
    const int64_t common = queries_[Rows - 1].first_key;
    const int64_t common_end = std::max(common, queries_[0].end_key);
    // A key that a row does not see is left out, not weighted by 0: its value may be infinite.
    const auto add_ragged = [&](int64_t first, int64_t end) HWY_ATTR {
      for (int64_t key = first; key < end; ++key) {
        const T* const value = at(stretch_.values, key, size_) + k;
        sums.each([&](int row, int v, V& sum) HWY_ATTR {
          if (key >= queries_[row].first_key && key < queries_[row].end_key)
            sum = hn::MulAdd(all(weights_[row][key]), load(value + v * lanes, count), sum);
        });
      }
    };
    add_ragged(queries_[0].first_key, common);
    for (int64_t key = common; key < common_end;) {
      const int64_t end = std::min(common_end, (key / page_positions + 1) * page_positions);
      const T* value = at(stretch_.values, key, size_) + k;
      const T* ahead = next_ != nullptr ? at(next_->keys, key, size_) + k : nullptr;
      for (; key < end; ++key, value += size_) {
        if (ahead != nullptr) {
          for (int64_t i = 0; i < Vectors * lanes; i += 64 / sizeof(T)) fetch(ahead + i);
          ahead += size_;
        }
        sums.add([&](int row) HWY_ATTR { return all(weights_[row][key]); },
                 [&](int v) HWY_ATTR { return load(value + v * lanes, count); });
      }
    }
    add_ragged(common_end, queries_[Rows - 1].end_key);
    sums.each([&](int row, int v, V sum)
                  HWY_ATTR { store(sum, queries_[row].part + k + v * lanes, count); });
  }

  HWY_ALIGN float weights_[Rows][stretch_keys];
  const KeyStretch& stretch_;
  const StretchQuery* queries_;
  const KeyStretch* next_;
  int64_t size_;
};

template <class T, int Rows>
HWY_NOINLINE HWY_FLATTEN void attend_in_tile(const KeyStretch& stretch, const StretchQuery* queries,
                                             const KeyStretch* next) {
  StretchTile<T, Rows>(stretch, queries, next).run();
}

template <class T>
void attend_to_stretch(const KeyStretch& stretch, std::span<const StretchQuery> queries,
                       const KeyStretch* next) {
  static constexpr auto tiles = table_of<StretchLoops::most_queries>(
      []<int Index>() { return attend_in_tile<T, Index + 1>; });
  tiles[queries.size() - 1](stretch, queries.data(), next);
}

HWY_FLATTEN void merge_parts(const float* part, float* total, int64_t size) {
  const float top = std::max(part[size], total[size]);
  const V shift = scores::shift_for(top);
  const V new_share = math::exp_bounded(d, all(part[size]) - shift);
  const V old_share = math::exp_bounded(d, all(total[size]) - shift);
  const auto merged = [&](V old, V more)
                          HWY_ATTR { return hn::MulAdd(more, new_share, old * old_share); };
  for_vectors(size, [&](int64_t at, auto block) HWY_ATTR {
    block.store(merged(block.load(total + at), block.load(part + at)), total + at);
  });
  total[size] = top;
  total[size + 1] = hn::GetLane(merged(all(total[size + 1]), all(part[size + 1])));
}

HWY_FLATTEN void finish_total(const float* total, float* y, int64_t size) {
  const V share = all(total[size + 1] == 0 ? 0 : 1 / total[size + 1]);
  for_vectors(size, [&](int64_t at, auto block)
                        HWY_ATTR { block.store(block.load(total + at) * share, y + at); });
}

StretchLoops target_stretch_loops(DType cache) {
  return {cache == DType::f16 ? attend_to_stretch<Float16> : attend_to_stretch<float>, merge_parts,
          finish_total};
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {
HWY_EXPORT(target_stretch_loops);
}

StretchLoops stretch_loops(DType cache) {
  return HWY_DYNAMIC_DISPATCH(target_stretch_loops)(cache);
}

}  // namespace tenon::native
#endif
