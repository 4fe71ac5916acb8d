// A slice of the output sees one slice of the input for each tap along the depth. Side by side,
// these are the channels of one image. They are gathered for a slab of slices at a time.

#include "backends/native/conv/volumes.hpp"

#include <algorithm>
#include <array>

#include "backends/native/conv/direct/pixels.hpp"
#include "backends/native/conv/padding.hpp"
#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {
namespace {

using direct::evenly_spaced;
using direct::pixel_stride;

/// The floats from one slice to the next.
int64_t slice_stride(const Desc& volumes) {
  return volumes ? volumes.shape[3] * volumes.shape[4] * pixel_stride(volumes) : 0;
}

Desc as_images(const Desc& volumes, int64_t slices) {
  if (!volumes) return volumes;
  const Shape& shape = volumes.shape;
  return {{slices, shape[1], shape[3], shape[4]},
          DType::f32,
          Layout::channels_last({slices, pixel_stride(volumes), shape[3], shape[4]})};
}

/// Writes the images of `count` slices of the output, from `first` on.
void gather(const ConvGeometry& sizes, direct::Pixels<const float> x, int64_t first, int64_t count,
            float* images) {
  const int64_t taps = sizes.window.kernel[0];
  const int64_t channels = sizes.in_channels;
  const int64_t height = sizes.input[1];
  const int64_t width = sizes.input[2];
  const int64_t row_floats = width * taps * channels;
  parallel_for(count * height, grain_for(row_floats), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t slice = first + row / height;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t at = sizes.window.position(0, slice % sizes.output[0], tap);
        const int64_t source = slice / sizes.output[0] * sizes.input[0] + at;
        const int64_t pixel = (source * height + row % height) * width;
        const bool is_inside = at >= 0 && at < sizes.input[0];
        float* to = images + row * row_floats + tap * channels;
        for (int64_t column = 0; column < width; ++column, to += taps * channels) {
          if (is_inside)
            std::copy_n((x + (pixel + column)).data, channels, to);
          else
            std::fill_n(to, channels, 0.0F);
        }
      }
    }
  });
}

}  // namespace

Kernel prepare_on_volumes(const Conv& op, const Call& call,
                          Kernel (*prepare_on_images)(const Conv&, const Call&)) {
  call.require_floats();
  const ConvGeometry sizes = op.geometry(call.inputs);
  decline_unless(sizes.groups == 1 && !call.training, "takes volumes in inference, with one group");
  const double share = share_in_input(sizes, 0);
  decline_unless(share >= 0.75, "would multiply too many slices of padding");
  const Window& window = sizes.window;
  const int64_t taps = window.kernel[0];
  const bool gathers = taps > 1 || window.stride[0] > 1 || sizes.output[0] != sizes.input[0];

  const Desc x = evenly_spaced(call.inputs[0]);
  const Desc residual = evenly_spaced(call.inputs[3]);
  const Desc y = evenly_spaced(call.outputs[0]);
  const Desc& weight = call.inputs[1];
  const int64_t slices = sizes.batch * sizes.output[0];
  Shape images{slices, taps * sizes.in_channels, sizes.input[1], sizes.input[2]};
  if (gathers) {
    // Each slab reads all weights again.
    const int64_t floats = std::max<int64_t>(
        cpu().cache_share(call.settings.threads) / sizeof(float), 4 * weight.size());
    const int64_t fitting = std::max<int64_t>(floats / images[1] / (images[2] * images[3]), 1);
    images[0] = ceil_div(slices, ceil_div(slices, fitting));
  }
  const int64_t slab = images[0];

  Call flat = call;
  flat.inputs[0] =
      gathers ? Desc(images, DType::f32, Layout::channels_last(images)) : as_images(x, slab);
  flat.inputs[1] = {{sizes.out_channels, images[1], window.kernel[1], window.kernel[2]},
                    DType::f32};
  flat.inputs[3] = as_images(residual, slab);
  flat.outputs[0] = as_images(y, slab);
  const auto in_plane = [](const Dims& values) { return Dims{values[1], values[2]}; };
  const ConvOptions options{in_plane(window.stride), in_plane(window.padding),
                            in_plane(window.padding_end), in_plane(window.dilation)};
  Kernel kernel = prepare_on_images({options, op.activation}, flat);

  kernel.inputs[0].desc = x;
  kernel.inputs[1].desc = weight.with(Layout::ordered(weight.shape, {0, 2, 1, 3, 4}));
  // A slice of zeros would spread a weight's NaN or infinity too far.
  if (share < 1 && !call.relaxed_nan) kernel.inputs[1].needs_finite = true;
  kernel.inputs[3].desc = residual;
  kernel.outputs[0].desc = y;
  if (!gathers) return kernel;

  // The last slab then overlaps the one before, and reads its residual again.
  if (slices % slab != 0) kernel.outputs[0].in_place.clear();
  const int64_t gathered_at = round_up(kernel.scratch_bytes, buffer_alignment) / sizeof(float);
  kernel.scratch_bytes = (gathered_at + images.product()) * sizeof(float);
  kernel.run = [sizes, slices, slab, gathered_at, run = std::move(kernel.run),
                x_stride = pixel_stride(x), residual_stride = slice_stride(residual),
                y_stride = slice_stride(y)](const Buffers& buffers) {
    float* const gathered = static_cast<float*>(buffers.scratch) + gathered_at;
    for (int64_t done = 0; done < slices; done += slab) {
      const int64_t first = std::min(done, slices - slab);
      gather(sizes, {buffers.in(0), x_stride}, first, slab, gathered);
      const std::array<const void*, 4> inputs = {gathered, buffers.inputs[1], buffers.inputs[2],
                                                 buffers.in(3) + first * residual_stride};
      void* const output = buffers.out() + first * y_stride;
      run({inputs.data(), &output, buffers.scratch});
    }
  };
  return kernel;
}

}  // namespace tenon::native
