// Attention on the BLAS, which holds the weights of a block of queries at a time. It serves f64.

#include <algorithm>

#include "backends/native/attention/problem.hpp"
#include "backends/native/matmul/long_gemm.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/blocked.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_FLATTEN void weigh_row(const ScoreRule& rule, const void* const* masks, const Dims& index,
                           int64_t keys, const T* products, T* row, T* slopes) {
  const double cap = rule.sizes.soft_cap;
  for_vectors<T>(keys, [&](int64_t j, int64_t count) HWY_ATTR {
    store(load(products + j, count) * all<T>(rule.sizes.scale), row + j);
  });
  if (cap > 0) scores::apply_soft_cap(cap, keys, row);
  for (int64_t j = 0; cap > 0 && slopes != nullptr && j < keys; j += lanes_of<T>) {
    const VecOf<T> squashed = load(row + j) / all<T>(cap);
    store(hn::NegMulAdd(squashed, squashed, all<T>(1)), slopes + j);
  }
  scores::hide_keys(rule, masks, {index[0], index[1], index[2], 0, keys}, row);
  const VecOf<T> shift = scores::shift_for(scores::largest<T>(row, keys, scores::hidden));
  // Each stretch starts its sums afresh, so that many keys do not make them drift.
  constexpr int64_t stretch = 4096;
  VecOf<T> sums = all<T>(0);
  for (int64_t j = 0; j < keys; j += stretch)
    sums = sums + scores::exponentiate(shift, std::min(stretch, keys - j), row + j);
  const VecOf<T> factor = scores::normaliser<T>(sums);
  for (int64_t j = 0; j < keys; j += lanes_of<T>) store(load(row + j) * factor, row + j);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
void weigh_products(const ScoreRule& rule, const void* const* masks, const Dims& index,
                    int64_t keys, const T* products, T* row, T* slopes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(weigh_row<T>)(rule, masks, index, keys, products, row, slopes);
}

template void weigh_products(const ScoreRule&, const void* const*, const Dims&, int64_t,
                             const float*, float*, float*);
template void weigh_products(const ScoreRule&, const void* const*, const Dims&, int64_t,
                             const double*, double*, double*);

namespace {

constexpr int64_t blocked_queries = 96;

template <class T>
Kernel prepare_blocked_as(const AttentionGeometry& geometry, const Call& call) {
  Kernel kernel = call.row_major_kernel("blocked_gemm");
  AttentionProblem problem(geometry, call, kernel);
  problem.y = place_result(call, kernel);
  const int64_t stride = round_up(geometry.keys, 16);
  require_blas_sizes({stride, geometry.key_size, geometry.value_size, problem.query.row,
                      problem.key.row, problem.value.row, problem.y.row});
  const int64_t block_size = std::min(blocked_queries, geometry.queries) * stride;
  kernel.scratch_bytes = problem.threads * block_size * sizeof(T);
  kernel.run = [=](const Buffers& buffers) {
    const AttentionGeometry& sizes = problem.sizes;
    const DropoutMask kept = problem.dropout_mask(buffers);
    const Shape tasks{sizes.batch, sizes.heads, ceil_div(sizes.queries, blocked_queries)};
    share_out(problem.threads, tasks.product(), [&](int thread, Share share) {
      T* const weights = static_cast<T*>(buffers.scratch) + thread * block_size;
      for (int64_t task = share.begin; task < share.end; ++task) {
        Dims index = index_at(task, tasks);
        const int64_t first = index[2] *= blocked_queries;
        const int64_t rows = std::min(blocked_queries, sizes.queries - first);
        const auto shared = [&](size_t input, const HeadStrides& at) {
          return Operand<T>{buffers.in<T>(input) + at.offset(index[0], index[1] / sizes.group()),
                            at.row};
        };
        gemm(
            {rows, sizes.keys, sizes.key_size},
            {buffers.in<T>(0) + problem.query.offset(index[0], index[1], first), problem.query.row},
            shared(1, problem.key).transposed(), weights, stride);
        for (T* row = weights; row < weights + rows * stride; row += stride, ++index[2]) {
          weigh_products<T>(problem, buffers.inputs + 3, index, sizes.keys, row, row, nullptr);
          const int64_t position = sizes.first_score(index[0], index[1], index[2]);
          if (sizes.dropout > 0) dropout_loop<T>()(kept, row, row, sizes.keys, position, 1);
        }
        long_gemm({rows, sizes.value_size, sizes.keys}, Operand<T>{weights, stride},
                  shared(2, problem.value),
                  buffers.out<T>() + problem.y.offset(index[0], index[1], first),
                  rows > 1 ? problem.y.row : sizes.value_size);
      }
    });
  };
  return kernel;
}

Kernel prepare_blocked(const AttentionGeometry& geometry, const Call& call) {
  return call.require_reals() == DType::f64 ? prepare_blocked_as<double>(geometry, call)
                                            : prepare_blocked_as<float>(geometry, call);
}

}  // namespace

void implement_blocked_attention(Registry& registry) {
  offer_forward<prepare_blocked>(registry, "blocked");
  registry.hooks.weigh_scores = [](const ScoreRule& rule, const void* mask, const Dims& index,
                                   const float* products, float* row) {
    weigh_products<float>(rule, &mask, index, rule.sizes.keys, products, row, nullptr);
  };
}

}  // namespace tenon::native
#endif
