#pragma once

#include "core/array.hpp"
#include "core/function_ref.hpp"
#include "runtime/dispatch/apply.hpp"

// How `dispatch` hands calls to the layers above it.

namespace tenon {

/// Takes this thread's calls in place of running them.
class Tracer {
 public:
  virtual Arrays trace(const Op& op, ArraySpan inputs, std::span<const Output> outputs) = 0;
  /// What `grad` gives for these.
  virtual Arrays trace_gradients(const NDArray& output, const NDArray& seed,
                                 const Arrays& inputs) = 0;
  /// A placeholder for a captured array that each run must read, since it changes between runs.
  virtual NDArray trace_variable(const NDArray& array) = 0;

 protected:
  ~Tracer() = default;
};

/// A call of a compiled function, as it is recorded. It finishes its gradients one by one.
class ProgramCall : public Op {
 public:
  using Deliver = FunctionRef<void(size_t input, NDArray gradient)>;

  virtual void pass_back(const GradientArgs& args, Deliver deliver) const = 0;
};

/// Installs a tracer, or none, on this thread for as long as it lives.
class TracerScope {
 public:
  explicit TracerScope(Tracer* tracer);
  TracerScope(const TracerScope&) = delete;
  TracerScope& operator=(const TracerScope&) = delete;
  ~TracerScope();

 private:
  Tracer* previous_;
};

Tracer* current_tracer();

/// Why a result that a trace has computed at once is read-only. The trace itself may overwrite it.
inline constexpr char folded_result[] = "it is a constant";

/// False inside NoGrad.
bool is_recording_gradients();

/// Whether a gradient may later be asked to pass from a call on this array back to it.
bool may_need_gradient(const NDArray& array);

/// Records gradients on this thread for as long as it lives, even inside NoGrad.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

 private:
  bool was_recording_;
};

/// Defined in autograd/. Whether a gradient can arrive at this output of the operator.
bool carries_gradient(const Op& op, size_t index, const NDArray& output);

/// Defined in autograd/. A node that no call made.
std::shared_ptr<GradientNode> make_leaf();

/// Defined in autograd/. All that a gradient would reach if it went on from this array.
Cut cut_behind(const NDArray& array);

/// Defined in autograd/. A program may use a compiled function's results in ways that cannot be
/// recorded, provided that it asks for no gradient through them. These say whether an array is such
/// a result that was overwritten, and whether a call writes such results where none can be
/// recorded.
bool has_lost_its_origin(const NDArray& array);
bool must_be_cut(const Op& op, ArraySpan inputs, std::span<const Output> outputs);

/// Defined in autograd/. Before a call with an array that requires gradients: throws if the call
/// cannot be recorded, else gives its node, or null if no gradient flows through it.
std::shared_ptr<GradientNode> begin_recording(const Op& op, ArraySpan inputs,
                                              std::span<const Output> outputs);

/// Defined in autograd/. After the call: makes the node the origin of its results.
void finish_recording(const std::shared_ptr<GradientNode>& node, std::span<NDArray> results,
                      std::span<const Output> outputs);

}  // namespace tenon
