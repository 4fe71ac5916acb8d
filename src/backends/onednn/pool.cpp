#include "ops/pool.hpp"

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/replay.hpp"
#include "backends/onednn/sums.hpp"
#include "backends/onednn/window.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"

namespace tenon::onednn {
namespace {

/// A pooling in oneDNN's terms, with layouts of the family of `model`.
class Pooling {
 public:
  Pooling(const PoolGeometry& geometry, bool is_max, const Desc& model, const Call& call)
      : threads_(one_or_all_threads(call, 4.0 * static_cast<double>(call.largest_size()))) {
    if (is_floating(model.dtype))
      require_fast_floats(model.dtype);
    else
      decline_unless(size_of(model.dtype) == 1, "does not support ", model.dtype);
    decline_unless(geometry.window.has_value(), "has no windows of varying size");
    window_ = *geometry.window;
    require_modest(window_, geometry.input);
    const bool counts_padding = !is_max && geometry.count_padding;
    for (size_t axis = 0; axis < geometry.rank(); ++axis)
      fit_far_padding(geometry, axis, counts_padding);
    algorithm_ = is_max           ? dnnl::algorithm::pooling_max
                 : counts_padding ? dnnl::algorithm::pooling_avg_include_padding
                                  : dnnl::algorithm::pooling_avg_exclude_padding;
    const auto like_model = [&](const Shape& shape) {
      return describe({shape, model.dtype, layout_like(model, shape)});
    };
    x_ = like_model(geometry.input_shape());
    y_ = like_model(geometry.output_shape());
  }

  dnnl::pooling_forward::primitive_desc forward(dnnl::prop_kind kind) const {
    return {engine(),
            kind,
            algorithm_,
            x_,
            y_,
            dims_of(window_.stride),
            dims_of(window_.kernel),
            dims_of(window_.dilation, -1),
            dims_of(window_.padding),
            dims_of(window_.padding_end),
            default_attributes()};
  }

  dnnl::pooling_backward::primitive_desc backward(
      const dnnl::pooling_forward::primitive_desc& hint) const {
    return {engine(),
            algorithm_,
            x_,
            y_,
            dims_of(window_.stride),
            dims_of(window_.kernel),
            dims_of(window_.dilation, -1),
            dims_of(window_.padding),
            dims_of(window_.padding_end),
            hint,
            default_attributes()};
  }

 private:
  /// oneDNN has no ceil mode, so it is given just the padding that the last window needs.
  void fit_far_padding(const PoolGeometry& geometry, size_t axis, bool counts_padding) {
    const int64_t outputs = geometry.output[axis];
    for (int64_t at = 0; at < outputs; ++at) {
      decline_unless(geometry.span(axis, at).count > 0,
                     "has no result for a window of padding alone");
    }
    const int64_t needed =
        window_.position(axis, outputs - 1, 0) + window_.reach(axis) - geometry.input[axis];
    decline_unless(!counts_padding || needed <= window_.padding_end[axis],
                   "would count as padding the part of a window that ceil mode adds");
    window_.padding_end[axis] = std::max<int64_t>(needed, 0);
  }

  ThreadGuard threads_;
  Window window_;
  dnnl::algorithm algorithm_;
  MemoryDesc x_;
  MemoryDesc y_;
};

Kernel forward_kernel(const PoolGeometry& geometry, bool is_max, const Call& call) {
  const Pooling pooling(geometry, is_max, call.inputs[0], call);
  if (!is_max) require_short_sums(geometry.window->kernel.product(), call.inputs[0].dtype, one_sum);
  const auto descriptor = pooling.forward(dnnl::prop_kind::forward_inference);
  Mapping mapping(call);
  // Not even a compiled model may skip the scan: the maximum of -inf would come out finite.
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc()).needs_finite =
      is_max && is_floating(call.inputs[0].dtype);
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc());
  return mapping.kernel(descriptor);
}

Kernel backward_kernel(const PoolGeometry& geometry, bool is_max, const Call& call) {
  const Pooling pooling(geometry, is_max, call.inputs.back(), call);
  decline_unless(!is_half(call.inputs[0].dtype), "rounds its sums to ", call.inputs[0].dtype,
                 " after each window");
  const auto forward = pooling.forward(dnnl::prop_kind::forward_training);
  const auto descriptor = pooling.backward(forward);
  Mapping mapping(call);
  mapping.input(DNNL_ARG_DIFF_DST, 0, descriptor.diff_dst_desc());
  mapping.output(DNNL_ARG_DIFF_SRC, 0, descriptor.diff_src_desc());
  if (!is_max) return mapping.kernel(descriptor);

  mapping.temporary(DNNL_ARG_WORKSPACE, forward.workspace_desc());
  Mapping replay(call);
  replay.temporary(DNNL_ARG_WORKSPACE, forward.workspace_desc());
  replay.temporary(DNNL_ARG_DST, forward.dst_desc());
  KernelInput& x = replay.input(DNNL_ARG_SRC, 1, forward.src_desc());
  x.needs_finite = true;
  Kernel kernel = after_replay(replay.kernel(forward), mapping.kernel(descriptor));
  kernel.inputs[1] = x;
  return kernel;
}

template <class T, bool IsMax>
Kernel prepare_forward(const T& op, const Call& call) {
  return forward_kernel(op.geometry(call.inputs), IsMax, call);
}

template <class T, bool IsMax>
Kernel prepare_backward(const T& op, const Call& call) {
  return backward_kernel(op.geometry(call.inputs), IsMax, call);
}

template <class Forward, class Backward, bool IsMax>
void implement_both(Registry& registry) {
  implement<Forward, prepare_forward<Forward, IsMax>>(registry);
  implement<Backward, prepare_backward<Backward, IsMax>>(registry);
}

}  // namespace

void implement_pool(Registry& registry) {
  implement_both<MaxPool, MaxPoolBackward, true>(registry);
  implement_both<AvgPool, AvgPoolBackward, false>(registry);
  implement_both<AdaptiveMaxPool, AdaptiveMaxPoolBackward, true>(registry);
  implement_both<AdaptiveAvgPool, AdaptiveAvgPoolBackward, false>(registry);
}

}  // namespace tenon::onednn
