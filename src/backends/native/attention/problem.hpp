#pragma once

#include "backends/native/elementwise/dropout.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "ops/attention.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {

/// What the forward and backward kernels know of a call.
struct AttentionProblem : ScoreRule {
  /// Asks `kernel` for its inputs as they lie, wherever the loops can read them so. In the backward
  /// call dy comes first, so that the mask is input 4.
  AttentionProblem(const AttentionGeometry& geometry, const Call& call, Kernel& kernel,
                   size_t mask_index = 3);

  /// That of this run. Without dropout it keeps everything.
  DropoutMask dropout_mask(const Buffers& buffers) const {
    return {sizes.dropout, sizes.dropout > 0 ? *buffers.in<int64_t>(draw) : 0};
  }

  HeadStrides query;
  HeadStrides key;
  HeadStrides value;
  /// Of y, or in the backward pass of its gradient.
  HeadStrides y;
  /// Of query, key, value and y. The blocked kernels take no halves.
  DType dtype;
  int threads;
  size_t draw;  ///< The number of that input.
};

/// Whether each row of an array with four axes is consecutive in memory and overlaps no other.
bool has_rows(const Desc& desc);

/// Chooses the layout of y for a forward kernel, and gives its strides.
HeadStrides place_result(const Call& call, Kernel& kernel);

/// Writes the weights of the query at `index` for its first `keys` into `row`, as
/// `BackendHooks::weigh_scores` does. With a soft cap it also writes the cap's `slopes`, if given.
template <class T>
void weigh_products(const ScoreRule& rule, const void* const* masks, const Dims& index,
                    int64_t keys, const T* products, T* row, T* slopes);

/// Offers a forward kernel for both kinds of attention.
template <Kernel (*prepare)(const AttentionGeometry&, const Call&)>
void offer_forward(Registry& registry, std::string_view name) {
  const auto offer = [&]<class T>(const T& /*kind*/) {
    registry.implement<T>(
        Backend::native,
        [](const T& op, const Call& call) { return prepare(op.geometry(call.inputs), call); },
        name);
  };
  offer(Attention{});
  offer(MaskedAttention{});
}

Kernel prepare_tiled_attention(const AttentionGeometry& geometry, const Call& call);
Kernel prepare_few_queries(const AttentionGeometry& geometry, const Call& call);
void implement_blocked_attention(Registry& registry);
void implement_attention_backward(Registry& registry);

}  // namespace tenon::native
