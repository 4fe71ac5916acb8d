#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tenon/dtype.hpp"

namespace tenon::native {

/// Consecutive elements of up to three inputs, and of an output that may be one of them.
struct Stretch {
  const void* in[3] = {};
  /// An input that repeats is a single element.
  bool repeats[3] = {};
  void* out = nullptr;
  int64_t count = 0;
  float alpha = 0;
  float beta = 0;
};

/// An elementwise operator on f32 operands.
struct VectorLoop {
  std::string_view name;
  void (*run)(const Stretch&) = nullptr;
  /// Per element, as `grain_for` counts it.
  int cost = 1;
};

/// The loop of the operator with this name; its `run` is null if there is none.
VectorLoop find_vector_loop(std::string_view name);

/// Runs `loop` on a stretch in which the floating elements are bf16. `dtypes` are the inputs'.
void run_in_bf16(const VectorLoop& loop, const Stretch& stretch, std::span<const DType> dtypes,
                 DType result);

}  // namespace tenon::native
