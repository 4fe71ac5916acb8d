#include "ops/grid_sample.hpp"

#include "backends/native/sampling/images.hpp"
#include "backends/native/sampling/taps.hpp"
#include "ops/grid_taps.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

using TapRoom = std::array<Tap, most_grid_taps>;

/// Points count through all images. Inputs are x, the grid and, going backward, dy.
struct Sampler {
  template <class Visit>
  void visit_point(const Buffers& buffers, int64_t point, const Visit& visit) const {
    const int64_t first_pixel = point / g.points * g.pixels;
    for_each_tap(buffers.in(1) + point * g.axes, g.sizes, options,
                 [&](const GridTap& tap) { visit((first_pixel + tap.pixel) * g.channels, tap); });
  }

  /// The usual case in short: a bilinear sample with all four pixels inside the image.
  bool take_inner_square(const float* point, int64_t first_pixel, TapRoom& room) const {
    if (g.axes != 2 || options.mode != Interpolation::linear) return false;
    const int64_t height = g.sizes[0];
    const int64_t width = g.sizes[1];
    const double x = grid_position(point[0], width, options);
    const double y = grid_position(point[1], height, options);
    const bool inside = x >= 0 && x < static_cast<double>(width - 1) && y >= 0 &&
                        y < static_cast<double>(height - 1);
    if (!inside) return false;
    const auto column = static_cast<int64_t>(x);
    const auto row = static_cast<int64_t>(y);
    const double across = x - static_cast<double>(column);
    const double down = y - static_cast<double>(row);
    for (int64_t corner = 0; corner < 4; ++corner) {
      const double weight =
          (corner < 2 ? 1 - down : down) * (corner % 2 == 0 ? 1 - across : across);
      room[corner] = {(first_pixel + (row + corner / 2) * width + column + corner % 2) * g.channels,
                      static_cast<float>(weight)};
    }
    return true;
  }

  Taps taps_of(const Buffers& buffers, int64_t point, TapRoom& room) const {
    if (take_inner_square(buffers.in(1) + point * g.axes, point / g.points * g.pixels, room))
      return {room.data(), 4};
    size_t count = 0;
    visit_point(buffers, point, [&](int64_t offset, const GridTap& tap) {
      room[count++] = {offset, static_cast<float>(tap.weight)};
    });
    return {room.data(), count};
  }

  void for_points(FunctionRef<void(int64_t begin, int64_t end)> body) const {
    parallel_for(g.images * g.points, grain_for(64 + 4 * g.channels), body);
  }

  void forward(const Buffers& buffers) const {
    for_points([&](int64_t begin, int64_t end) {
      TapRoom room;
      for (int64_t point = begin; point < end; ++point) {
        blend(taps_of(buffers, point, room), buffers.in(0), buffers.out() + point * g.channels,
              g.channels);
      }
    });
  }

  void backward_to_x(const float* dy, const Buffers& buffers) const {
    float* dx = buffers.out(0);
    accumulate_in_ranges(dx, g.images, g.pixels, g.channels, [&](const ChannelRange& range) {
      TapRoom room;
      for (int64_t point = range.image * g.points; point < (range.image + 1) * g.points; ++point) {
        spread(taps_of(buffers, point, room), dy + point * g.channels + range.first,
               dx + range.first, range.count);
      }
    });
  }

  void backward_to_grid(const float* dy, const Buffers& buffers) const {
    for_points([&](int64_t begin, int64_t end) {
      for (int64_t point = begin; point < end; ++point) {
        std::array<double, 3> sums{};
        visit_point(buffers, point, [&](int64_t offset, const GridTap& tap) {
          const double pull = dot(buffers.in(0) + offset, dy + point * g.channels, g.channels);
          for (size_t i = 0; i < sums.size(); ++i) sums[i] += tap.slopes[i] * pull;
        });
        std::copy_n(sums.begin(), g.axes, buffers.out(1) + point * g.axes);
      }
    });
  }

  GridGeometry g;
  GridSampleOptions options;
};

Kernel channels_last_kernel(const Call& call) {
  call.require_floats();
  Kernel kernel = call.row_major_kernel("grid_sample");
  make_channels_last(kernel.inputs[0].desc);
  make_channels_last(kernel.outputs[0].desc);
  return kernel;
}

Kernel prepare_forward(const GridSample& op, const Call& call) {
  Kernel kernel = channels_last_kernel(call);
  const Sampler sampler{{call.inputs[0].shape, call.inputs[1].shape}, op.options};
  kernel.run = [sampler](const Buffers& buffers) { sampler.forward(buffers); };
  return kernel;
}

Kernel prepare_backward(const GridSampleBackward& op, const Call& call) {
  Kernel kernel = channels_last_kernel(call);
  make_channels_last(kernel.inputs[1].desc);
  for (size_t i = 0; i < 2; ++i) kernel.outputs[i].skipped = !call.wanted[i];
  const Sampler sampler{{call.inputs[1].shape, call.inputs[2].shape}, op.options};
  kernel.run = [sampler](const Buffers& buffers) {
    if (buffers.outputs[0] != nullptr) sampler.backward_to_x(buffers.in(0), buffers.after_dy());
    if (buffers.outputs[1] != nullptr) sampler.backward_to_grid(buffers.in(0), buffers.after_dy());
  };
  return kernel;
}

}  // namespace

void implement_grid_sample(Registry& registry) {
  registry.implement(Backend::native, prepare_forward);
  registry.implement(Backend::native, prepare_backward);
}

}  // namespace tenon::native
