#include "backends/native/norm/channel_norm.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/native/matmul/epilogue.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {
namespace {

/// An array of this many floats is unlikely to be in any cache, or to stay there.
int64_t uncached_floats() { return 2 * cpu().shared_cache / int64_t{sizeof(float)}; }

ChannelLines lines_of(const NormGeometry& geometry, int64_t pixel_stride) {
  if (pixel_stride > 0) return {geometry.channels, 1, pixel_stride};
  return {geometry.channels, geometry.inner,
          geometry.inner > 1 ? geometry.inner : geometry.channels};
}

}  // namespace

template <class T>
ChannelNorm<T>::ChannelNorm(const NormGeometry& geometry, int64_t pixel_stride, int threads)
    : loops_(channel_loops<T>()),
      array_(lines_of(geometry, pixel_stride)),
      items_(geometry.across_outer ? 1 : geometry.outer),
      lines_(geometry.outer * geometry.channels * geometry.inner / items_ / array_.length()),
      group_size_(geometry.channels / geometry.groups),
      epsilon_(static_cast<T>(geometry.epsilon)),
      threads_(threads),
      parts_(static_cast<int>(threads_ / std::gcd<int64_t>(items_, threads_))),
      padded_channels_(round_up(geometry.channels, 16)),
      item_bytes_(padded_channels_ * (5 * sizeof(T) + 2 * sizeof(double) * parts_)) {
  array_.is_large = items_ * lines_ * array_.length() >= uncached_floats();
}

template <class T>
typename ChannelNorm<T>::Item ChannelNorm<T>::item(void* scratch, int64_t index,
                                                   int64_t part) const {
  const int64_t size = padded_channels_;
  auto* const floats = reinterpret_cast<T*>(static_cast<char*>(scratch) + index * item_bytes_);
  auto* const sums = reinterpret_cast<double*>(floats + 5 * size) + 2 * part * size;
  return {sums,
          sums + size,
          floats,
          floats + size,
          floats + 2 * size,
          floats + 3 * size,
          floats + 4 * size};
}

template <class T>
void ChannelNorm<T>::for_each_part(FunctionRef<void(int64_t, int64_t, Share)> body) const {
  share_out(threads_, items_ * parts_, [&](int /*thread*/, Share tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const auto part = static_cast<int>(task % parts_);
      const int64_t index = task / parts_;
      const Share lines = share_of(lines_, part, parts_);
      body(index, part, {index * lines_ + lines.begin, index * lines_ + lines.end});
    }
  });
}

template <class T>
void ChannelNorm<T>::sum(const T* x, const T* dy, void* scratch) const {
  for_each_part([&](int64_t index, int64_t part, Share lines) {
    const Item values = item(scratch, index, part);
    std::fill_n(values.first, 2 * padded_channels_, 0.0);
    loops_.sum(array_, {x, dy, values.mean, values.first, values.second}, lines);
  });
  for (int64_t index = 0; index < items_; ++index) {
    double* const totals = item(scratch, index).first;
    for (int part = 1; part < parts_; ++part) {
      const double* const sums = item(scratch, index, part).first;
      for (int64_t i = 0; i < 2 * padded_channels_; ++i) totals[i] += sums[i];
    }
  }
}

template <class T>
void ChannelNorm<T>::guess_means(const T* x, const Item& values) const {
  const int64_t samples = std::min<int64_t>(count(), 8);
  std::fill_n(values.first, array_.channels, 0.0);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t at = count() / samples * sample + count() / samples / 3;
    const int64_t outer_stride = array_.x_stride * (array_.has_rows() ? 1 : array_.channels);
    const T* const start = x + at / array_.inner * outer_stride + at % array_.inner;
    for (int64_t c = 0; c < array_.channels; ++c) values.first[c] += start[c * array_.inner];
  }
  for (int64_t c = 0; c < array_.channels; ++c) {
    const double mean = values.first[c] / static_cast<double>(samples);
    values.mean[c] = std::isfinite(mean) ? static_cast<T>(mean) : 0;
  }
}

/// Turns the sums into a mean and a variance. False if a guess was so far off that digits were
/// lost.
template <class T>
bool ChannelNorm<T>::settle_moments(const Item& values) const {
  const double share = 1 / static_cast<double>(count());
  bool accurate = true;
  for (int64_t c = 0; c < array_.channels; ++c) {
    const double miss = values.first[c] * share;
    const double variance = std::max(values.second[c] * share - miss * miss, 0.0);
    if (miss * miss > 16 * variance) accurate = false;
    values.first[c] = values.mean[c] + miss;
    values.second[c] = variance;
    if (std::isfinite(miss)) values.mean[c] = static_cast<T>(values.first[c]);
  }
  return accurate;
}

template <class T>
void ChannelNorm<T>::merge_groups(const Item& values) const {
  const double share = 1 / static_cast<double>(group_size_);
  for (int64_t start = 0; start < array_.channels; start += group_size_) {
    const double* const means = values.first + start;
    const double mean = std::accumulate(means, means + group_size_, 0.0) * share;
    double variance = 0;
    for (int64_t c = 0; c < group_size_; ++c) {
      variance += (values.second[start + c] + (means[c] - mean) * (means[c] - mean)) * share;
    }
    std::fill_n(values.mean + start, group_size_, static_cast<T>(mean));
    std::fill_n(values.variance + start, group_size_, static_cast<T>(variance));
  }
}

