#include <algorithm>

#include "backends/native/attention/problem.hpp"
#include "backends/native/simd/casts.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"
#include "backends/native/attention/transpose-inl.hpp"
#include "backends/native/matmul/tile-inl.hpp"

// A thread packs one head's keys and values, and then takes a block of queries at a time through
// tiles of keys. Each query keeps its largest score so far and sums relative to that, so that no
// more than one block of scores ever exists.

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

using namespace scores;

constexpr int64_t block_queries = 32;
constexpr int64_t tile_keys = 256;

/// y (+)= a times b, where b and y have rows of whole vectors, and those of b are aligned.
struct Product {
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;
  float* y;
  int64_t y_stride;
  int64_t terms;  ///< At least 1.
  bool adds;
};

template <int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_panel(const Product product, int64_t rows, int64_t column) {
  // Either divides a block of queries.
  constexpr int step = rows_in_registers(Vectors) >= 8 ? 8 : 4;
  for (int64_t row = 0; row < rows; row += step) {
    const float* const a = product.a + row * product.a_stride;
    const float* b = product.b + column;
    RegisterTile<step, Vectors> sums;
    int64_t k = 0;
    do {
      sums.add_from_panel([&](int i) HWY_ATTR { return a[i * product.a_stride + k]; }, b);
      b += product.b_stride;
    } while (++k < product.terms);
    // Earlier sums join last, since each term would otherwise be rounded beside them.
    sums.each([&](int i, int v, V sum) HWY_ATTR {
      float* const to = product.y + (row + i) * product.y_stride + column + v * lanes;
      store(product.adds ? sum + load(to) : sum, to);
    });
  }
}

/// It may compute up to the next multiple of 8 rows.
void multiply(const Product& product, int64_t rows, int64_t columns) {
  constexpr int widest = rows_in_registers(4) >= 4 ? 4 : 3;
  const int64_t vectors = ceil_div(columns, lanes);
  // Panels are about equally wide, since a narrow one has too few sums to keep the pipes full.
  const int64_t panels = ceil_div(vectors, widest);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const auto [begin, end] = share_of(vectors, panel, panels);
    if (end - begin == 1)
      multiply_panel<1>(product, rows, begin * lanes);
    else if (end - begin == 2)
      multiply_panel<2>(product, rows, begin * lanes);
    else if (end - begin == 3)
      multiply_panel<3>(product, rows, begin * lanes);
    else
      multiply_panel<widest>(product, rows, begin * lanes);
  }
}

/// Copies `count` floats times `factor`, and fills the last vector with zeros.
HWY_INLINE void pack_row(const float* from, int64_t count, V factor, float* to) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::Store(hn::Mul(hn::LoadU(d, from + i), factor), d, to + i);
  if (i < count) hn::Store(hn::Mul(load(from + i, count - i), factor), d, to + i);
}

/// Where things lie in one thread's scratch, in floats.
struct Workspace {
  explicit Workspace(const AttentionGeometry& sizes)
      // An odd number of cache lines spreads the rows over all of the cache's sets.
      : tile_stride(round_up(std::min(sizes.keys, tile_keys), 16) | 16),
        query_stride(round_up(sizes.key_size, 16)),
        value_stride(round_up(sizes.value_size, 16)),
        values(ceil_div(sizes.keys, tile_keys) * sizes.key_size * tile_stride),
        queries(values + sizes.keys * value_stride),
        scores(queries + block_queries * query_stride),
        results(scores + block_queries * tile_stride),
        size(results + block_queries * value_stride) {}

  int64_t tile_stride;
  int64_t query_stride;
  int64_t value_stride;
  int64_t values;  ///< The keys come first, each tile transposed.
  int64_t queries;
  int64_t scores;
  int64_t results;
  int64_t size;
};

class Worker {
 public:
  Worker(const AttentionProblem& problem, const Buffers& buffers, int thread)
      : problem_(problem),
        sizes_(problem.sizes),
        buffers_(buffers),
        space_(problem.sizes),
        scratch_(static_cast<float*>(buffers.scratch) + thread * space_.size) {}

