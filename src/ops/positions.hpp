#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/indexing.hpp"

// From positions to a mask, and back.

namespace tenon {

struct OneHot {
  static constexpr OpNames names{"one_hot", "indices", "y",
                                 "classes axis dtype allow_out_of_range"};
  int64_t classes = 0;
  OneHotOptions options;

  /// The class that `index` names; -1 if it is out of range and may be.
  int64_t class_of(int64_t index) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

/// indices [rank, size of x] has `count` columns of results, and zeros after them.
struct NonZero {
  static constexpr OpNames names{"nonzero", "x", "indices count"};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
