#include "ops/lrn.hpp"

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/replay.hpp"

namespace tenon::onednn {
namespace {

dnnl::lrn_forward::primitive_desc describe_forward(const LrnOptions& options, const Desc& x,
                                                   dnnl::prop_kind kind) {
  require_fast_floats(x.dtype);
  decline_unless(options.size % 2 == 1, "sums one channel too few in an even window");
  // Its kernels for other sizes can overrun their buffers.
  decline_unless(options.size == 5, "is safe only with a window of 5");
  const MemoryDesc data = describe(familiar(x));
  return {engine(),
          kind,
          dnnl::algorithm::lrn_across_channels,
          data,
          data,
          options.size,
          static_cast<float>(options.alpha),
          static_cast<float>(options.beta),
          static_cast<float>(options.k),
          default_attributes()};
}

Kernel prepare_forward(const Lrn& op, const Call& call) {
  const auto descriptor =
      describe_forward(op.options, call.inputs[0], dnnl::prop_kind::forward_inference);
  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc()).needs_finite = true;
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc());
  return mapping.kernel(descriptor);
}

Kernel prepare_backward(const LrnBackward& op, const Call& call) {
  // Its bf16 kernel is far less accurate than that dtype.
  call.require_floats();
  const auto forward =
      describe_forward(op.options, call.inputs[1], dnnl::prop_kind::forward_training);
  const MemoryDesc data = forward.src_desc();
  const dnnl::lrn_backward::primitive_desc descriptor(
      engine(), dnnl::algorithm::lrn_across_channels, data, data, data, op.options.size,
      forward.get_alpha(), forward.get_beta(), forward.get_k(), forward, default_attributes());
  Mapping mapping(call);
  Mapping replay(call);
  for (Mapping* each : {&mapping, &replay}) {
    each->temporary(DNNL_ARG_WORKSPACE, forward.workspace_desc());
    each->input(DNNL_ARG_SRC, 1, data).needs_finite = true;
  }
  replay.temporary(DNNL_ARG_DST, data);
  mapping.input(DNNL_ARG_DIFF_DST, 0, data).needs_finite = true;
  mapping.output(DNNL_ARG_DIFF_SRC, 0, data);
  return after_replay(replay.kernel(forward), mapping.kernel(descriptor));
}

}  // namespace

void implement_lrn(Registry& registry) {
  implement<Lrn, prepare_forward>(registry);
  implement<LrnBackward, prepare_backward>(registry);
}

}  // namespace tenon::onednn
