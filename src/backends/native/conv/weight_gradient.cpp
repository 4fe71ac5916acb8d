#include <algorithm>
#include <utility>

#include "backends/native/conv/correlate.hpp"
#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
#include "backends/native/team/team.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// Adds up `count` rows of `width` numbers, `stride` apart; in double, since they may be millions.
template <class T>
void add_up_rows(const T* rows, int64_t count, int64_t width, int64_t stride, T* sums) {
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
template <class T>
void sum_stretches(Share rows, int64_t stretch, std::span<T> sums, double* totals,
                   FunctionRef<void(Share)> add) {
  std::ranges::fill(sums, T{0});
  if (rows.end - rows.begin <= stretch) return add(rows);
  std::fill_n(totals, sums.size(), 0.0);
  for (int64_t row = rows.begin; row < rows.end; row += stretch) {
    add({row, std::min(row + stretch, rows.end)});
    for (size_t i = 0; i < sums.size(); ++i) totals[i] += std::exchange(sums[i], T{0});
  }
  std::copy_n(totals, sums.size(), sums.begin());
}

/// The pixels that are summed before f64 takes over: one by one in a depthwise layer, else in tiles
/// of 128.
constexpr int64_t depthwise_stretch = 1 << 10;
constexpr int64_t dense_stretch = 1 << 16;

/// A depthwise weight is small, so there threads share out the pixels and each has sums of its own.
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Patches& patches, const Desc& weight, int threads)
      : patches_(patches),
        summed_(filters_last(weight)),
        result_(weight),
        threads_(threads),
        weight_size_(round_up(weight.size(), 16)),
        thread_size_(patches.is_depthwise ? weight_size_ : correlate_scratch) {}

  size_t scratch_bytes() const {
    const int64_t totals = patches_.is_depthwise ? threads_ : patches_.row_count > dense_stretch;
    return (weight_size_ + threads_ * thread_size_) * sizeof(T) +
           totals * weight_size_ * sizeof(double);
  }

  void operator()(const Buffers& buffers) const {
    if (buffers.out<T>(0) != nullptr) write_weight(buffers);
    if (buffers.out<T>(1) == nullptr) return;
    const int64_t channels = patches_.y_channels;
    parallel_for(channels, std::max<int64_t>(grain_for(patches_.row_count), 16),
                 [&](int64_t begin, int64_t end) {
                   add_up_rows(buffers.in<T>(0) + begin, patches_.row_count, end - begin, channels,
                               buffers.out<T>(1) + begin);
                 });
  }

 private:
  void write_weight(const Buffers& buffers) const {
    auto* sums = static_cast<T*>(buffers.scratch);
    T* of_threads = sums + weight_size_;
    auto* const totals = reinterpret_cast<double*>(of_threads + threads_ * thread_size_);
    const auto size = static_cast<size_t>(weight_size_);
    if (patches_.is_depthwise) {
      for_each_part(threads_, [&](int part) {
        T* const own = of_threads + part * thread_size_;
        sum_stretches<T>(share_of(patches_.row_count, part, threads_), depthwise_stretch,
                         {own, size}, totals + part * weight_size_, [&](Share rows) {
                           depthwise_loops<T>().correlate(patches_, rows, buffers.in<T>(1),
                                                          buffers.in<T>(0), own);
                         });
      });
      add_up_rows(of_threads, threads_, result_.size(), thread_size_, sums);
    } else {
      sum_stretches<T>({0, patches_.row_count}, dense_stretch, {sums, size}, totals,
                       [&](Share rows) {
                         parallel(threads_, [&](int thread, int team) {
                           correlate(patches_, rows, buffers.in<T>(1), buffers.in<T>(0), sums,
                                     of_threads + thread * thread_size_, thread, team);
                         });
                       });
    }
    copy_elements(summed_, sums, result_, buffers.out<T>(0));
  }

  Patches patches_;
  Desc summed_;
  Desc result_;
  int threads_;
  int64_t weight_size_;
  int64_t thread_size_;
};

}  // namespace

Kernel prepare_conv_backward_weights(const ConvBackwardWeights& op, const Call& call) {
  const ConvGeometry geometry = op.geometry(call.inputs);
  const Patches patches(geometry);
  Kernel kernel = channels_last_kernel(call, patches);
  kernel.outputs[0].desc = Desc(op.weight_shape, call.require_reals());
  for (size_t i = 0; i < 2; ++i) kernel.outputs[i].skipped = !call.wanted[i];
  if (!patches.is_depthwise) kernel.name = "direct";
  with_real_type(call.inputs[0].dtype, [&]<class T>() {
    const WeightGradient<T> gradient(patches, kernel.outputs[0].desc,
                                     threads_for(call, geometry.multiply_adds()));
    if (call.wanted[0]) kernel.scratch_bytes = gradient.scratch_bytes();
    kernel.run = gradient;
  });
  return kernel;
}

}  // namespace tenon::native
