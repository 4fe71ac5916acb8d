#include "backends/native/conv/patches.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {
namespace {

/// Calls `visit(column, x_pixel, count)` for each run of a row's columns that is consecutive in x.
template <class Visit>
void for_each_segment(const Patches& patches, const Patches::Taps& taps, const Visit& visit) {
  const Window& window = patches.window;
  const bool joins = patches.groups == 1 && window.dilation[2] == 1;
  const int64_t run = joins ? taps.count[2] : 1;
  for (int64_t d = 0; d < taps.count[0]; ++d) {
    for (int64_t h = 0; h < taps.count[1]; ++h) {
      const int64_t tap_row = (taps.first[0] + d) * window.kernel[1] + taps.first[1] + h;
      const int64_t x_row = d * window.dilation[0] * patches.input[1] + h * window.dilation[1];
      for (int64_t w = 0; w < taps.count[2]; w += run) {
        visit((tap_row * window.kernel[2] + taps.first[2] + w) * patches.group_inputs,
              taps.x_pixel + x_row * patches.input[2] + w * window.dilation[2],
              run * patches.group_inputs);
      }
    }
  }
}

}  // namespace

Patches::Patches(const ConvGeometry& geometry)
    : window(geometry.window.as_3d()),
      input(as_3d(geometry.input)),
      output(as_3d(geometry.output)),
      first_axis(3 - geometry.input.size()),
      batch(geometry.batch),
      groups(geometry.groups),
      x_channels(geometry.in_channels),
      y_channels(geometry.out_channels),
      group_inputs(x_channels / groups),
      group_outputs(y_channels / groups),
      row_count(batch * output.product()),
      column_count(geometry.terms()),
      is_pointwise(window.kernel.product() == 1 && window.stride == Dims{1, 1, 1} &&
                   window.padding == Dims{0, 0, 0} && input == output),
      is_depthwise(group_inputs == 1 && group_outputs == 1 && groups > 1) {
  require_blas_sizes({x_channels, y_channels, column_count});
}

Patches::Taps Patches::taps_of(int64_t row) const {
  Taps taps{};
  int64_t pixels = 1;
  for (size_t axis = 3; axis-- > 0;) {
    if (axis < first_axis) {
      taps.count[axis] = 1;
      continue;
    }
    const int64_t start = window.position(axis, row % output[axis], 0);
    const int64_t dilation = window.dilation[axis];
    int64_t end = window.kernel[axis];
    if (start < 0) taps.first[axis] = std::min(ceil_div(-start, dilation), end);
    if (start + (end - 1) * dilation >= input[axis]) {
      end = ceil_div(std::max<int64_t>(input[axis] - start, 0), dilation);
    }
    taps.count[axis] = std::max<int64_t>(end - taps.first[axis], 0);
    if (taps.count[axis] > 0) taps.x_pixel += (start + taps.first[axis] * dilation) * pixels;
    pixels *= input[axis];
    row /= output[axis];
  }
  taps.x_pixel += row * pixels;
  return taps;
}

template <class T>
Operand<T> Patches::matrix(const T* x, int64_t group, Share rows, T* patches) const {
  x += group * group_inputs;
  if (is_pointwise) return {x + rows.begin * x_channels, x_channels};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    T* patch = patches + (row - rows.begin) * column_count;
    const Taps taps = taps_of(row);
    if (taps.size() * group_inputs < column_count) std::fill_n(patch, column_count, T{0});
    for_each_segment(*this, taps, [&](int64_t column, int64_t pixel, int64_t count) {
      const T* const from = x + pixel * x_channels;
      // A call of memmove takes longer than a few elements do.
      constexpr int64_t few = 4;
      if (count > 2 * few || count < few) return void(std::copy_n(from, count, patch + column));
      std::memcpy(patch + column, from, few * sizeof(T));
      std::memcpy(patch + column + count - few, from + count - few, few * sizeof(T));
    });
  }
  return {patches, column_count};
}

