#pragma once

#include "core/inline_vector.hpp"
#include "core/storage.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon {

/// Runs an operator that is not a view, and gives one result per output. Each of `outputs` that
/// has an array is writable, and none has the request `in_place`.
Arrays execute(const Op& op, ArraySpan inputs, std::span<const Output> outputs, bool training);

/// Whether the memory from the first to the last element of each has a byte in common.
bool overlap(const Elements& a, const Elements& b);

/// Converts and packs input `index` of `plan`, which lies at `data` as the plan's call describes.
Buffer prepare_input(const Plan& plan, size_t index, const void* data);

}  // namespace tenon
