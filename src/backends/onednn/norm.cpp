#include <cmath>
#include <numeric>
#include <span>

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/replay.hpp"
#include "backends/onednn/sums.hpp"
#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/batch_norm.hpp"
#include "ops/layer_norm.hpp"

namespace tenon::onednn {
namespace {

using Flags = dnnl::normalization_flags;
using dnnl::prop_kind;

/// For sums over the pixels or rows of a batch, which the threads share.
constexpr SumLimit batch_sums{1 << 13, 1 << 20};

/// The mapping of a norm, whose data all lie alike and whose other arrays are f32 vectors.
class NormMapping : public Mapping {
 public:
  /// `seen` is x as oneDNN is to see it, when x has `layout`.
  NormMapping(const Call& call, const NormGeometry& geometry, const Desc& seen,
              const Layout& layout)
      : Mapping(call),
        epsilon(static_cast<float>(geometry.epsilon)),
        call_(call),
        threads_(one_or_all_threads(call, 4.0 * static_cast<double>(seen.size()))),
        layout_(layout),
        parameter_layout_(Layout::row_major(geometry.parameter_shape)) {
    require_fast_floats(seen.dtype);
    data = describe(seen);
    vector_ = describe({geometry.channels}, DType::f32);
  }

  KernelInput& data_input(int role, size_t index) { return input(role, index, data, layout_); }
  KernelOutput& data_output(int role) { return output(role, 0, data, layout_); }

  /// oneDNN folds these into one factor and one term, which turns an infinity into NaN.
  void vector_input(int role, size_t index) {
    if (index >= call_.inputs.size() || !call_.inputs[index]) return;
    KernelInput& vector = input(role, index, vector_, parameter_layout_);
    vector.desc.dtype = DType::f32;
    vector.needs_finite = true;
  }
  void vector_output(int role, size_t index) {
    output(role, index, vector_, parameter_layout_).desc.dtype = DType::f32;
  }

  /// Maps x, scale, bias and y, and returns the flags that say which there are.
  Flags map_forward(bool scans_x) {
    data_input(DNNL_ARG_SRC, 0).needs_finite = scans_x;
    vector_input(DNNL_ARG_SCALE, 1);
    vector_input(DNNL_ARG_SHIFT, 2);
    data_output(DNNL_ARG_DST).in_place = {0};
    const bool has_bias = call_.inputs.size() > 2 && call_.inputs[2];
    return (call_.inputs[1] ? Flags::use_scale : Flags::none) |
           (has_bias ? Flags::use_shift : Flags::none);
  }

  /// Maps dy, x, scale and the three gradients, and returns the flags for them.
  Flags map_backward() {
    decline_unless(call_.inputs[2].present, "has no gradient for a scale that is left out");
    data_input(DNNL_ARG_DIFF_DST, 0).needs_finite = true;
    data_input(DNNL_ARG_SRC, 1).needs_finite = true;
    vector_input(DNNL_ARG_SCALE, 2);
    data_output(DNNL_ARG_DIFF_SRC);
    vector_output(DNNL_ARG_DIFF_SCALE, 1);

    vector_output(DNNL_ARG_DIFF_SHIFT, 2);
    return Flags::use_scale | Flags::use_shift;
  }

  MemoryDesc data;
  float epsilon;

