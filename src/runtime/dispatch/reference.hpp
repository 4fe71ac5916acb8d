#pragma once

#include "core/inline_vector.hpp"
#include "runtime/dispatch/kernel.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

/// The row-major double or int64_t array that stands for `desc`.
Desc widened(const Desc& desc);

/// Runs an operator's reference, and keeps its widened inputs and outputs.
class ReferenceRun {
 public:
  static size_t scratch_bytes(DescSpan inputs, DescSpan outputs);

  ReferenceRun(const Op& op, DescSpan inputs, const void* const* data, DescSpan outputs,
               void* scratch);

  Inputs inputs() const { return {inputs_.data(), inputs_.size()}; }
  Outputs outputs() const { return {outputs_.data(), outputs_.size()}; }

 private:
  InlineVector<Values> inputs_;
  InlineVector<Values> outputs_;
};

/// The kernel that takes every valid call, in any layout.
Kernel reference_kernel(const OpPointer& op, const Call& call);

}  // namespace tenon
