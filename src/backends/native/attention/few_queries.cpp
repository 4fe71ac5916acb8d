// Attention for a decoder's step, which reads its keys and values once, where they lie.
//
// The queries of all heads that share a key head are the rows of one task, and a task takes one
// stretch of the keys. The stretches do not depend on the threads, so neither does the result.

#include <algorithm>

#include "backends/native/attention/problem.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/few_queries.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"
#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace few_queries {

/// With heads of 64, that many keys fit the first-level cache while the rows pass over them.
constexpr int64_t stretch_keys = 96;

/// Where things lie in the scratch, in floats. Each row leaves a part for each stretch: its sums of
/// values, then its largest score and the sum of its weights.
struct Spaces {
  explicit Spaces(const AttentionGeometry& sizes)
      : rows(sizes.group() * sizes.queries),
        stretches(ceil_div(sizes.keys, stretch_keys)),
        tasks(sizes.batch * sizes.key_heads * stretches),
        top(round_up(sizes.value_size, 16)),
        part(top + 16),
        per_thread(2 * stretch_keys + round_up(sizes.key_size, 16)) {}

  int64_t rows;
  int64_t stretches;
  int64_t tasks;
  int64_t top;
  int64_t part;
  int64_t per_thread;  ///< The scores of two rows, and a query. These follow all parts.
};

/// Lane i of the result is the sum of all lanes of `vectors[i]`.
HWY_INLINE V sums_of_lanes(V* vectors) {
#pragma GCC unroll 4
  for (int count = lanes / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      const V low = vectors[2 * i];
      const V high = vectors[2 * i + 1];
      vectors[i] = hn::ConcatEven(d, high, low) + hn::ConcatOdd(d, high, low);
    }
  }
  return vectors[0];
}

/// The dot products of a query with `count` keys. It fetches the rows from `ahead` on meanwhile.
template <class T>
HWY_NOINLINE HWY_FLATTEN void score(const float* query, const T* keys, int64_t stride,
                                    int64_t count, int64_t size, const T* ahead, float* scores) {
  for (int64_t first = 0; first < count; first += lanes) {
    const int64_t last = std::min(lanes, count - first) - 1;
    const T* const rows = keys + first * stride;
    V sums[lanes];
    for (V& sum : sums) sum = hn::Zero(d);
    for_vectors(size, [&](int64_t k, auto block) HWY_ATTR {
      const V factor = load(query + k);
      const T* row = rows + k;
#pragma GCC unroll 16
      for (int64_t i = 0; i < lanes; ++i) {
        sums[i] = hn::MulAdd(factor, block.load(row), sums[i]);
        row += i < last ? stride : 0;
      }
      if (ahead == nullptr) return;
      for (size_t line = 0; line < lanes * lanes * sizeof(T); line += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(ahead) + line, 0, 2);
      ahead += lanes * lanes;
    });
    store(sums_of_lanes(sums), scores + first);
  }
}

/// For two rows of weights, the weighted sums of `count` values.
template <class T>
HWY_NOINLINE HWY_FLATTEN void add_values(const float* weights, const T* values, int64_t stride,
                                         int64_t count, int64_t size, const T* ahead,
                                         float* const* parts) {
  for_vectors<float, 4>(size, [&](int64_t column, auto block) HWY_ATTR {
    RegisterTile<2, decltype(block)::vectors> sums;
    for (int64_t key = 0; key < count; ++key) {
      sums.add([&](int row) HWY_ATTR { return all(weights[row * stretch_keys + key]); },
               [&](int v) HWY_ATTR { return block.load(values + key * stride + column, v); });
      if (ahead == nullptr) continue;
      for (size_t line = 0; line < block * sizeof(T); line += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(ahead) + line, 0, 2);
      ahead += block;
    }
    sums.each([&](int row, int v, V sum) HWY_ATTR { store(sum, parts[row] + column + v * lanes); });
  });
}

template <class T>
class Stretches {
 public:
  Stretches(const AttentionProblem& problem, const Buffers& buffers)
      : problem_(problem), sizes_(problem.sizes), buffers_(buffers), spaces_(problem.sizes) {}

  void run() const {
    Tasks tasks(spaces_.tasks, problem_.threads);
    parallel(problem_.threads, [&](int thread, int /*team*/) HWY_ATTR {
      float* const own = part_of(spaces_.tasks, 0) + thread * spaces_.per_thread;
      while (const std::optional<int64_t> task = tasks.next(thread)) attend(*task, own);
    });
    for (int64_t task = 0; task < spaces_.tasks; task += spaces_.stretches) {
      for (int64_t row = 0; row < spaces_.rows; ++row) join(task, row);
    }
  }

 private:
  float* part_of(int64_t task, int64_t row) const {
    return static_cast<float*>(buffers_.scratch) + (task * spaces_.rows + row) * spaces_.part;
  }

  scores::Place place_of(int64_t task, int64_t row) const {
    const int64_t head = task / spaces_.stretches * sizes_.group() + row / sizes_.queries;
    const int64_t first = task % spaces_.stretches * stretch_keys;
    return {head / sizes_.heads, head % sizes_.heads, row % sizes_.queries, first,
            std::min(stretch_keys, sizes_.keys - first)};
  }