template <class T>
void Patches::redo_if_padded(const T* x, int64_t group, int64_t row, const T* filters,
                             int64_t count, T* y) const {
  const Taps taps = taps_of(row);
  if (taps.size() * group_inputs == column_count) return;
  std::fill_n(y, count, T{0});
  for_each_segment(*this, taps, [&](int64_t column, int64_t pixel, int64_t terms) {
    gemm<T>({1, count, terms}, {x + pixel * x_channels + group * group_inputs, terms},
            {filters + column, 1, column_count}, y, count, Into::add);
  });
}

template <class T>
void Patches::scatter(const T* patches, int64_t group, Share rows, Share owned, T* x) const {
  for (int64_t row = rows.begin; row < rows.end; ++row, patches += column_count) {
    for_each_segment(*this, taps_of(row), [&](int64_t column, int64_t pixel, int64_t count) {
      const int64_t first = pixel * x_channels + group * group_inputs;
      const int64_t begin = std::max<int64_t>(owned.begin * x_channels - first, 0);
      const int64_t end = std::min(owned.end * x_channels - first, count);
      for (int64_t i = begin; i < end; ++i) x[first + i] += patches[column + i];
    });
  }
}

template Operand<float> Patches::matrix(const float*, int64_t, Share, float*) const;
template void Patches::redo_if_padded(const float*, int64_t, int64_t, const float*, int64_t,
                                      float*) const;
template void Patches::scatter(const float*, int64_t, Share, Share, float*) const;
template Operand<double> Patches::matrix(const double*, int64_t, Share, double*) const;
template void Patches::redo_if_padded(const double*, int64_t, int64_t, const double*, int64_t,
                                      double*) const;
template void Patches::scatter(const double*, int64_t, Share, Share, double*) const;

int Patches::bands_per_image(int threads) const {
  // Neighbouring bands repeat the rows that reach both, so images are cut only where need be.
  const int64_t even = batch >= 4 * threads ? 1 : threads / std::gcd<int64_t>(batch, threads);
  return static_cast<int>(std::min(even, input[first_axis]));
}

Patches::Band Patches::band(int64_t index, int per_image) const {
  const size_t axis = first_axis;
  const Share owned = share_of(input[axis], index % per_image, per_image);
  const int64_t lowest_start = owned.begin + window.padding[axis] - window.reach(axis) + 1;
  const int64_t end = ceil_div(owned.end + window.padding[axis], window.stride[axis]);
  const int64_t begin = ceil_div(std::max<int64_t>(lowest_start, 0), window.stride[axis]);
  const auto pixels_of = [&](const Dims& sizes, int64_t position) {
    const int64_t slice = index / per_image * sizes[axis] + std::min(position, sizes[axis]);
    return slice * sizes.slice(axis + 1).product();
  };
  return {{pixels_of(input, owned.begin), pixels_of(input, owned.end)},
          {pixels_of(output, begin), pixels_of(output, end)}};
}

int64_t Patches::rows_per_tile() const {
  const int64_t cached_floats = cpu().cache_share(0.75) / static_cast<int64_t>(sizeof(float));
  const int64_t fitting = cached_floats / (column_count + group_outputs);
  return std::min(std::clamp<int64_t>(fitting, 192, 1024), row_count);
}

Kernel channels_last_kernel(const Call& call, const Patches& patches) {
  Kernel kernel = call.row_major_kernel(patches.is_depthwise ? "depthwise" : "im2col_gemm");
  const auto turn = [](Desc& desc) {
    if (desc) desc.layout = Layout::channels_last(desc.shape);
  };
  for (KernelInput& input : kernel.inputs) turn(input.desc);
  turn(kernel.outputs[0].desc);
  return kernel;
}

Desc filters_last(const Desc& weight) {
  return weight.with(
      Layout::ordered(weight.shape, all_axes(weight.rank()).slice(2).joined({1, 0})));
}

Desc patch_weight(const Desc& weight, const Patches& patches) {
  return patches.is_depthwise ? filters_last(weight)
                              : weight.with(Layout::channels_last(weight.shape));
}

}  // namespace tenon::native
