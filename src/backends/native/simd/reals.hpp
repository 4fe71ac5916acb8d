#pragma once

#include "runtime/dispatch/registry.hpp"

namespace tenon::native {

/// Offers a kernel that is a template over float and double, by its two `prepare` functions.
template <auto ForFloat, auto ForDouble>
void offer_for_reals(Registry& registry, std::string_view name = {}) {
  [&]<class Op>(Kernel (* /*unused*/)(const Op&, const Call&)) {
    const auto prepare = [](const Op& op, const Call& call) {
      return (call.require_reals() == DType::f64 ? ForDouble : ForFloat)(op, call);
    };
    registry.implement<Op>(Backend::native, prepare, name);
  }(ForFloat);
}

}  // namespace tenon::native
