#include "backends/native/simd/casts.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon::native {
namespace {

Kernel prepare_copy(const Copy& /*op*/, const Call& call) {
  Kernel kernel = call.as_given_kernel("strided_copy");
  const Desc& from = call.inputs[0];
  const Desc& to = call.outputs[0];
  kernel.run = [=, convert = vector_converter(from.dtype, to.dtype)](const Buffers& buffers) {
    convert(from, buffers.inputs[0], to, buffers.outputs[0]);
  };
  return kernel;
}

}  // namespace

void implement_copy(Registry& registry) { registry.implement<Copy>(Backend::native, prepare_copy); }

}  // namespace tenon::native
