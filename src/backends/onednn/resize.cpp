#include "ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "backends/onednn/mapping.hpp"
#include "core/parallel.hpp"

namespace tenon::onednn {
namespace {

bool same_table(const ResizeTable& a, const ResizeTable& b) {
  const auto same_tap = [](const ResizeTable::Tap& p, const ResizeTable::Tap& q) {
    return p.index == q.index && std::abs(p.weight - q.weight) < 1e-9;
  };
  return a.axis == b.axis && a.starts == b.starts && std::ranges::equal(a.taps, b.taps, same_tap);
}

/// oneDNN knows only half-pixel positions. Many other options lead to the same taps, so it is the
/// taps that are compared.
dnnl::algorithm algorithm_for(const ResizeGeometry& geometry, const ResizeOptions& options) {
  const size_t rank = geometry.input.size();
  decline_unless(
      rank >= 3 && rank <= 5 && geometry.input.slice(0, 2) == geometry.output.slice(0, 2),
      "resizes only one to three spatial axes");
  const bool is_nearest = options.mode == Interpolation::nearest;
  const ResizeOptions own{.size = geometry.output.slice(2),
                          .mode = is_nearest ? Interpolation::nearest : Interpolation::linear,
                          .coordinates = Coordinates::half_pixel,
                          .rounding = NearestRounding::half_up};
  decline_unless(std::ranges::is_permutation(geometry.tables(options, false),
                                             ResizeGeometry(geometry.input, own).tables(own, false),
                                             same_table),
                 "has only nearest and linear interpolation between half-pixel positions");
  // Its positions are f32, in which a product of two larger sizes is not exact.
  for (size_t axis = 2; axis < rank; ++axis) {
    decline_unless(geometry.input[axis] <= (is_nearest ? (1 << 22) / geometry.output[axis] : 256),
                   "computes positions too coarsely along an axis of ", geometry.input[axis]);
  }
  return is_nearest ? dnnl::algorithm::resampling_nearest : dnnl::algorithm::resampling_linear;
}

Kernel resize_kernel(const ResizeGeometry& geometry, const ResizeOptions& options, bool is_backward,
                     const Call& call) {
  const Desc& model = call.inputs[0];
  require_fast_floats(model.dtype);
  const dnnl::algorithm algorithm = algorithm_for(geometry, options);
  const MemoryDesc x = describe({geometry.input, model.dtype, layout_like(model, geometry.input)});
  const MemoryDesc y =
      describe({geometry.output, model.dtype, layout_like(model, geometry.output)});
  const ThreadGuard threads(
      one_or_all_threads(call, 4.0 * static_cast<double>(call.largest_size())));
  const dnnl::resampling_forward::primitive_desc forward(
      engine(),
      is_backward ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
      algorithm, x, y, default_attributes());

  Mapping mapping(call);
  const bool is_linear = algorithm == dnnl::algorithm::resampling_linear;
  // A tap of weight 0 would turn an infinity into NaN.
  mapping.input(is_backward ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, 0, is_backward ? y : x)
      .needs_finite = is_linear;
  mapping.output(is_backward ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, 0, is_backward ? x : y);
  Kernel kernel = is_backward ? mapping.kernel(dnnl::resampling_backward::primitive_desc(
                                    engine(), algorithm, x, y, forward, default_attributes()))
                              : mapping.kernel(forward);
  if (is_linear) kernel.error_gain = static_cast<double>(std::ranges::max(geometry.input.slice(2)));
  return kernel;
}

Kernel prepare_forward(const Resize& op, const Call& call) {
  return resize_kernel({call.inputs[0].shape, op.options}, op.options, false, call);
}

Kernel prepare_backward(const ResizeBackward& op, const Call& call) {
  return resize_kernel({op.x_shape, op.options}, op.options, true, call);
}

}  // namespace

void implement_resize(Registry& registry) {
  implement<Resize, prepare_forward>(registry);
  implement<ResizeBackward, prepare_backward>(registry);
}

}  // namespace tenon::onednn
