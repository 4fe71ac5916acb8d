#pragma once

#include "core/array.hpp"
#include "runtime/dispatch/apply.hpp"

// How `dispatch` hands calls to the layers above it.

namespace tenon {

/// Takes this thread's calls in place of running them.
class Tracer {
 public:
  virtual Arrays trace(const Op& op, ArraySpan inputs, std::span<const Output> outputs) = 0;

 protected:
  ~Tracer() = default;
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

/// False inside NoGrad.
bool is_recording_gradients();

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

/// Defined in autograd/. Before a call with an array that requires gradients: throws if the call
/// cannot be recorded, else gives its node, or null if no gradient flows through it.
std::shared_ptr<GradientNode> begin_recording(const Op& op, ArraySpan inputs,
                                              std::span<const Output> outputs);

/// Defined in autograd/. After the call: makes the node the origin of its results.
void finish_recording(const std::shared_ptr<GradientNode>& node, std::span<NDArray> results,
                      std::span<const Output> outputs);

}  // namespace tenon
