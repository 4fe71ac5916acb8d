#pragma once

#include "core/buffer.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/reference.hpp"

namespace tenon {

/// Check mode for one call. It is made before the kernel runs, which may overwrite an input.
class Check {
 public:
  /// `inputs` lie as `plan.call` describes them.
  Check(const Plan& plan, const void* const* inputs);

  /// Throws CheckFailure unless `outputs`, as the kernel wrote them, agree with the reference.
  void compare(const void* const* outputs) const;

 private:
  void compare_one(size_t index, const void* data, const Rounding& rounding) const;

  const Plan& plan_;
  Buffer memory_;
  ReferenceRun reference_;
};

}  // namespace tenon
