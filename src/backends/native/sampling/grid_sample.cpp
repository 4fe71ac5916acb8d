#include "ops/grid_sample.hpp"

#include "backends/native/sampling/images.hpp"
#include "backends/native/sampling/taps.hpp"
#include "backends/native/simd/reals.hpp"
#include "ops/grid_taps.hpp"

namespace tenon::native {
namespace {

using TapRoom = std::array<Tap, most_grid_taps>;

/// Points count through all images. Inputs are x, the grid and, going backward, dy.
template <class T>
struct Sampler {
  /// The usual case in short: a bilinear sample with all four pixels inside the image.
  std::optional<Square> inner_square(const T* point) const {
    if (!is_bilinear) return std::nullopt;
    const double x = (double{point[0]} + 1) * x_scale - margin;
    const double y = (double{point[1]} + 1) * y_scale - margin;
    const bool inside = x >= 0 && x < last_column && y >= 0 && y < last_row;
    if (!inside) return std::nullopt;
    const auto column = static_cast<int64_t>(x);
    const auto row = static_cast<int64_t>(y);
    return Square{(row * width + column) * g.channels, x - static_cast<double>(column),
                  y - static_cast<double>(row)};
  }

  /// The offsets count from the start of the point's image.
  [[gnu::always_inline]] Taps taps_of(const T* point, TapRoom& room) const {
    if (const std::optional<Square> square = inner_square(point)) {
      const auto [offset, across, down] = *square;
      room[0] = {offset, (1 - down) * (1 - across)};
      room[1] = {offset + g.channels, (1 - down) * across};
      room[2] = {offset + width * g.channels, down * (1 - across)};
      room[3] = {offset + (width + 1) * g.channels, down * across};
      return {room.data(), 4};
    }
    return all_taps(point, room);
  }

  Taps all_taps(const T* point, TapRoom& room) const {
    size_t count = 0;
    for_each_tap(point, g.sizes, options,
                 [&](const GridTap& tap) { room[count++] = {tap.pixel * g.channels, tap.weight}; });
    return {room.data(), count};
  }

  /// Calls `visit(points, image)` for runs of points of one image, with that image's offset.
  void for_points(FunctionRef<void(Share, int64_t)> visit) const {
    parallel_for(
        g.images * g.points, grain_for(64 + 4 * g.channels), [&](int64_t point, int64_t end) {
          for (int64_t image = point / g.points; point < end; point = ++image * g.points)
            visit({point, std::min(end, (image + 1) * g.points)}, image * g.pixels * g.channels);
        });
  }

  void forward(const Buffers& buffers) const {
    for_points([&](Share points, int64_t image) {
      const T* const grid = buffers.in<T>(1);
      const T* const x = buffers.in<T>(0) + image;
      std::array<Square, 64> squares;
      TapRoom room;
      for (int64_t point = points.begin; point < points.end;) {
        T* const y = buffers.out<T>() + point * g.channels;
        size_t count = 0;
        for (; count < squares.size() && point < points.end; ++point) {
          const std::optional<Square> square = inner_square(grid + point * g.axes);
          if (!square) break;
          squares[count++] = *square;
        }
        if (count > 0)
          loops.blend_squares({squares.data(), count}, x, width * g.channels, y, g.channels);
        else
          loops.blend(all_taps(grid + point++ * g.axes, room), x, y, g.channels, false);
      }
    });
  }

  void backward_to_x(const T* dy, const Buffers& buffers) const {
    T* dx = buffers.out<T>(0);
    accumulate_in_ranges(dx, g.images, g.pixels, g.channels, [&](const ChannelRange& range) {
      TapRoom room;
      for (int64_t point = range.image * g.points; point < (range.image + 1) * g.points; ++point) {
        loops.spread(taps_of(buffers.in<T>(1) + point * g.axes, room),
                     dy + point * g.channels + range.first,
                     dx + range.image * g.pixels * g.channels + range.first, range.count);
      }
    });
  }

  void pull_point(const T* dy, const Buffers& buffers, int64_t point, int64_t image) const {
    const auto pull = [&](int64_t offset) -> double {
      return loops.dot(buffers.in<T>(0) + image + offset, dy + point * g.channels, g.channels);
    };
    const T* const place = buffers.in<T>(1) + point * g.axes;
    std::array<double, 3> sums{};
    if (const std::optional<Square> square = inner_square(place)) {
      const auto [offset, across, down] = *square;
      const int64_t below = offset + width * g.channels;
      const double at[] = {pull(offset), pull(offset + g.channels), pull(below),
                           pull(below + g.channels)};
      sums[0] = ((at[1] - at[0]) * (1 - down) + (at[3] - at[2]) * down) * x_scale;
      sums[1] = ((at[2] - at[0]) * (1 - across) + (at[3] - at[1]) * across) * y_scale;
    } else {
      for_each_tap(place, g.sizes, options, [&](const GridTap& tap) {
        const double product = pull(tap.pixel * g.channels);
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += tap.slopes[i] * product;
      });
    }
    std::copy_n(sums.begin(), g.axes, buffers.out<T>(1) + point * g.axes);
  }

  void backward_to_grid(const T* dy, const Buffers& buffers) const {
    for_points([&](Share points, int64_t image) {
      for (int64_t point = points.begin; point < points.end; ++point)
        pull_point(dy, buffers, point, image);
    });
  }

  GridGeometry g;
  GridSampleOptions options;
  bool is_bilinear = g.axes == 2 && options.mode == Interpolation::linear;
  int64_t width = g.sizes.back();
  double last_row = static_cast<double>(g.sizes[0] - 1);
  double last_column = static_cast<double>(width - 1);
  // As in `grid_position`.
  double y_scale = grid_scale(g.sizes[0], options);
  double x_scale = grid_scale(width, options);
  double margin = options.align_corners ? 0 : 0.5;
  TapLoops<T> loops = tap_loops<T>();
};

Kernel sampling_kernel(const Call& call) {
  Kernel kernel = call.row_major_kernel("grid_sample");
  make_channels_last(kernel.inputs[0].desc);
  make_channels_last(kernel.outputs[0].desc);
  return kernel;
}

template <class T>
Kernel prepare_sample(const GridSample& op, const Call& call) {
  Kernel kernel = sampling_kernel(call);
  const Sampler<T> sampler{{call.inputs[0].shape, call.inputs[1].shape}, op.options};
  kernel.run = [sampler](const Buffers& buffers) { sampler.forward(buffers); };
  return kernel;
}

template <class T>
Kernel prepare_sample_backward(const GridSampleBackward& op, const Call& call) {
  Kernel kernel = sampling_kernel(call);
  make_channels_last(kernel.inputs[1].desc);
  for (size_t i = 0; i < 2; ++i) kernel.outputs[i].skipped = !call.wanted[i];
  const Sampler<T> sampler{{call.inputs[1].shape, call.inputs[2].shape}, op.options};
  kernel.run = [sampler](const Buffers& buffers) {
    if (buffers.outputs[0] != nullptr) sampler.backward_to_x(buffers.in<T>(0), buffers.after_dy());
    if (buffers.outputs[1] != nullptr)
      sampler.backward_to_grid(buffers.in<T>(0), buffers.after_dy());
  };
  return kernel;
}

}  // namespace

void implement_grid_sample(Registry& registry) {
  offer_for_reals<prepare_sample<float>, prepare_sample<double>>(registry);
  offer_for_reals<prepare_sample_backward<float>, prepare_sample_backward<double>>(registry);
}

}  // namespace tenon::native
