#pragma once

#include "ops/cached_attention.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// An f32 array [rows, heads, head size] whose last axis is contiguous.
struct HeadRows {
  /// Has the kernel take this input so, and where it lies if it can.
  static HeadRows ask_for(Kernel& kernel, const Call& call, size_t input);

  const float* at(const Buffers& buffers, int64_t row, int64_t head) const {
    return buffers.in(input) + row * row_stride + head * head_stride;
  }

  size_t input;
  int64_t row_stride;
  int64_t head_stride;
};

/// Writes one position's key and value of one head into a cache, rounded to its dtype.
using PositionWriter = void (*)(const CacheGeometry& geometry, void* cache, int64_t head,
                                int64_t position, const float* key, const float* value);

PositionWriter position_writer(DType cache);

}  // namespace tenon::native
