#include "backends/native/simd/casts.hpp"
#include "ops/bitcast.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon::native {
namespace {

Kernel prepare_strided_copy(const Call& call, DType read_as) {
  Kernel kernel = call.as_given_kernel("strided_copy");
  Desc from = call.inputs[0];
  from.dtype = read_as;
  const Desc& to = call.outputs[0];
  kernel.run = [=, convert = vector_converter(from.dtype, to.dtype)](const Buffers& buffers) {
    convert(from, buffers.inputs[0], to, buffers.outputs[0]);
  };
  return kernel;
}

Kernel prepare_copy(const Copy& /*op*/, const Call& call) {
  return prepare_strided_copy(call, call.inputs[0].dtype);
}

Kernel prepare_bitcast(const Bitcast& /*op*/, const Call& call) {
  return prepare_strided_copy(call, call.outputs[0].dtype);
}

}  // namespace

void implement_copy(Registry& registry) {
  registry.implement<Copy>(Backend::native, prepare_copy);
  registry.implement<Bitcast>(Backend::native, prepare_bitcast);
}

}  // namespace tenon::native
