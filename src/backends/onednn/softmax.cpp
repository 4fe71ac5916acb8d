#include "ops/softmax.hpp"

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/sums.hpp"
#include "core/shapes.hpp"

namespace tenon::onednn {
namespace {

/// A backward operator has two inputs, and takes the layout of y.
Kernel prepare_slices(const Call& call, int64_t given_axis, bool logarithm) {
  Desc desc = familiar(call.inputs.back());
  require_fast_floats(desc.dtype);
  if (desc.is_padded()) desc.layout = Layout::channels_last(desc.shape);
  const MemoryDesc data = describe(desc);
  const auto axis = static_cast<int>(normalize_axis(given_axis, desc.rank()));
  require_short_sums(desc.shape[axis], desc.dtype,
                     desc.layout.strides[axis] == 1 ? lane_sums : one_sum);
  const auto algorithm =
      logarithm ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
  const dnnl::softmax_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training,
                                                      algorithm, data, data, axis,
                                                      default_attributes());

  Mapping mapping(call);
  if (call.inputs.size() == 1) {
    mapping.input(DNNL_ARG_SRC, 0, data, desc.layout).needs_finite = true;
    mapping.output(DNNL_ARG_DST, 0, data, desc.layout).in_place = {0};
    return mapping.kernel(forward);
  }
  mapping.input(DNNL_ARG_DIFF_DST, 0, data, desc.layout).needs_finite = true;
  mapping.input(DNNL_ARG_DST, 1, data, desc.layout).needs_finite = true;
  mapping.output(DNNL_ARG_DIFF_SRC, 0, data, desc.layout).in_place = {0};
  return mapping.kernel(dnnl::softmax_backward::primitive_desc(
      engine(), algorithm, data, data, data, axis, forward, default_attributes()));
}

template <template <bool> class T, bool Logarithm>
Kernel prepare(const T<Logarithm>& op, const Call& call) {
  return prepare_slices(call, op.axis, Logarithm);
}

}  // namespace

void implement_softmax(Registry& registry) {
  // Not LogSoftmax: oneDNN's logarithm loses the small log-probability of a nearly certain class.
  implement<Softmax, prepare>(registry);
  implement<SoftmaxBackward, prepare>(registry);
  implement<LogSoftmaxBackward, prepare>(registry);
}

}  // namespace tenon::onednn
