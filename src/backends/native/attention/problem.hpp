#pragma once

#include "backends/native/matmul/gemm.hpp"
#include "ops/attention.hpp"

namespace tenon::native {

/// Where the elements of a [batch, heads, length, size] array lie.
struct HeadStrides {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 0;

  int64_t offset(int64_t batch_index, int64_t head_index, int64_t row_index = 0) const {
    return batch_index * batch + head_index * head + row_index * row;
  }
};

/// What the forward and backward kernels know of a call.
struct AttentionProblem {
  /// Asks `kernel` for its inputs as they lie, wherever the loops can read them so.
  AttentionProblem(const AttentionGeometry& geometry, const Call& call, Kernel& kernel);

  AttentionGeometry sizes;
  HeadStrides query;
  HeadStrides key;
  HeadStrides value;
  /// Of y, or in the backward pass of its gradient.
  HeadStrides y;
  /// As broadcast to the scores.
  HeadStrides mask;
  bool mask_is_bool = false;
  /// Of query, key, value and y. Only the forward kernel takes it.
  bool is_bf16 = false;
  int threads;
};

/// The strides with which `desc` reads as an array of `shape`.
HeadStrides head_strides(const Desc& desc, const Shape& shape);

/// Whether each row of an array with four axes is consecutive in memory and overlaps no other.
bool has_rows(const Desc& desc);

Kernel prepare_attention(const Attention& op, const Call& call);
Kernel prepare_attention_backward(const AttentionBackward& op, const Call& call);

}  // namespace tenon::native