  void attend(int64_t batch, int64_t head, int64_t first_query) {
    const int64_t rows = std::min(block_queries, sizes_.queries - first_query);
    pack_head(batch, head / sizes_.group());
    pack_queries(problem_.query.offset(batch, head, first_query), rows);
    const int64_t keys =
        may_skip_ ? std::max<int64_t>(sizes_.visible_keys(first_query + rows - 1), 1) : sizes_.keys;
    for (int64_t first = 0; first < keys; first += tile_keys) {
      const int64_t count = std::min(tile_keys, keys - first);
      multiply({scratch_ + space_.queries, space_.query_stride, key_tile(first), space_.tile_stride,
                score_row(0), space_.tile_stride, sizes_.key_size, false},
               rows, count);
      weigh({batch, head, first_query, first, count}, rows);
      if (sizes_.dropout > 0) drop({batch, head, first_query, first, count}, rows);
      multiply({score_row(0), space_.tile_stride, value_row(first), space_.value_stride,
                result_row(0), space_.value_stride, count, first > 0},
               rows, sizes_.value_size);
    }
    write_results(problem_.y.offset(batch, head, first_query), rows);
  }

 private:
  float* key_tile(int64_t first_key) const {
    return scratch_ + first_key / tile_keys * sizes_.key_size * space_.tile_stride;
  }
  float* value_row(int64_t key) const {
    return scratch_ + space_.values + key * space_.value_stride;
  }
  float* score_row(int64_t row) const {
    return scratch_ + space_.scores + row * space_.tile_stride;
  }
  float* result_row(int64_t row) const {
    return scratch_ + space_.results + row * space_.value_stride;
  }

  /// The floats at `at` in an input: where they lie, or widened into `room`.
  const float* floats_of(size_t input, int64_t at, int64_t count, float* room) const {
    if (!has_halves_) return buffers_.in(input) + at;
    widen_(buffers_.in<uint16_t>(input) + at, 1, count, room);
    return room;
  }

  void pack_keys(int64_t at, int64_t count, float* tile) const {
    const int64_t size = sizes_.key_size;
    if (!has_halves_) {
      return transpose(buffers_.in(1) + at, problem_.key.row, count, size, tile,
                       space_.tile_stride);
    }
    // The queries' place is free until they are packed.
    float* const room = scratch_ + space_.queries;
    for (int64_t first = 0; first < count; first += block_queries) {
      const int64_t rows = std::min(block_queries, count - first);
      for (int64_t row = 0; row < rows; ++row) {
        floats_of(1, at + (first + row) * problem_.key.row, size, room + row * space_.query_stride);
      }
      transpose(room, space_.query_stride, rows, size, tile + first, space_.tile_stride);
    }
  }

  void pack_head(int64_t batch, int64_t head) {
    if (packed_head_ == batch * sizes_.key_heads + head) return;
    packed_head_ = batch * sizes_.key_heads + head;
    for (int64_t first = 0; first < sizes_.keys; first += tile_keys) {
      const int64_t count = std::min(tile_keys, sizes_.keys - first);
      float* tile = key_tile(first);
      for (int64_t k = 0; count % lanes != 0 && k < sizes_.key_size; ++k) {
        hn::Store(hn::Zero(d), d, tile + k * space_.tile_stride + count / lanes * lanes);
      }
      pack_keys(problem_.key.offset(batch, head, first), count, tile);
    }
    for (int64_t key = 0; key < sizes_.keys; ++key) {
      const int64_t at = problem_.value.offset(batch, head, key);
      pack_row(floats_of(2, at, sizes_.value_size, value_row(key)), sizes_.value_size,
               hn::Set(d, 1.0F), value_row(key));
    }
    may_skip_ = sizes_.visible_keys(0) < sizes_.keys && values_are_finite();
  }

  /// Otherwise even a key of weight zero changes the result.
  bool values_are_finite() const {
    auto finite = hn::FirstN(d, lanes);
    for (int64_t key = 0; key < sizes_.keys; ++key) {
      for (int64_t i = 0; i < sizes_.value_size; i += lanes) {
        finite = hn::And(finite, hn::IsFinite(hn::Load(d, value_row(key) + i)));
      }
    }
    return hn::AllTrue(d, finite);
  }

  void pack_queries(int64_t at, int64_t rows) const {
    float* to = scratch_ + space_.queries;
    const int64_t stride = space_.query_stride;
    const V scale = hn::Set(d, static_cast<float>(sizes_.scale));
    for (int64_t row = 0; row < rows; ++row) {
      float* const packed = to + row * stride;
      pack_row(floats_of(0, at + row * problem_.query.row, sizes_.key_size, packed),
               sizes_.key_size, scale, packed);
    }
    std::fill(to + rows * stride, to + round_up(rows, 8) * stride, 0.0F);
  }