 private:
  const Call& call_;
  ThreadGuard threads_;
  Layout layout_;
  Layout parameter_layout_;
  MemoryDesc vector_;
};

/// oneDNN's channels are axis 1 of at most five; other arrays are shown to it reshaped.
NormMapping by_channel(const Call& call, const NormGeometry& geometry, const Desc& x,
                       int64_t axis) {
  if (normalize_axis(axis, x.rank()) == 1 && x.rank() >= 3 && x.rank() <= 5) {
    return {call, geometry, familiar(x), familiar(x).layout};
  }
  const Desc seen({geometry.outer, geometry.channels, 1, geometry.inner}, x.dtype);
  return {call, geometry, familiar(seen), Layout::row_major(x.shape)};
}

NormMapping by_row(const Call& call, const NormGeometry& geometry, const Desc& x) {
  require_short_sums(geometry.channels, x.dtype, lane_sums);
  return {call, geometry, Desc({geometry.outer, geometry.channels}, x.dtype),
          Layout::row_major(x.shape)};
}

/// (x - mean) * gain + bias as a binary primitive. On channels-last arrays oneDNN's batch norm
/// takes one vector of channels through all pixels before the next, and so waits for memory at each
/// of them.
Kernel scale_and_shift(const BatchNorm& op, const Call& call) {
  const Desc x = familiar(call.inputs[0]);
  const int64_t channels = x.shape[1];
  const MemoryDesc data = describe(x);
  Shape aligned = Shape::filled(x.rank(), 1);
  aligned[1] = channels;
  const MemoryDesc vector = describe(aligned, DType::f32);
  dnnl::post_ops steps;
  steps.append_binary(dnnl::algorithm::binary_mul, vector);
  if (call.inputs[2]) steps.append_binary(dnnl::algorithm::binary_add, vector);
  if (op.activation) steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes = default_attributes();
  attributes.set_post_ops(steps);

  Mapping mapping(call);
  const Layout plain = Layout::row_major({channels});
  mapping.temporary(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, vector);
  mapping.input(DNNL_ARG_SRC_0, 0, data, x.layout);
  mapping.input(DNNL_ARG_ATTR_MULTIPLE_POST_OP(1) | DNNL_ARG_SRC_1, 2, vector, plain);
  mapping.input(DNNL_ARG_SRC_1, 3, vector, plain);
  mapping.output(DNNL_ARG_DST, 0, data, x.layout).in_place = {0};
  Kernel kernel = mapping.kernel(dnnl::binary::primitive_desc(engine(), dnnl::algorithm::binary_sub,
                                                              data, vector, data, attributes));
  for (const size_t i : {1, 4}) kernel.inputs[i].desc.layout = plain;
  guard_epilogue(kernel, call, op.activation);
  kernel.run = [channels, epsilon = static_cast<float>(op.geometry(x.shape).epsilon),
                apply = kernel.run](const Buffers& buffers) {
    const float* const scale = buffers.in(1);
    for (int64_t c = 0; c < channels; ++c) {
      static_cast<float*>(buffers.scratch)[c] =
          (scale != nullptr ? scale[c] : 1) / std::sqrt(buffers.in(4)[c] + epsilon);
    }
    apply(buffers);
  };
  return kernel;
}

Kernel prepare_inference(const BatchNorm& op, const Call& call) {
  decline_unless(!op.activation || op.activation.kind == Activation::Kind::relu, "fuses only ReLU");
  const Desc& x = call.inputs[0];
  if (x.dtype == DType::f32 && x.rank() == 4 && normalize_axis(op.axis, 4) == 1 &&
      x.shape[1] % 16 == 0 && x.size() > x.shape[1] && familiar(x).is_channels_last()) {
    return scale_and_shift(op, call);
  }
  NormMapping mapping = by_channel(call, op.geometry(x.shape), x, op.axis);
  const Flags flags =
      mapping.map_forward(op.activation && !call.relaxed_nan) | Flags::use_global_stats;
  mapping.vector_input(DNNL_ARG_MEAN, 3);
  mapping.vector_input(DNNL_ARG_VARIANCE, 4);
  return mapping.kernel(dnnl::batch_normalization_forward::primitive_desc(
      engine(), prop_kind::forward_inference, mapping.data, mapping.data, mapping.epsilon, flags,
      epilogue_attributes(false, op.activation)));
}

Kernel prepare_training(const BatchNormTraining& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const NormGeometry geometry = op.geometry(x.shape);
  require_short_sums(geometry.set_size(), x.dtype, batch_sums);
  NormMapping mapping = by_channel(call, geometry, x, op.options.axis);
  const Flags flags = mapping.map_forward(true);
  mapping.vector_output(DNNL_ARG_MEAN, 1);
  mapping.vector_output(DNNL_ARG_VARIANCE, 2);
  Kernel kernel = mapping.kernel(dnnl::batch_normalization_forward::primitive_desc(
      engine(), prop_kind::forward_training, mapping.data, mapping.data, mapping.epsilon, flags,
      default_attributes()));
  for (size_t i = 3; i < call.outputs.size(); ++i) {
    kernel.inputs[i].desc = Desc(geometry.parameter_shape, DType::f32);
    kernel.outputs[i] = {kernel.inputs[i].desc, {i}};
  }
  kernel.run = [op, geometry, normalize = kernel.run](const Buffers& buffers) {
    normalize(buffers);
    op.update_running(geometry, buffers);
  };
  return kernel;
}

Kernel prepare_batch_backward(const BatchNormBackward& op, const Call& call) {
  const Desc& x = call.inputs[1];
  require_short_sums(op.geometry(x.shape).set_size(), x.dtype, batch_sums);
  NormMapping mapping = by_channel(call, op.geometry(x.shape), x, op.axis);
  const Flags flags =
      mapping.map_backward() | (op.training ? Flags::none : Flags::use_global_stats);
  mapping.vector_input(DNNL_ARG_MEAN, 3);
  mapping.vector_input(DNNL_ARG_VARIANCE, 4);
  const MemoryDesc& data = mapping.data;
  const dnnl::batch_normalization_forward::primitive_desc hint(
      engine(), prop_kind::forward_training, data, data, mapping.epsilon, flags);
  return mapping.kernel(dnnl::batch_normalization_backward::primitive_desc(
      engine(), prop_kind::backward, data, data, data, mapping.epsilon, flags, hint,
      default_attributes()));
}

Kernel prepare_groups(const GroupNorm& op, const Call& call) {
  const Desc& x = call.inputs[0];
  require_short_sums(op.geometry(x.shape).set_size(), x.dtype, {lane_sums.in_f32, 1 << 20});
  NormMapping mapping = by_channel(call, op.geometry(x.shape), x, 1);
  const Flags flags = mapping.map_forward(true);
  return mapping.kernel(dnnl::group_normalization_forward::primitive_desc(
      engine(), prop_kind::forward_inference, mapping.data, mapping.data, op.options.groups,
      mapping.epsilon, flags, default_attributes()));
}

template <class T>
Kernel prepare_rows(const T& op, const Call& call) {
  decline_unless(call.inputs.size() < 4 || !call.inputs[3], "cannot add a residual first");
  const NormGeometry geometry = op.geometry(call.inputs[0].shape);
  NormMapping mapping = by_row(call, geometry, call.inputs[0]);
  const Flags flags =
      mapping.map_forward(false) | (geometry.centred ? Flags::none : Flags::rms_norm);
  return mapping.kernel(dnnl::layer_normalization_forward::primitive_desc(
      engine(), prop_kind::forward_inference, mapping.data, mapping.data, mapping.epsilon, flags,
      default_attributes()));
}

/// Stands in for a replay, whose first temporaries are each row's mean and variance. oneDNN sums
/// in f32, so a row of equal values can deviate from its own mean, which a small epsilon magnifies.
Kernel exact_moments(const NormGeometry& geometry) {
  Kernel kernel;
  kernel.run = [rows = geometry.outer, size = geometry.channels](const Buffers& buffers) {
    auto* const means = static_cast<float*>(buffers.scratch);
    float* const variances = means + round_up(rows, buffer_alignment / sizeof(float));
    parallel_for(rows, grain_for(size), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::span<const float> x(buffers.in(1) + row * size, size);
        const double mean = std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(size);
        double squares = 0;
        for (const float value : x) squares += (value - mean) * (value - mean);
        means[row] = static_cast<float>(mean);
        variances[row] = static_cast<float>(squares / static_cast<double>(size));
      }
    });
  };
  return kernel;
}

