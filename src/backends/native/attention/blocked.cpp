// Attention on the BLAS, which holds the weights of a block of queries at a time. It serves f64
// and the backward pass.

#include <algorithm>

#include "backends/native/attention/problem.hpp"
#include "backends/native/matmul/long_gemm.hpp"
#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/blocked.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// As `BackendHooks::weigh_scores`. With a soft cap it also writes the cap's `slopes`, if given.
template <class T>
HWY_FLATTEN void weigh_row(const ScoreRule& rule, const void* const* masks, const Dims& index,
                           const T* products, T* row, T* slopes) {
  const int64_t keys = rule.sizes.keys;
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

/// Turns the gradients of a query's weights into those of its dot products. `score_gradients` may
/// be null.
template <class T>
HWY_FLATTEN void differentiate_row(const AttentionGeometry& sizes, const T* weights,
                                   const T* slopes, T* gradients, T* score_gradients) {
  VecOf<T> products = all<T>(0);
  for_vectors<T>(sizes.keys, [&](int64_t j, int64_t count) HWY_ATTR {
    products = hn::MulAdd(load(weights + j), load(gradients + j, count), products);
  });
  const VecOf<T> mean = hn::SumOfLanes(TagOf<T>(), products);
  const VecOf<T> scale = all<T>(sizes.scale);
  for_vectors<T>(sizes.keys, [&](int64_t j, int64_t count) HWY_ATTR {
    const VecOf<T> gradient = load(weights + j) * (load(gradients + j, count) - mean);
    if (score_gradients != nullptr) store(gradient, score_gradients + j, count);
    store(gradient * (sizes.soft_cap > 0 ? scale * load(slopes + j) : scale), gradients + j);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

namespace {

constexpr int64_t blocked_queries = 96;

template <class T>
struct ScoreBlocks {
  explicit ScoreBlocks(const AttentionProblem& given) : problem(given) {
    require_blas_sizes({stride(), problem.sizes.key_size, problem.sizes.value_size,
                        problem.query.row, problem.key.row, problem.value.row, problem.y.row});
  }

  int64_t stride() const { return round_up(problem.sizes.keys, 16); }
  int64_t block_size() const { return std::min(blocked_queries, problem.sizes.queries) * stride(); }

  static void weigh(const ScoreRule& rule, const void* const* masks, const Dims& index,
                    const T* products, T* row, T* slopes) {
    HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(weigh_row<T>)(rule, masks, index, products, row, slopes);
  }

  AttentionProblem problem;
};

template <class T>
Kernel prepare_blocked_as(const AttentionGeometry& geometry, const Call& call) {
  Kernel kernel = call.row_major_kernel("blocked_gemm");
  AttentionProblem placed(geometry, call, kernel);
  placed.y = place_result(call, kernel);
  const ScoreBlocks<T> blocks(placed);
  kernel.scratch_bytes = placed.threads * blocks.block_size() * sizeof(T);
  kernel.run = [blocks](const Buffers& buffers) {
    const AttentionProblem& problem = blocks.problem;
    const AttentionGeometry& sizes = problem.sizes;
    const int64_t stride = blocks.stride();
    const Shape tasks{sizes.batch, sizes.heads, ceil_div(sizes.queries, blocked_queries)};
    share_out(problem.threads, tasks.product(), [&](int thread, Share share) {
      T* const weights = static_cast<T*>(buffers.scratch) + thread * blocks.block_size();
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
        for (T* row = weights; row < weights + rows * stride; row += stride, ++index[2])
          blocks.weigh(problem, buffers.inputs + 3, index, row, row, nullptr);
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

/// A thread takes whole heads of key and value, so that no two add to one gradient.
template <class T>
struct AttentionGradient : ScoreBlocks<T> {
  using ScoreBlocks<T>::problem;
  using ScoreBlocks<T>::stride;
  using ScoreBlocks<T>::block_size;

  int64_t thread_size() const { return 2 * block_size() + stride(); }

  void operator()(const Buffers& buffers) const {
    const AttentionGeometry& sizes = problem.sizes;
    parallel(problem.threads, [&](int thread, int team) {
      T* scratch = static_cast<T*>(buffers.scratch) + thread * thread_size();
      const Share share = share_of(sizes.batch * sizes.key_heads, thread, team);
      for (int64_t head = share.begin * sizes.group(); head < share.end * sizes.group(); ++head) {
        for (int64_t query = 0; query < sizes.queries; query += blocked_queries) {
          run_block(buffers, head / sizes.heads, head % sizes.heads, query, scratch);
        }
      }
    });
  }

  void run_block(const Buffers& buffers, int64_t batch, int64_t head, int64_t first_query,
                 T* scratch) const {
    const AttentionGeometry& sizes = problem.sizes;
    const int64_t rows = std::min(blocked_queries, sizes.queries - first_query);
    const int64_t keys = sizes.keys;
    const int64_t key_head = head / sizes.group();
    const auto input = [&](size_t index, const HeadStrides& strides, int64_t of_head, int64_t row) {
      return Operand<T>{buffers.in<T>(index) + strides.offset(batch, of_head, row), strides.row};
    };
    const Operand<T> query = input(1, problem.query, head, first_query);
    const Operand<T> key = input(2, problem.key, key_head, 0);
    const Operand<T> value = input(3, problem.value, key_head, 0);
    const Operand<T> dy = input(0, problem.y, head, first_query);
    const int64_t query_row = (batch * sizes.heads + head) * sizes.queries + first_query;
    const int64_t key_row = (batch * sizes.key_heads + key_head) * keys;

    T* weights = scratch;
    T* gradients = weights + block_size();
    gemm({rows, keys, sizes.key_size}, query, key.transposed(), weights, stride());
    gemm({rows, keys, sizes.value_size}, dy, value.transposed(), gradients, stride());
    for (int64_t row = 0; row < rows; ++row) {
      T* const own = weights + row * stride();
      T* const slopes = gradients + block_size();
      this->weigh(problem, buffers.inputs + 4, {batch, head, first_query + row}, own, own, slopes);
      HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(differentiate_row<T>)
      (sizes, own, slopes, gradients + row * stride(),
       writes_scores ? buffers.out<T>(3) + (query_row + row) * keys : nullptr);
    }

    const Into into = first_query == 0 && head % sizes.group() == 0 ? Into::overwrite : Into::add;
    if (T* to = buffers.out<T>(0)) {
      long_gemm({rows, sizes.key_size, keys}, Operand<T>{gradients, stride()}, key,
                to + query_row * sizes.key_size, sizes.key_size);
    }
    if (T* to = buffers.out<T>(1)) {
      gemm({keys, sizes.key_size, rows}, {gradients, 1, stride()}, query,
           to + key_row * sizes.key_size, sizes.key_size, into);
    }
    if (T* to = buffers.out<T>(2)) {
      gemm({keys, sizes.value_size, rows}, {weights, 1, stride()}, dy,
           to + key_row * sizes.value_size, sizes.value_size, into);
    }
  }

  bool writes_scores;
};

template <class T>
Kernel prepare_attention_backward(const AttentionBackward& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("blocked_gemm");
  const AttentionProblem problem(op.geometry(call.inputs), call, kernel, 4);
  const AttentionGradient<T> backward{ScoreBlocks<T>(problem),
                                      call.outputs.size() > 3 && call.wanted[3]};
  for (size_t i = 0; i < kernel.outputs.size(); ++i) kernel.outputs[i].skipped = !call.wanted[i];
  kernel.scratch_bytes = problem.threads * backward.thread_size() * sizeof(T);
  kernel.run = backward;
  return kernel;
}

}  // namespace

void implement_blocked_attention(Registry& registry) {
  offer_forward<prepare_blocked>(registry, "blocked");
  offer_for_reals<prepare_attention_backward<float>, prepare_attention_backward<double>>(registry);
  registry.hooks.weigh_scores = [](const ScoreRule& rule, const void* mask, const Dims& index,
                                   const float* products, float* row) {
    ScoreBlocks<float>::weigh(rule, &mask, index, products, row, nullptr);
  };
}

}  // namespace tenon::native
#endif
