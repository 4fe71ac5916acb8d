#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "core/desc.hpp"

// Between Tenon's descriptions and oneDNN's. Whatever has no counterpart is declined.

namespace tenon {
struct Call;
}

namespace tenon::onednn {

using Algorithm = dnnl::algorithm;
using MemoryDesc = dnnl::memory::desc;

const dnnl::engine& engine();

dnnl::memory::data_type data_type(DType dtype);

/// Declines anything but f32, and bf16 and f16 where the CPU computes in them.
void require_fast_floats(DType dtype);
/// Declines a bf16 layer for inference, unless oneDNN was asked for, where f32 kernels are faster.
/// Each of its weights is multiplied `uses_per_weight` times.
void decline_slow_bf16_layer(const Call& call, int64_t uses_per_weight);

/// `offset` is added to each value: -1 turns a dilation into oneDNN's.
dnnl::memory::dims dims_of(const Dims& dims, int64_t offset = 0);

/// The array as it lies; a scalar has one axis. An absent one gives the empty description.
MemoryDesc describe(const Desc& desc);

/// A row-major array.
MemoryDesc describe(const Shape& shape, DType dtype);

/// The array in whichever layout the primitive prefers.
MemoryDesc describe_any(const Shape& shape, DType dtype);

/// The layout that `desc` gives an array of its own dimensions.
Layout layout_of(const MemoryDesc& desc);

/// The array as it lies if it is row-major, channels-last or blocked; else made dense, in the
/// nearer of the first two. oneDNN's fast kernels know few other layouts.
Desc familiar(const Desc& desc);

/// The layout of the same family as that of `familiar(model)`, for another shape.
Layout layout_like(const Desc& model, const Shape& shape);

}  // namespace tenon::onednn
