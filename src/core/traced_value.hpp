#pragma once

#include "tenon/sized.hpp"

namespace tenon {

/// What a placeholder stands for.
struct TracedValue {
  TracedValue() = default;
  TracedValue(const TracedValue&) = delete;
  TracedValue& operator=(const TracedValue&) = delete;
  virtual ~TracedValue() = default;

  /// A row-major array that is all of its storage. Throws if the elements are not known.
  virtual const NDArray& materialize() = 0;
  /// Its shape, if some of that may be open. The placeholder's own is then only a sample.
  virtual const sized::Sizes* open_shape() const { return nullptr; }
};

}  // namespace tenon
