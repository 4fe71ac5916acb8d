#include <algorithm>

#include "backends/native/conv/correlate.hpp"
#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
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
    return (weight_floats_ + threads_ * thread_floats_) * sizeof(float);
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
    if (patches_.is_depthwise) {
      std::fill_n(of_threads, threads_ * thread_floats_, 0.0F);
      parallel(threads_, [&](int thread, int team) {
        depthwise_correlate(patches_, share_of(patches_.row_count, thread, team), buffers.in(1),
                            buffers.in(0), of_threads + thread * thread_floats_);
      });
      sum_rows(of_threads, threads_, result_.size(), thread_floats_, sums);
    } else {
      std::fill_n(sums, weight_floats_, 0.0F);
      parallel(threads_, [&](int thread, int team) {
        correlate(patches_, buffers.in(1), buffers.in(0), sums,
                  of_threads + thread * thread_floats_, thread, team);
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
