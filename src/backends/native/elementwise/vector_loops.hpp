#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tenon/dtype.hpp"

namespace tenon::native {

/// An attribute, as floating and as integer loops meet it.
struct Parameter {
  double real = 0;
  int64_t whole = 0;
};

/// Consecutive elements of up to three inputs, and of an output that may be one of them.
struct Stretch {
  const void* in[3] = {};
  /// An input that repeats is a single element.
  bool repeats[3] = {};
  void* out = nullptr;
  int64_t count = 0;
  Parameter alpha = {};
  Parameter beta = {};
};

/// An elementwise operator's loop for one dtype, which takes whole vectors only.
struct WholeVectors {
  void (*run)(const Stretch&) = nullptr;
  int64_t lanes = 0;
  /// Per element, as `grain_for` counts it.
  int cost = 1;
  size_t inputs = 0;
  /// The first input is bool.
  bool selects = false;
  bool gives_bool = false;
};

/// The loop of the operator with this name; its `run` is null if there is none.
WholeVectors find_whole_vectors(std::string_view name, DType dtype);

}  // namespace tenon::native
