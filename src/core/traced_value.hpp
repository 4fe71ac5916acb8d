#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// What a placeholder stands for.
struct TracedValue {
  TracedValue() = default;
  TracedValue(const TracedValue&) = delete;
  TracedValue& operator=(const TracedValue&) = delete;
  virtual ~TracedValue() = default;

  /// A row-major array that is all of its storage. Throws if the elements are not known.
  virtual const NDArray& materialize() = 0;
};

}  // namespace tenon
