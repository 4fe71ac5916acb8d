#pragma once

#include "core/array.hpp"
#include "runtime/apply.hpp"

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

/// Defined in autograd/. Before a call with an array that requires gradients: throws if the call
/// cannot be recorded, else gives its node, or null if no gradient flows through it.
std::shared_ptr<GradientNode> begin_recording(const Op& op, ArraySpan inputs,
                                              std::span<const Output> outputs);

/// Defined in autograd/. After the call: makes the node the origin of its results.
void finish_recording(const std::shared_ptr<GradientNode>& node, std::span<NDArray> results,
                      std::span<const Output> outputs);

}  // namespace tenon
