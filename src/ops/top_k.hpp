#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/top_k.hpp"

namespace tenon {

struct TopK {
  static constexpr OpNames names{"top_k", "x", "values indices", "k axis largest", "indices"};
  int64_t k = 1;
  TopKOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