Kernel prepare_rows_backward(const LayerNormBackward& op, const Call& call) {
  const NormGeometry geometry = op.geometry(call.inputs[1].shape);
  require_short_sums(geometry.outer, call.inputs[1].dtype, batch_sums);
  NormMapping mapping = by_row(call, geometry, call.inputs[1]);
  NormMapping replay = by_row(call, geometry, call.inputs[1]);
  const MemoryDesc& data = mapping.data;
  const MemoryDesc statistic = describe({geometry.outer}, DType::f32);
  for (NormMapping* each : {&mapping, &replay}) {
    each->temporary(DNNL_ARG_MEAN, statistic);
    each->temporary(DNNL_ARG_VARIANCE, statistic);
  }
  replay.data_input(DNNL_ARG_SRC, 1);
  replay.temporary(DNNL_ARG_DST, data);
  const Flags flags = mapping.map_backward();
  const dnnl::layer_normalization_forward::primitive_desc forward(
      engine(), prop_kind::forward_training, data, data, statistic, mapping.epsilon, Flags::none,
      default_attributes());
  const dnnl::layer_normalization_backward::primitive_desc backward(
      engine(), prop_kind::backward, data, data, data, statistic, mapping.epsilon, flags, forward,
      default_attributes());
  const bool is_f32 = call.inputs[1].dtype == DType::f32;
  return after_replay(is_f32 ? exact_moments(geometry) : replay.kernel(forward),
                      mapping.kernel(backward));
}

}  // namespace

void implement_norm(Registry& registry) {
  implement<BatchNorm, prepare_inference>(registry);
  implement<BatchNormTraining, prepare_training>(registry);
  implement<BatchNormBackward, prepare_batch_backward>(registry);
  implement<GroupNorm, prepare_groups>(registry);
  implement<LayerNorm, prepare_rows<LayerNorm>>(registry);
  implement<LayerNormBackward, prepare_rows_backward>(registry);
  implement<RmsNorm, prepare_rows<RmsNorm>>(registry);
  // Its backward pass of RMS norm does not give the gradient of its forward pass.
}

}  // namespace tenon::onednn
