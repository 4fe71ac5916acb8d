#include "ops/cached_attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

void require_cache_dtype(DType dtype) {
  require(dtype == DType::f16 || dtype == DType::f32, "a cache must be f16 or f32, but is ", dtype);
}

void require_new_rows(const Desc& key, const Desc& value) {
  require_narrow_float(key, "key");
  require_rank(key, "key", 3, 3);
  require_same_dtype(value, "value", key, "key");
  require_shape(value, "value", key.shape);
}

void require_cache_for(const Desc& cache, const Desc& key) {
  require_cache_dtype(cache.dtype);
  require_rank(cache, "a cache", 4, 4);
  require_shape(cache, "the cache for this key",
                {2, key.shape[1], cache.shape[2], checked_multiply(key.shape[2], page_positions)});
}

/// The keys and values that one head of one sequence sees, as its cache holds or would hold them.
class SeenRows {
 public:
  SeenRows(Inputs in, size_t sequence, int64_t first_row, int64_t head)
      : in_(in),
        cache_(in[CachedAttention::first_cache + sequence]),
        geometry_(cache_.shape),
        past_(in[3].integer(2 * static_cast<int64_t>(sequence))),
        first_row_(first_row),
        head_(head) {}

  double key(int64_t position, int64_t k) const {
    return position < past_ ? cache_[geometry_.key_at(head_, position, k)]
                            : fresh(in_[1], position, k);
  }
  double value(int64_t position, int64_t k) const {
    return position < past_ ? cache_[geometry_.value_at(head_, position, k)]
                            : fresh(in_[2], position, k);
  }

 private:
  double fresh(const Values& rows, int64_t position, int64_t k) const {
    const int64_t row = first_row_ + position - past_;
    const double element = rows[(row * geometry_.heads + head_) * geometry_.head_size + k];
    return cache_.dtype == DType::f16 ? convert<double>(convert<Float16>(element)) : element;
  }

  Inputs in_;
  const Values& cache_;
  CacheGeometry geometry_;
  int64_t past_;
  int64_t first_row_;
  int64_t head_;
};

void attend_to_rows(const SeenRows& seen, int64_t first, int64_t last, double scale,
                    std::span<const double> query, double* y) {
  const int64_t size = std::ssize(query);
  std::vector<double> scores;
  for (int64_t position = first; position <= last; ++position) {
    double product = 0;
    for (int64_t k = 0; k < size; ++k) product += query[k] * seen.key(position, k);
    scores.push_back(product * scale);
  }
  const double top = *std::ranges::max_element(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - (top == -HUGE_VAL ? 0 : top));
  for (int64_t position = first; position <= last; ++position) {
    const double weight = total == 0 ? 0 : scores[position - first] / total;
    for (int64_t k = 0; k < size; ++k) y[k] += weight * seen.value(position, k);
  }
}

}  // namespace

void CacheGeometry::require_room(int64_t first, int64_t count) const {
  require(first >= 0 && first <= positions() - count, "the cache has room for ", positions(),
          " positions, so not for ", count, " from position ", first, " on");
}

Descs WriteToCache::infer(DescSpan in) const {
  require_new_rows(in[1], in[2]);
  require_cache_for(in[0], in[1]);
  require_dtype(in[3], "position", DType::i64);
  require_shape(in[3], "position", {});
  return {Desc(in[0].shape, in[0].dtype)};
}

void WriteToCache::reference(Inputs in, Outputs out) const {
  const CacheGeometry cache(in[0].shape);
  const int64_t first = in[3].integer(0);
  cache.require_room(first, in[1].shape[0]);
  std::copy_n(in[0].as<double>(), in[0].size, out[0].as<double>());
  for_each_index(in[1].shape, [&](const Dims& index, int64_t at) {
    out[0][cache.key_at(index[1], first + index[0], index[2])] = in[1][at];
    out[0][cache.value_at(index[1], first + index[0], index[2])] = in[2][at];
  });
}

double CachedAttention::scale_for(int64_t head_size) const {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(head_size)));
}

void CachedAttention::check_spans(const int64_t* spans, std::span<const CacheGeometry> caches,
                                  int64_t rows) {
  int64_t total = 0;
  for (size_t i = 0; i < caches.size(); ++i) {
    const int64_t past = spans[2 * i];
    const int64_t count = spans[2 * i + 1];
    require(past >= 0 && past <= caches[i].positions(), "spans gives sequence ", i, " a past of ",
            past, ", but its cache has room for ", caches[i].positions());
    require(count >= 0 && count <= rows, "spans gives sequence ", i, " ", count,
            " rows, but the query has ", rows);
    total += count;
  }
  require(total == rows, "spans accounts for ", total, " rows, but the query has ", rows);
}