  /// Turns a tile's scores into weights, and rescales what earlier tiles gave. Each step goes over
  /// all rows, so that their latencies overlap.
  void weigh(Place place, int64_t rows) {
    float tops[block_queries];
    for (int64_t row = 0; row < rows; ++row, ++place.query) {
      if (sizes_.soft_cap > 0) apply_soft_cap(sizes_.soft_cap, place.keys, score_row(row));
      hide_keys(problem_, buffers_.inputs + 3, place, score_row(row));
    }
    const bool is_first = place.first_key == 0;
    for (int64_t row = 0; row < rows; ++row) {
      tops[row] = largest(score_row(row), place.keys, is_first ? hidden : tops_[row]);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const V shift = shift_for(tops[row]);
      V sums = exponentiate(shift, place.keys, score_row(row));
      if (!is_first) {
        const V decay = math::exp_bounded(d, hn::Sub(hn::Set(d, tops_[row]), shift));
        sums = hn::MulAdd(sums_[row], decay, sums);
        pack_row(result_row(row), sizes_.value_size, decay, result_row(row));
      }
      sums_[row] = sums;
      tops_[row] = tops[row];
    }
  }

  /// The weights have been summed already, so those that are dropped still count in the softmax.
  HWY_NOINLINE void drop(const Place& place, int64_t rows) const {
    const DropoutMask mask = problem_.dropout_mask(buffers_);
    const DropoutLoop<float> loop = dropout_loop<float>();
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = sizes_.first_score(place.batch, place.head, place.query + row);
      loop(mask, score_row(row), score_row(row), place.keys, first + place.first_key, 1);
    }
  }

  void write_results(int64_t at, int64_t rows) const {
    const int64_t size = sizes_.value_size;
    for (int64_t row = 0; row < rows; ++row, at += problem_.y.row) {
      float* const to = has_halves_ ? result_row(row) : buffers_.out() + at;
      const V factor = normaliser<float>(sums_[row]);
      for (int64_t i = 0; i < size; i += lanes) {
        const V results = hn::Mul(hn::Load(d, result_row(row) + i), factor);
        if (i + lanes <= size)
          hn::StoreU(results, d, to + i);
        else
          hn::StoreN(results, d, to + i, size - i);
      }
      if (has_halves_) narrow_(to, 1, size, buffers_.out<uint16_t>() + at);
    }
  }

  const AttentionProblem& problem_;
  const AttentionGeometry& sizes_;
  const Buffers& buffers_;
  const Workspace space_;
  float* const scratch_;
  const bool has_halves_ = is_half(problem_.dtype);
  const Converter widen_ = vector_converter(problem_.dtype, DType::f32);
  const Converter narrow_ = vector_converter(DType::f32, problem_.dtype);
  int64_t packed_head_ = -1;
  bool may_skip_ = false;  ///< Keys that the causal rule hides from a whole block are left out.
  float tops_[block_queries];
  V sums_[block_queries];
};

}  // namespace

size_t attention_scratch(const AttentionProblem& problem) {
  return problem.threads * Workspace(problem.sizes).size * sizeof(float);
}

void attend_all(const AttentionProblem& problem, const Buffers& buffers) {
  const AttentionGeometry& sizes = problem.sizes;
  const int64_t blocks = ceil_div(sizes.queries, block_queries);
  Tasks tasks(sizes.batch * sizes.heads * blocks, problem.threads);
  parallel(problem.threads, [&](int thread, int /*team*/) HWY_ATTR {
    Worker worker(problem, buffers, thread);
    while (const std::optional<int64_t> task = tasks.next(thread)) {
      const int64_t head = *task / blocks;
      worker.attend(head / sizes.heads, head % sizes.heads,
                    from_both_ends(*task % blocks, blocks) * block_queries);
    }
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(attention_scratch);
HWY_EXPORT(attend_all);

Kernel prepare_tiled_attention(const AttentionGeometry& geometry, const Call& call) {
  decline_unless(call.inputs[0].dtype != DType::f64, "the tiled kernel computes in f32");
  Kernel kernel = call.row_major_kernel("tiled_attention");
  AttentionProblem problem(geometry, call, kernel);
  problem.y = place_result(call, kernel);
  kernel.scratch_bytes = HWY_DYNAMIC_DISPATCH(attention_scratch)(problem);
  kernel.run = [problem, attend = HWY_DYNAMIC_POINTER(attend_all)](const Buffers& buffers) {
    attend(problem, buffers);
  };
  return kernel;
}

}  // namespace tenon::native
#endif
