#pragma once

#include <span>

#include "runtime/operator/op.hpp"

namespace tenon {

/// The arrays of a call, as a braced list or a vector. An undefined one is an input left out.
struct ArraySpan : std::span<const NDArray> {
  using std::span<const NDArray>::span;
  ArraySpan(std::initializer_list<NDArray> arrays) : span(arrays.begin(), arrays.size()) {}
};

/// Runs an operator: finds its kernel, converts what must be, serves the requests, tells observers
/// and records for gradients. Outputs beyond `outputs` are new arrays; a skipped one is returned as
/// it was given.
Arrays dispatch(const Op& op, ArraySpan inputs, std::span<const Output> outputs = {});

/// As `dispatch`, for the first result alone.
NDArray dispatch_one(const Op& op, ArraySpan inputs, const Output& output = {});

/// `apply(Softmax{axis}, {x}, out)`. It is an object so that lookup never finds std::apply.
inline constexpr auto apply = []<class T>(const T& op, ArraySpan inputs, const Output& out = {}) {
  return dispatch_one(OpOf<T>(op), inputs, out);
};

/// As `apply`, for an operator with several outputs.
template <class T>
Arrays apply_all(const T& op, ArraySpan inputs, const std::vector<Output>& outputs = {}) {
  return dispatch(OpOf<T>(op), inputs, outputs);
}

}  // namespace tenon