  void attend(int64_t task, float* weights) const {
    const scores::Place at = place_of(task, 0);
    const int64_t head = at.head / sizes_.group();
    const T* keys = buffers_.in<T>(1) + problem_.key.offset(at.batch, head, at.first_key);
    const T* values = buffers_.in<T>(2) + problem_.value.offset(at.batch, head, at.first_key);
    // The values arrive during the last row's scores, and the next keys during the last sums.
    for (int64_t first = 0; first < spaces_.rows; first += 2) {
      const int64_t second = std::min(first + 1, spaces_.rows - 1);
      weigh(task, first, keys, first == 0 && second == 0 ? values : nullptr, weights, 0);
      if (second > first)
        weigh(task, second, keys, first == 0 ? values : nullptr, weights, stretch_keys);
      else
        std::copy_n(weights, at.keys, weights + stretch_keys);
      float* const parts[] = {part_of(task, first), part_of(task, second)};
      add_values(weights, values, problem_.value.row, at.keys, sizes_.value_size,
                 second + 1 == spaces_.rows ? keys + at.keys * problem_.key.row : nullptr, parts);
    }
  }

  void weigh(int64_t task, int64_t row, const T* keys, const T* ahead, float* own,
             int64_t offset) const {
    const scores::Place at = place_of(task, row);
    float* const weights = own + offset;
    float* const query = own + 2 * stretch_keys;
    const T* given = buffers_.in<T>(0) + problem_.query.offset(at.batch, at.head, at.query);
    for_vectors(sizes_.key_size, [&](int64_t k, int64_t count) HWY_ATTR {
      store(load(given + k, count) * all(sizes_.scale), query + k);
    });
    score(query, keys, problem_.key.row, at.keys, sizes_.key_size, ahead, weights);
    if (sizes_.soft_cap > 0) scores::apply_soft_cap(sizes_.soft_cap, at.keys, weights);
    scores::hide_keys(problem_, buffers_.inputs + 3, at, weights);
    float* const summary = part_of(task, row) + spaces_.top;
    summary[0] = scores::largest(weights, at.keys, scores::hidden);
    summary[1] =
        hn::ReduceSum(d, scores::exponentiate(scores::shift_for(summary[0]), at.keys, weights));
  }

  /// Brings the parts of a row to one scale, and writes their sum.
  void join(int64_t task, int64_t row) const {
    float top = scores::hidden;
    for (int64_t i = 0; i < spaces_.stretches; ++i)
      top = std::max(top, part_of(task + i, row)[spaces_.top]);
    double total = 0;
    for (int64_t i = 0; i < spaces_.stretches; ++i) {
      float* const summary = part_of(task + i, row) + spaces_.top;
      summary[0] = hn::GetLane(math::exp_bounded(d, all(summary[0]) - scores::shift_for(top)));
      total += summary[0] * summary[1];
    }
    const V factor = all(total == 0 ? 0 : 1 / total);
    const scores::Place at = place_of(task, row);
    T* const y = buffers_.out<T>() + problem_.y.offset(at.batch, at.head, at.query);
    for_vectors(sizes_.value_size, [&](int64_t column, int64_t count) HWY_ATTR {
      V sum = hn::Zero(d);
      for (int64_t i = 0; i < spaces_.stretches; ++i) {
        const float* part = part_of(task + i, row);
        sum = hn::MulAdd(load(part + column), all(part[spaces_.top]), sum);
      }
      store(sum * factor, y + column, count);
    });
  }

  const AttentionProblem& problem_;
  const AttentionGeometry& sizes_;
  const Buffers& buffers_;
  const Spaces spaces_;
};

}  // namespace few_queries

size_t few_queries_scratch(const AttentionProblem& problem) {
  const few_queries::Spaces spaces(problem.sizes);
  return (spaces.tasks * spaces.rows * spaces.part + problem.threads * spaces.per_thread) *
         sizeof(float);
}

void attend_few_queries(const AttentionProblem& problem, const Buffers& buffers) {
  if (problem.dtype == DType::f32) return few_queries::Stretches<float>(problem, buffers).run();
  if (problem.dtype == DType::f16) return few_queries::Stretches<Float16>(problem, buffers).run();
  few_queries::Stretches<BFloat16>(problem, buffers).run();
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(few_queries_scratch);
HWY_EXPORT(attend_few_queries);

Kernel prepare_few_queries(const AttentionGeometry& geometry, const Call& call) {
  decline_unless(call.inputs[0].dtype != DType::f64,
                 "the kernel for a decoder's step computes in f32");
  decline_unless(geometry.queries <= 8, "the kernel for a decoder's step takes at most 8 queries");
  decline_unless(geometry.dropout == 0, "the kernel for a decoder's step has no dropout");
  Kernel kernel = call.row_major_kernel("cached_attention");
  AttentionProblem problem(geometry, call, kernel);
  problem.y = place_result(call, kernel);
  kernel.scratch_bytes = HWY_DYNAMIC_DISPATCH(few_queries_scratch)(problem);
  kernel.run = [problem, attend = HWY_DYNAMIC_POINTER(attend_few_queries)](const Buffers& buffers) {
    attend(problem, buffers);
  };
  return kernel;
}

}  // namespace tenon::native
#endif
