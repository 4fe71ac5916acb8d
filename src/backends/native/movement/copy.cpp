#include "core/copy.hpp"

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

}  // namespace

void implement_copy(Registry& registry) { registry.implement<Copy>(Backend::native, prepare_copy); }

}  // namespace tenon::native