// Sums around a guess of the mean need one pass over x, yet cancel as little as two passes do.
template <class T>
void ChannelNorm<T>::measure(const T* x, void* scratch) const {
  for (int64_t index = 0; index < items_; ++index) {
    guess_means(x + index * lines_ * array_.x_stride, item(scratch, index));
  }
  bool accurate = false;
  for (int attempt = 0; attempt < 2 && !accurate; ++attempt) {
    sum(x, nullptr, scratch);
    accurate = true;
    for (int64_t index = 0; index < items_; ++index)
      accurate &= settle_moments(item(scratch, index));
  }
  for (int64_t index = 0; index < items_; ++index) merge_groups(item(scratch, index));
}

template <class T>
void ChannelNorm<T>::assume(const T* mean, const T* variance, void* scratch) const {
  std::copy_n(mean, array_.channels, item(scratch).mean);
  std::copy_n(variance, array_.channels, item(scratch).variance);
}

template <class T>
void ChannelNorm<T>::forward(const T* x, const T* scale, const T* bias,
                             const Activation& activation, T* y, void* scratch) const {
  const int64_t channels = array_.channels;

  for (int64_t index = 0; index < items_; ++index) {
    const Item values = item(scratch, index);
    loops_.gains(scale, values.variance, epsilon_, values.gain, channels);
    if (bias)
      std::copy_n(bias, channels, values.offset);
    else
      std::fill_n(values.offset, channels, T{0});
  }
  for_each_part([&](int64_t index, int64_t /*part*/, Share lines) {
    const Item values = item(scratch, index);
    const bool relu = activation.kind == Activation::Kind::relu;
    const ChannelMap<T> map{x, values.mean, values.gain, values.offset, y, nullptr, nullptr, relu};
    if (relu || !activation) return loops_.map(array_, map, lines);
    // Other activations follow while a few lines are still in the first-level cache.
    const int64_t length = array_.length();
    const int64_t step = ceil_div(2048, length);
    for (int64_t line = lines.begin; line < lines.end; line += step) {
      const int64_t end = std::min(line + step, lines.end);
      loops_.map({array_.channels, array_.inner, array_.x_stride}, map, {line, end});
      apply_epilogue<T>({y + line * length, 1, (end - line) * length}, activation);
    }
  });
}

template <class T>
void ChannelNorm<T>::prepare_backward(const Backward& arrays, const Item& values) const {
  const double share = 1 / static_cast<double>(count() * group_size_);
  for (int64_t start = 0; start < array_.channels; start += group_size_) {
    const double steepness = 1 / std::sqrt(double{values.variance[start]} + epsilon_);
    double through_mean = 0;
    double through_variance = 0;
    for (int64_t c = start; c < start + group_size_; ++c) {
      const double gain = steepness * (arrays.scale ? arrays.scale[c] : 1);
      values.second[c] *= steepness;
      values.dy_gain[c] = static_cast<T>(gain);
      through_mean -= gain * values.first[c] * share;
      through_variance -= gain * values.second[c] * share * steepness;
    }
    const auto unless_frozen = [&](double value) {
      return arrays.frozen ? 0 : static_cast<T>(value);
    };
    std::fill_n(values.gain + start, group_size_, unless_frozen(through_variance));
    std::fill_n(values.offset + start, group_size_, unless_frozen(through_mean));
  }
}

template <class T>
void ChannelNorm<T>::backward(const Backward& arrays, void* scratch) const {
  const Item totals = item(scratch);
  if (!arrays.frozen || arrays.dscale || arrays.dbias)
    sum(arrays.x, arrays.dy, scratch);
  else
    std::fill_n(totals.first, 2 * padded_channels_, 0.0);
  for (int64_t index = 0; index < items_; ++index) {
    const Item values = item(scratch, index);
    prepare_backward(arrays, values);
    for (int64_t i = 0; index > 0 && i < 2 * padded_channels_; ++i)
      totals.first[i] += values.first[i];
  }
  if (arrays.dscale) std::copy_n(totals.second, array_.channels, arrays.dscale);
  if (arrays.dbias) std::copy_n(totals.first, array_.channels, arrays.dbias);
  if (!arrays.dx) return;
  for_each_part([&](int64_t index, int64_t /*part*/, Share lines) {
    const Item values = item(scratch, index);
    // With frozen statistics, `offset` holds zeros and x plays no part.
    const ChannelMap<T> direct{arrays.dy, values.offset, values.dy_gain, values.offset, arrays.dx};
    const ChannelMap<T> full{arrays.x,  values.mean, values.gain,   values.offset,
                             arrays.dx, arrays.dy,   values.dy_gain};
    loops_.map(array_, arrays.frozen ? direct : full, lines);
  });
}

template class ChannelNorm<float>;
template class ChannelNorm<double>;

}  // namespace tenon::native
