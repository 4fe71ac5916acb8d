#include "onnx/operators/no_iterations.hpp"

#include <algorithm>
#include <utility>

#include "tenon/creation.hpp"

namespace tenon::onnx {
namespace {

thread_local bool is_trying = false;

class Trial {
 public:
  Trial() : was_trying_(std::exchange(is_trying, true)) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() { is_trying = was_trying_; }

 private:
  bool was_trying_;
};

bool is_complete(const ValueInfo& output) {
  return output.dtype && output.shape &&
         std::ranges::all_of(*output.shape, [](const Dimension& axis) { return axis.size >= 0; });
}

NDArray never_empty(const NDArray& x) {
  if (x.size() > 0) return x;
  Shape shape = x.shape();
  std::ranges::replace(shape, 0, 1);
  return zeros(shape, x.dtype());
}

// The body's outputs, or none if it does not suit arguments that the model never gives it.
Items tried(const Call& call, const Items& arguments) {
  const Trial trial;
  try {
    return call.run_graph("body", arguments);
  } catch (const InvalidArgument&) {
    return {};
  } catch (const Unsupported&) {
    return {};
  }
}

Items examples(const Call& call, Items arguments) {
  Items results = tried(call, arguments);
  if (!results.empty()) return results;
  // A loop often makes no trip because what it would index is empty.
  for (Item& argument : arguments) {
    if (argument.array.defined()) argument = never_empty(argument.array);
  }
  return tried(call.with_each(never_empty), arguments);
}

NDArray none_of(const ValueInfo& declared, const NDArray& example) {
  Shape shape = example.defined() ? example.shape() : Shape();
  if (declared.shape) {
    const std::vector<Dimension>& axes = *declared.shape;
    if (shape.size() != axes.size()) shape = Dims::filled(axes.size(), 0);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].size >= 0) shape[axis] = axes[axis].size;
    }
  }
  return empty(Shape{0}.joined(shape),
               example.defined() ? example.dtype() : declared.dtype.value_or(DType::f32));
}

}  // namespace

Items no_iterations(const Call& call, const Items& arguments, size_t first) {
  const std::vector<ValueInfo>& declared = call.declared_outputs("body");
  const auto skipped = static_cast<ptrdiff_t>(std::min(first, declared.size()));
  const bool is_declared = std::all_of(declared.begin() + skipped, declared.end(), is_complete);
  Items results = is_declared ? Items() : examples(call, arguments);
  results.resize(declared.size());
  for (size_t output = first; output < results.size(); ++output) {
    results[output] = none_of(declared[output], results[output].array);
  }
  return results;
}

bool is_trying_a_body() { return is_trying; }

}  // namespace tenon::onnx
