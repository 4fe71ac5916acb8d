#include "onnx/typed_function.hpp"

#include <algorithm>

#include "onnx/lower.hpp"
#include "onnx/segments.hpp"

namespace tenon::onnx {

std::optional<Traits> TypedFunction::traits() const {
  const std::string body = function_body(node_, std::vector(node_.inputs.size(), DType::f32));
  if (body.empty()) return std::nullopt;
  const Lowered trial = lower_function(body, node_);
  if (!trial.unsupported.empty()) return std::nullopt;
  Program& program = *trial.program;
  if (std::ranges::any_of(program.steps, &Step::is_eager) ||
      node_.inputs.size() > InputSet::capacity) {
    return Traits{.is_dynamic = true};
  }
  plan_segments(program);
  Traits result;
  for (size_t input = 0, next = 0; input < node_.inputs.size(); ++input) {
    if (node_.inputs[input] && program.values[program.main.inputs[next++]].is_needed) {
      result.reads.insert(input);
    }
  }
  return result;
}

std::shared_ptr<const Program> TypedFunction::body_for(
    const Arrays& inputs, const std::optional<CompileOptions>& options) const {
  std::vector<DType> dtypes;
  for (const NDArray& input : inputs)
    dtypes.push_back(input.defined() ? input.dtype() : DType::f32);
  const std::lock_guard lock(mutex_);
  if (const auto found = bodies_.find(dtypes); found != bodies_.end()) return found->second;
  const std::string body = function_body(node_, dtypes);
  if (body.empty()) fail<Unsupported>({"ONNX defines no function body for such inputs"});
  Lowered lowered = lower_function(body, node_);
  if (!lowered.unsupported.empty()) {
    fail<Unsupported>({"its function body needs ", listed(lowered.unsupported)});
  }
  lowered.program->options = options;
  plan_segments(*lowered.program);
  return bodies_[dtypes] = std::move(lowered.program);
}

}  // namespace tenon::onnx
