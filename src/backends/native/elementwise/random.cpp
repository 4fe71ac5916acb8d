#include "ops/random.hpp"

#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

Kernel prepare_random(const Random& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("counter");
  kernel.run = [op, dtype = call.outputs[0].dtype](const Buffers& buffers) {
    op.fill(*buffers.in<int64_t>(0), dtype, buffers.outputs[0]);
  };
  return kernel;
}

}  // namespace

void implement_random(Registry& registry) { registry.implement(Backend::native, prepare_random); }

}  // namespace tenon::native
