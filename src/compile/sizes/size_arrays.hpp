#pragma once

#include "compile/graph.hpp"

// Arrays that follow from sizes and constants alone, such as a shape, a mask or positions.

namespace tenon {

/// Whether an array is small and integer, so that its elements can be held as sizes.
bool can_hold_sizes(const Desc& desc);

/// The elements of such an array.
Sizes elements_as_sizes(const NDArray& array);

/// An array of `desc` with these elements.
NDArray array_of(const Desc& desc, std::span<const int64_t> elements);

/// The elements of a call's result as sizes, if it moves or combines sizes and small constants.
std::optional<Sizes> compute_on_sizes(const Op& op, const std::vector<Value*>& inputs,
                                      const Desc& result);

/// The elements of an i64 value that follows from sizes, as new unknowns.
Sizes compute_per_call(SizeTable& table, const Value& value);

/// The present elements of such a value, of any dtype. The trace then holds only for these.
NDArray read_and_fix(SizeTable& table, const Value& value);

}  // namespace tenon
