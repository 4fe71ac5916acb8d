#include "core/copy.hpp"

#include "core/strided_loop.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon::native {
namespace {

Kernel prepare_copy(const Copy& /*op*/, const Call& call) {
  Kernel kernel = call.as_given_kernel("strided_copy");
  kernel.run = [from = call.inputs[0], to = call.outputs[0]](const Buffers& buffers) {
    copy_elements(from, buffers.inputs[0], to, buffers.outputs[0]);
  };
  return kernel;
}

/// Generated code pays neither for few elements nor for runs that memcpy can move.
bool is_small_or_plain(const Call& call) {
  const Desc& from = call.inputs[0];
  const Desc& to = call.outputs[0];
  if (from.size() <= 2048) return true;
  if (from.dtype != to.dtype || from.layout.is_blocked() || to.layout.is_blocked()) return false;
  const StridedLoop loop(to.shape, {to.layout.strides, from.layout.strides});
  return loop.extent(0) >= 32 && loop.steps()[0] == 1 && loop.steps()[1] == 1;
}

}  // namespace

void implement_copy(Registry& registry) {
  registry.implement<Copy>(Backend::native, prepare_copy, is_small_or_plain);
}

}  // namespace tenon::native
