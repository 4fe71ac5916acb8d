#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/sorting.hpp"

namespace tenon {

struct SearchSorted {
  static constexpr OpNames names{"searchsorted", "sorted values", "indices", "side"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own, .jumps = true};
  Side side = Side::left;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

constexpr NameList names_of(Side /*unused*/) { return "left right"; }

}  // namespace tenon
