#pragma once

#include "backends/native/matmul/gemm.hpp"
#include "ops/attention.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {

/// What the forward and backward kernels know of a call.
struct AttentionProblem : ScoreRule {
  /// Asks `kernel` for its inputs as they lie, wherever the loops can read them so.
  AttentionProblem(const AttentionGeometry& geometry, const Call& call, Kernel& kernel);

  HeadStrides query;
  HeadStrides key;
  HeadStrides value;
  /// Of y, or in the backward pass of its gradient.
  HeadStrides y;
  /// Of query, key, value and y. Only the tiled kernel takes halves.
  DType dtype;
  int threads;
};

/// Whether each row of an array with four axes is consecutive in memory and overlaps no other.
bool has_rows(const Desc& desc);

/// Chooses the layout of y for a forward kernel, and gives its strides.
HeadStrides place_result(const Call& call, Kernel& kernel);

Kernel prepare_tiled_attention(const Attention& op, const Call& call);
void implement_blocked_attention(Registry& registry);

}  // namespace tenon::native
