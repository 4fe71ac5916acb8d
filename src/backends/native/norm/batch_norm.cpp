// Batch norm and group norm, which have one scale and one bias per channel.

#include "ops/batch_norm.hpp"

#include <algorithm>

#include "backends/native/norm/channel_norm.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/simd/reals.hpp"
#include "backends/native/team/team.hpp"
#include "ops/layer_norm.hpp"

namespace tenon::native {
namespace {

/// The distance between pixels, if x is some of the channels of an array that has layout `dense`
/// but for its channel count; else 0.
int64_t stride_of_channel_slice(const Desc& x, const Layout& dense, size_t axis) {
  if (x.layout.is_blocked() || x.layout.strides[axis] != 1) return 0;
  int64_t stride = 0;
  for (size_t other = x.rank(); other-- > 0;) {
    if (other == axis || x.shape[other] == 1) continue;
    if (stride == 0) stride = x.layout.strides[other];
    const int64_t pixels = dense.strides[other] / x.shape[axis];
    if (stride < x.shape[axis] || x.layout.strides[other] != pixels * stride) return 0;
  }
  return stride;
}

/// A kernel that takes inputs up to x, and writes output 0, in the layout nearest to that of x.
template <class T>
struct ChannelKernel {
  ChannelKernel(const Call& call, const NormGeometry& geometry, size_t x_index,
                int64_t channel_axis) {
    const Desc& x = call.inputs[x_index];
    const size_t axis = normalize_axis(channel_axis, x.rank());
    const bool channels_last = has_channels_innermost(x, axis);
    const Layout layout = nearest_channel_layout(x, axis);
    kernel = call.row_major_kernel(channels_last ? "channel_norm:channels_last"
                                                 : "channel_norm:row_major");
    kernel.outputs[0].desc.layout = layout;
    for (size_t i = 0; i <= x_index; ++i) {
      kernel.inputs[i].desc.layout = layout;
      kernel.outputs[0].in_place.push_back(i);
    }
    int64_t pixel_stride = channels_last ? geometry.channels : 0;
    const int64_t wider =
        channels_last && x_index == 0 ? stride_of_channel_slice(x, layout, axis) : 0;
    if (wider > pixel_stride) {
      pixel_stride = wider;
      kernel.inputs[0].desc = x;
      kernel.outputs[0].in_place.clear();
    }
    norm.emplace(geometry, pixel_stride, threads_for(call, per_element * x.size()));
    kernel.scratch_bytes = norm->scratch_bytes();
  }

  Kernel kernel;
  std::optional<ChannelNorm<T>> norm;
};

template <class T>
typename ChannelNorm<T>::Backward backward_arrays(const Buffers& at, bool frozen) {
  return {at.in<T>(0), at.in<T>(1), at.in<T>(2), at.out<T>(0), at.out<T>(1), at.out<T>(2), frozen};
}

template <class T>
Kernel prepare_batch_inference(const BatchNorm& op, const Call& call) {
  ChannelKernel<T> prepared(call, op.geometry(call.inputs[0].shape), 0, op.axis);
  prepared.kernel.run = [norm = *prepared.norm, activation = op.activation](const Buffers& at) {
    norm.assume(at.in<T>(3), at.in<T>(4), at.scratch);
    norm.forward(at.in<T>(0), at.in<T>(1), at.in<T>(2), activation, at.out<T>(), at.scratch);
  };
  return prepared.kernel;
}

template <class T>
Kernel prepare_batch_training(const BatchNormTraining& op, const Call& call) {
  const NormGeometry geometry = op.geometry(call.inputs[0].shape);
  ChannelKernel<T> prepared(call, geometry, 0, op.options.axis);
  for (size_t i = 3; i < call.outputs.size(); ++i) prepared.kernel.outputs[i].in_place = {i};
  prepared.kernel.run = [op, geometry, norm = *prepared.norm](const Buffers& at) {
    norm.measure(at.in<T>(0), at.scratch);
    norm.forward(at.in<T>(0), at.in<T>(1), at.in<T>(2), {}, at.out<T>(), at.scratch);
    const auto batch = norm.item(at.scratch);
    std::copy_n(batch.mean, geometry.channels, at.out<T>(1));
    std::copy_n(batch.variance, geometry.channels, at.out<T>(2));
    op.update_running<T>(geometry, at);
  };
  return prepared.kernel;
}

template <class T>
Kernel prepare_batch_backward(const BatchNormBackward& op, const Call& call) {
  ChannelKernel<T> prepared(call, op.geometry(call.inputs[1].shape), 1, op.axis);
  skip_unwanted(prepared.kernel, call);
  prepared.kernel.run = [norm = *prepared.norm, frozen = !op.training](const Buffers& at) {
    norm.assume(at.in<T>(3), at.in<T>(4), at.scratch);
    norm.backward(backward_arrays<T>(at, frozen), at.scratch);
  };
  return prepared.kernel;
}

template <class T>
Kernel prepare_groups(const GroupNorm& op, const Call& call) {
  ChannelKernel<T> prepared(call, op.geometry(call.inputs[0].shape), 0, 1);
  prepared.kernel.run = [norm = *prepared.norm](const Buffers& at) {
    norm.measure(at.in<T>(0), at.scratch);
    norm.forward(at.in<T>(0), at.in<T>(1), at.in<T>(2), {}, at.out<T>(), at.scratch);
  };
  return prepared.kernel;
}

template <class T>
Kernel prepare_groups_backward(const GroupNormBackward& op, const Call& call) {
  ChannelKernel<T> prepared(call, op.geometry(call.inputs[1].shape), 1, 1);
  skip_unwanted(prepared.kernel, call);
  prepared.kernel.run = [norm = *prepared.norm](const Buffers& at) {
    norm.measure(at.in<T>(1), at.scratch);
    norm.backward(backward_arrays<T>(at, false), at.scratch);
  };
  return prepared.kernel;
}

}  // namespace

void implement_batch_norm(Registry& registry) {
  offer_for_reals<prepare_batch_inference<float>, prepare_batch_inference<double>>(registry);
  offer_for_reals<prepare_batch_training<float>, prepare_batch_training<double>>(registry);
  offer_for_reals<prepare_batch_backward<float>, prepare_batch_backward<double>>(registry);
  offer_for_reals<prepare_groups<float>, prepare_groups<double>>(registry);
  offer_for_reals<prepare_groups_backward<float>, prepare_groups_backward<double>>(registry);
}

}  // namespace tenon::native