Descs CachedAttention::infer(DescSpan in) const {
  const Desc& query = in[0];
  const Desc& key = in[1];
  require_rank(query, "query", 3, 3);
  require_new_rows(key, in[2]);
  require_same_dtype(key, "key", query, "query");
  require_shape(key, "key", {query.shape[0], key.shape[1], query.shape[2]});
  require(key.shape[1] > 0 && query.shape[1] % key.shape[1] == 0, "the ", query.shape[1],
          " heads of query must be a multiple of the ", key.shape[1], " of key");
  require_dtype(in[3], "spans", DType::i64);
  require_shape(in[3], "spans", {std::ssize(in.subspan(first_cache)), 2});
  for (const Desc& cache : in.subspan(first_cache)) {
    require_cache_for(cache, key);
    require_same_dtype(cache, "a cache", in[first_cache], "the first");
  }
  require(options.window >= 0, "window must be 0 or more, but is ", options.window);
  return {Desc(query.shape, query.dtype)};
}

void CachedAttention::reference(Inputs in, Outputs out) const {
  const int64_t heads = in[0].shape[1];
  const int64_t size = in[0].shape[2];
  std::vector<CacheGeometry> caches;
  for (const Values& cache : in.subspan(first_cache)) caches.emplace_back(cache.shape);
  const int64_t* const spans = in[3].as<int64_t>();
  check_spans(spans, caches, in[0].shape[0]);
  int64_t first_row = 0;
  for (size_t sequence = 0; sequence < caches.size(); first_row += spans[2 * sequence++ + 1]) {
    for_each_index({spans[2 * sequence + 1], heads}, [&](const Dims& index, int64_t i) {
      const SeenRows seen(in, sequence, first_row, index[1] / (heads / in[1].shape[1]));
      const int64_t position = spans[2 * sequence] + index[0];
      const int64_t at = (first_row * heads + i) * size;
      attend_to_rows(seen, first_visible(position), position, scale_for(size),
                     {in[0].as<double>() + at, static_cast<size_t>(size)},
                     out[0].as<double>() + at);
    });
  }
}

// An error in a score is a relative error in its weight.
Rounding CachedAttention::rounding(Inputs in) const {
  double longest = 1;
  double stored = std::max(largest_magnitude(in[1]), largest_magnitude(in[2]));
  for (size_t i = first_cache; i < in.size(); ++i) {
    const int64_t* const span = in[3].as<int64_t>() + 2 * (i - first_cache);
    longest = std::max(longest, static_cast<double>(span[0] + span[1]));
    stored = std::max(stored, largest_magnitude(in[i]));
  }
  const auto size = static_cast<double>(in[0].shape[2]);
  const double score =
      std::fabs(scale_for(in[0].shape[2])) * std::sqrt(size) * typical_magnitude(in[0]) * stored;
  return {longest + size, stored * std::max(score, 1.0)};
}

NDArray key_value_cache(int64_t heads, int64_t head_size, int64_t positions, DType dtype) {
  try {
    require_cache_dtype(dtype);
    require(heads > 0 && head_size > 0 && positions >= 0, "there is no cache of ", heads,
            " heads of size ", head_size, " for ", positions, " positions");
    const int64_t page = checked_multiply(head_size, page_positions);
    return zeros({2, heads, std::max<int64_t>(ceil_div(positions, page_positions), 1), page},
                 dtype);
  } catch (...) {
    rethrow_within("key_value_cache");
  }
}

void write_to_cache(const NDArray& cache, const NDArray& key, const NDArray& value,
                    int64_t position) {
  const NoGrad no_grad;
  apply(WriteToCache{}, {cache, key, value, from_bytes(&position, sizeof position, {}, DType::i64)},
        cache);
}

NDArray cached_attention(const NDArray& query, const NDArray& key, const NDArray& value,
                         const NDArray& spans, const Arrays& caches,
                         const CachedAttentionOptions& options, const Output& out) {
  Arrays inputs{query, key, value, spans};
  inputs.insert(inputs.end(), caches.begin(), caches.end());
  return apply(CachedAttention{options}, inputs, out);
}

}  // namespace tenon
