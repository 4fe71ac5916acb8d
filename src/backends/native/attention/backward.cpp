#include <algorithm>

#include "backends/native/attention/problem.hpp"
#include "backends/native/matmul/long_gemm.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/attention/scores-inl.hpp"

// The weights are computed again, for a block of queries at a time.

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

using namespace scores;

/// Turns a query's dot products into weights, and the weights' gradients into those of the dot
/// products. `slopes` is a row of scratch; `score_gradients` may be null.
void differentiate_row(const AttentionProblem& problem, const void* mask, const Dims& index,
                       float* weights, float* gradients, float* slopes, float* score_gradients) {
  const int64_t keys = problem.sizes.keys;
  const auto scale = static_cast<float>(problem.sizes.scale);
  const auto cap = static_cast<float>(problem.sizes.soft_cap);
  std::fill(weights + keys, weights + round_up(keys, lanes), 0.0F);
  for (int64_t j = 0; j < keys; ++j) weights[j] *= scale;
  if (cap > 0) {
    apply_soft_cap(cap, keys, weights);
    for (int64_t j = 0; j < keys; ++j) slopes[j] = 1 - weights[j] / cap * (weights[j] / cap);
  }
  hide_keys(problem, mask, {index[0], index[1], index[2], 0, keys}, weights);
  const V factor =
      normaliser(exponentiate(shift_for(largest(weights, keys, hidden)), keys, weights));

  V products = hn::Zero(d);
  for (int64_t j = 0; j < keys; j += lanes) {
    const V weight = hn::Mul(hn::Load(d, weights + j), factor);
    hn::Store(weight, d, weights + j);
    products = hn::MulAdd(weight, hn::LoadN(d, gradients + j, keys - j), products);
  }
  const float mean = hn::ReduceSum(d, products);
  for (int64_t j = 0; j < keys; ++j) gradients[j] = weights[j] * (gradients[j] - mean);
  if (score_gradients != nullptr) std::copy_n(gradients, keys, score_gradients);
  for (int64_t j = 0; j < keys; ++j) gradients[j] *= cap > 0 ? scale * slopes[j] : scale;
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(differentiate_row);

namespace {

constexpr int64_t block_queries = 96;

/// A thread takes whole heads of key and value, so that no two add to one gradient.
struct Backward {
  int64_t stride() const { return round_up(problem.sizes.keys, 16); }
  int64_t block_floats() const { return std::min(block_queries, problem.sizes.queries) * stride(); }
  int64_t thread_floats() const { return 2 * block_floats() + stride(); }

  void operator()(const Buffers& buffers) const {
    const AttentionGeometry& sizes = problem.sizes;
    parallel(problem.threads, [&](int thread, int team) {
      float* scratch = static_cast<float*>(buffers.scratch) + thread * thread_floats();
      const Share share = share_of(sizes.batch * sizes.key_heads, thread, team);
      for (int64_t head = share.begin * sizes.group(); head < share.end * sizes.group(); ++head) {
        for (int64_t query = 0; query < sizes.queries; query += block_queries) {
          run_block(buffers, head / sizes.heads, head % sizes.heads, query, scratch);
        }
      }
    });
  }

  void run_block(const Buffers& buffers, int64_t batch, int64_t head, int64_t first_query,
                 float* scratch) const {
    const AttentionGeometry& sizes = problem.sizes;
    const int64_t rows = std::min(block_queries, sizes.queries - first_query);
    const int64_t keys = sizes.keys;
    const int64_t key_head = head / sizes.group();
    const auto input = [&](size_t index, const HeadStrides& strides, int64_t of_head, int64_t row) {
      return Operand<float>{buffers.in(index) + strides.offset(batch, of_head, row), strides.row};
    };
    const Operand<float> query = input(1, problem.query, head, first_query);
    const Operand<float> key = input(2, problem.key, key_head, 0);
    const Operand<float> value = input(3, problem.value, key_head, 0);
    const Operand<float> dy = input(0, problem.y, head, first_query);
    const int64_t query_row = (batch * sizes.heads + head) * sizes.queries + first_query;
    const int64_t key_row = (batch * sizes.key_heads + key_head) * keys;

    float* weights = scratch;
    float* gradients = weights + block_floats();
    gemm({rows, keys, sizes.key_size}, query, key.transposed(), weights, stride());
    gemm({rows, keys, sizes.value_size}, dy, value.transposed(), gradients, stride());
    for (int64_t row = 0; row < rows; ++row) {
      HWY_DYNAMIC_DISPATCH(differentiate_row)
      (problem, buffers.inputs[4], {batch, head, first_query + row}, weights + row * stride(),
       gradients + row * stride(), gradients + block_floats(),
       writes_scores ? buffers.out(3) + (query_row + row) * keys : nullptr);
    }

    const Into into = first_query == 0 && head % sizes.group() == 0 ? Into::overwrite : Into::add;
    if (float* to = buffers.out(0)) {
      long_gemm({rows, sizes.key_size, keys}, {gradients, stride()}, key,
                to + query_row * sizes.key_size, sizes.key_size);
    }
    if (float* to = buffers.out(1)) {
      gemm({keys, sizes.key_size, rows}, {gradients, 1, stride()}, query,
           to + key_row * sizes.key_size, sizes.key_size, into);
    }
    if (float* to = buffers.out(2)) {
      gemm({keys, sizes.value_size, rows}, {weights, 1, stride()}, dy,
           to + key_row * sizes.value_size, sizes.value_size, into);
    }
  }

  AttentionProblem problem;
  bool writes_scores;
};

}  // namespace

Kernel prepare_attention_backward(const AttentionBackward& op, const Call& call) {
  call.require_floats();
  Kernel kernel = call.row_major_kernel("blocked_gemm");
  const AttentionProblem problem(op.geometry(call.inputs), call, kernel);
  const Backward backward{problem, call.outputs.size() > 3 && call.wanted[3]};
  require_blas_sizes({backward.stride(), problem.sizes.key_size, problem.sizes.value_size,
                      problem.query.row, problem.key.row, problem.value.row, problem.y.row});
  for (size_t i = 0; i < kernel.outputs.size(); ++i) kernel.outputs[i].skipped = !call.wanted[i];
  kernel.scratch_bytes = problem.threads * backward.thread_floats() * sizeof(float);
  kernel.run = backward;
  return kernel;
}

}  // namespace tenon::native
#endif
