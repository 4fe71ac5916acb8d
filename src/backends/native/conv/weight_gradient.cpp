#include <algorithm>
#include <utility>

#include "backends/native/conv/correlate.hpp"
#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
#include "backends/native/simd/parts.hpp"
#include "core/copy.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// Adds up `count` rows of `width` floats, `stride` apart; in double, since they may be millions.
void sum_rows(const float* rows, int64_t count, int64_t width, int64_t stride, float* sums) {
  constexpr int64_t block = 64;
  for (int64_t first = 0; first < width; first += block) {
    const int64_t columns = std::min(block, width - first);
    std::array<double, block> totals{};
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t i = 0; i < columns; ++i) totals[i] += rows[row * stride + first + i];
    }
    std::copy_n(totals.begin(), columns, sums + first);
  }
}

/// Has `add` sum one stretch of `rows` after another into `sums`, and leaves their total there.
/// `totals` is used only if there are several.
void sum_stretches(Share rows, int64_t stretch, std::span<float> sums, double* totals,
                   FunctionRef<void(Share)> add) {
  std::ranges::fill(sums, 0.0F);
  if (rows.end - rows.begin <= stretch) return add(rows);
  std::fill_n(totals, sums.size(), 0.0);
  for (int64_t row = rows.begin; row < rows.end; row += stretch) {
    add({row, std::min(row + stretch, rows.end)});
    for (size_t i = 0; i < sums.size(); ++i) totals[i] += std::exchange(sums[i], 0.0F);
  }
  std::copy_n(totals, sums.size(), sums.begin());
}

/// The pixels that are summed in f32: one by one in a depthwise layer, else in tiles of 128.
constexpr int64_t depthwise_stretch = 1 << 10;
constexpr int64_t dense_stretch = 1 << 16;

/// A depthwise weight is small, so there threads share out the pixels and each has sums of its own.
class WeightGradient {
 public:
  WeightGradient(const Patches& patches, const Desc& weight, int threads)
      : patches_(patches),
        summed_(filters_last(weight)),
        result_(weight),
        threads_(threads),
        weight_floats_(round_up(weight.size(), 16)),
        thread_floats_(patches.is_depthwise ? weight_floats_ : correlate_scratch) {}

  size_t scratch_bytes() const {
    const int64_t totals = patches_.is_depthwise ? threads_ : patches_.row_count > dense_stretch;
    return (weight_floats_ + threads_ * thread_floats_) * sizeof(float) +
           totals * weight_floats_ * sizeof(double);
  }

  void operator()(const Buffers& buffers) const {
    if (buffers.out(0) != nullptr) write_weight(buffers);
    if (buffers.out(1) == nullptr) return;
    const int64_t channels = patches_.y_channels;
    parallel_for(channels, std::max<int64_t>(grain_for(patches_.row_count), 16),
                 [&](int64_t begin, int64_t end) {
                   sum_rows(buffers.in(0) + begin, patches_.row_count, end - begin, channels,
                            buffers.out(1) + begin);
                 });
  }

 private:
  void write_weight(const Buffers& buffers) const {
    auto* sums = static_cast<float*>(buffers.scratch);
    float* of_threads = sums + weight_floats_;
    auto* const totals = reinterpret_cast<double*>(of_threads + threads_ * thread_floats_);
    const auto size = static_cast<size_t>(weight_floats_);
    if (patches_.is_depthwise) {
      for_each_part(threads_, [&](int part) {
        float* const own = of_threads + part * thread_floats_;
        sum_stretches(share_of(patches_.row_count, part, threads_), depthwise_stretch, {own, size},
                      totals + part * weight_floats_, [&](Share rows) {
                        depthwise_correlate(patches_, rows, buffers.in(1), buffers.in(0), own);
                      });
      });
      sum_rows(of_threads, threads_, result_.size(), thread_floats_, sums);
    } else {
      sum_stretches({0, patches_.row_count}, dense_stretch, {sums, size}, totals, [&](Share rows) {
        parallel(threads_, [&](int thread, int team) {
          correlate(patches_, rows, buffers.in(1), buffers.in(0), sums,
                    of_threads + thread * thread_floats_, thread, team);
        });
      });
    }
    copy_elements(summed_, sums, result_, buffers.out(0));
  }

  Patches patches_;
  Desc summed_;
  Desc result_;
  int threads_;
  int64_t weight_floats_;
  int64_t thread_floats_;
};

}  // namespace

Kernel prepare_conv_backward_weights(const ConvBackwardWeights& op, const Call& call) {
  const ConvGeometry geometry = op.geometry(call.inputs);
  const Patches patches(geometry);
  Kernel kernel = channels_last_kernel(call, patches);
  kernel.outputs[0].desc = Desc(op.weight_shape, DType::f32);
  for (size_t i = 0; i < 2; ++i) kernel.outputs[i].skipped = !call.wanted[i];
  if (!patches.is_depthwise) kernel.name = "direct";
  const WeightGradient gradient(patches, kernel.outputs[0].desc,
                                threads_for(call, geometry.multiply_adds()));
  if (call.wanted[0]) kernel.scratch_bytes = gradient.scratch_bytes();
  kernel.run = gradient;
  return kernel;
}

}  // namespace tenon::native
