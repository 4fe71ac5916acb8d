#include "backends/onednn/mapping.hpp"
#include "core/elements.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon::onednn {
namespace {

Kernel prepare_copy(const Copy& /*op*/, const Call& call) {
  const Desc& from = call.inputs[0];
  const Desc& to = call.outputs[0];
  const bool moves_bytes = from.dtype == to.dtype && size_of(to.dtype) == 1;
  decline_unless(moves_bytes || (is_floating(from.dtype) && is_floating(to.dtype)),
                 "rounds integers in another way");
  const MemoryDesc source = describe(from);
  const MemoryDesc destination = describe(to);
  const dnnl::reorder::primitive_desc descriptor(engine(), source, engine(), destination,
                                                 default_attributes());
  Mapping mapping(call);
  mapping.input(DNNL_ARG_FROM, 0, source, from.layout);
  mapping.output(DNNL_ARG_TO, 0, destination, to.layout);
  Kernel kernel = mapping.kernel(descriptor);
  decline_unless(kernel.scratch_bytes == 0, "needs scratch memory to copy");
  decline_unless(!kernel.name.starts_with("simple"), "its generic copy turns -0 into 0");
  return kernel;
}

}  // namespace

void implement_copy(Registry& registry) { implement<Copy, prepare_copy>(registry); }

}  // namespace tenon::onednn
