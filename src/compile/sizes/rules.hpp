#pragma once

#include "compile/graph.hpp"

namespace tenon {

/// Has the trace hold only while `size` is 0, or 1, or more, as it is now. Broadcasting and many
/// shortcuts turn on that, so an open axis always has at least 2.
void tell_small_apart(const Size& size);

/// The shapes of a call's results, which `infer` has given as `samples` for the present sizes.
std::vector<Sizes> result_shapes(SizeTable& table, const Op& op, const std::vector<Value*>& inputs,
                                 const Descs& samples);

/// The shape to which both broadcast, given that they do.
Sizes broadcast_sizes(const Sizes& a, const Sizes& b);

}  // namespace tenon
