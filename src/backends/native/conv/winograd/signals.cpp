// Winograd convolution along one axis, for inference.
//
// A long filter is cut into runs of as many taps as a tile has outputs. Each run then meets the
// window of the next tile, which is transformed anyway. So at each point the layer is a short
// convolution over tiles, which the direct kernel computes. With dilation d, the samples of a tile
// lie d apart and d tiles interleave, so that this convolution has dilation d too.

#include <numeric>

#include "backends/native/conv/direct/dense.hpp"
#include "backends/native/conv/winograd/geometry.hpp"
#include "backends/native/conv/winograd/signal_routines.hpp"
#include "backends/native/team/tasks.hpp"
#include "backends/native/team/team.hpp"
#include "core/buffer.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace winograd {
namespace {

using direct::Dense;
using direct::Pixels;

/// With fewer tiles, the weights take longer to arrive than to multiply: they are twice as large.
constexpr int64_t fewest_signal_tiles = 32;

class SignalConvolution {
 public:
  SignalConvolution(const Conv& op, const ConvGeometry& sizes, const Call& call)
      : activation_(op.activation),
        channels_(sizes.in_channels),
        filters_(sizes.out_channels),
        kernel_(sizes.window.kernel[0]),
        step_(sizes.window.dilation[0]),
        padding_(sizes.window.padding[0]),
        in_length_(sizes.input[0]),
        out_length_(sizes.output[0]),
        batch_(sizes.batch),
        taps_(std::min(kernel_, signal_tile)),
        runs_(ceil_div(kernel_, signal_tile)),
        tiles_(out_length_ / (step_ * signal_tile) * step_ +
               std::min(out_length_ % (step_ * signal_tile), step_)),
        threads_(threads_for(call, sizes.multiply_adds() / 2)),
        routines_(&signal_routines(taps_)) {
    // An eager call may bring a new weight, which takes as long to transform as 100 tiles.
    const int64_t fewest = (call.in_program ? 1 : 4) * fewest_signal_tiles;
    // Beyond a third more tiles, or as many further windows again, too little is saved.
    decline_unless(
        call.variant > 0 || (tiles_ >= fewest && halo() <= 48 && 3 * tiles_ <= out_length_ &&
                             channels_ >= 16 && filters_ >= 16 && channels_ * kernel_ >= 144),
        "Winograd would not be faster at this size");
    decline_unless(halo() <= 4096, "Winograd's windows would dwarf its tiles");
    const int64_t tile_bytes = span() * (channels_ + filters_) * int64_t{sizeof(float)};
    const int64_t fitting = std::clamp<int64_t>(cpu().cache_share(0.5) / tile_bytes, 72, 144);
    blocks_ = ceil_div(tiles_, fitting);
    const int64_t shared = round_up(batch_ * blocks_, threads_) / batch_;
    if (tiles_ >= fewest_signal_tiles * shared) blocks_ = shared;
    const int64_t block = ceil_div(tiles_, blocks_);

    const Shape windows{1, channels_, block + halo(), 1};
    const Descs inputs = {{windows, DType::f32, Layout::channels_last(windows)},
                          {{filters_, channels_, runs_, 1}, DType::f32}};
    dense_.emplace(Conv{{.dilation = {step_, 1}}}, inputs,
                   direct::DenseOptions{.may_pair = direct::may_pair(call)});
    parts_ = std::min(threads_ / std::gcd<int64_t>(batch_ * blocks_, threads_), dense_->panels());
    if (batch_ * blocks_ >= 4 * threads_) parts_ = 1;
    window_stride_ = odd_lines(windows.product());
    product_stride_ = odd_lines(block * filters_);
    own_floats_ = span() * (window_stride_ + product_stride_) + odd_lines(channels_);
    thread_bytes_ = own_floats_ * sizeof(float) + dense_->scratch_bytes(block);
  }

  Kernel kernel(const Call& call) {
    Kernel kernel = call.row_major_kernel(text("winograd_1d:F(4,", taps_, ")"));
    dense_->declare_pairs(kernel);
    kernel.error_gain *= 4;
    const auto place = [](const Desc& given, Desc& taken) {
      return direct::pixel_stride(taken = direct::evenly_spaced(given));
    };
    x_stride_ = place(call.inputs[0], kernel.inputs[0].desc);
    residual_stride_ = place(call.inputs[3], kernel.inputs[3].desc);
    y_stride_ = place(call.outputs[0], kernel.outputs[0].desc);
    kernel.outputs[0].in_place = {3};
    kernel.inputs[0].needs_finite = kernel.inputs[1].needs_finite = !call.relaxed_nan;
    kernel.inputs[0].avoids = Hazard::outlier;
    kernel.inputs[1].avoids = Hazard::one_sign;
    kernel.inputs[1].packing = packing();
    kernel.scratch_bytes = threads_ * thread_bytes_;
    kernel.run = *this;
    return kernel;
  }

  void operator()(const Buffers& buffers) const {
    Tasks tasks(batch_ * blocks_ * parts_, threads_);
    parallel(threads_, [&](int thread, int /*team*/) {
      auto* const own = static_cast<std::byte*>(buffers.scratch) + thread * thread_bytes_;
      auto* const windows = reinterpret_cast<float*>(own);
      float* const products = windows + span() * window_stride_;
      float* const zeros = products + span() * product_stride_;
      std::fill_n(zeros, channels_, 0.0F);
      int64_t transformed = -1;
      while (const std::optional<int64_t> task = tasks.next(thread)) {
        const int64_t block = *task / parts_;
        const int64_t item = block / blocks_;
        const Interval tiles = Interval{0, tiles_}.part(block % blocks_, blocks_);
        const Interval panels = Interval{0, dense_->panels()}.part(*task % parts_, parts_);
        if (std::exchange(transformed, block) != block)
          transform(buffers.in(0) + item * in_length_ * x_stride_, zeros, tiles, windows);
        multiply(buffers.in(1), windows, tiles.size(), panels, products,
                 own + own_floats_ * sizeof(float));
        recover(buffers, item, tiles, dense_->filters_of({panels.first, panels.end}), products);
      }
    });
  }

 private:
  int64_t span() const { return signal_tile + taps_ - 1; }
  /// The windows that a block needs beyond those of its own tiles.
  int64_t halo() const { return (runs_ - 1) * step_; }
  int64_t start_of(int64_t tile) const { return tile / step_ * step_ * signal_tile + tile % step_; }
  int64_t point_floats() const { return odd_lines(dense_->packed_bytes() / sizeof(float)); }

  /// Holds for each point what the direct kernel packs of [filters, channels, runs].
  std::shared_ptr<const Packing> packing() const {
    KernelInput weight{.desc = {{filters_, channels_, runs_, 1}, DType::f32}};
    dense_->describe_weight(weight);
    const auto pack = [*this, inner = weight.packing](const void* from, void* packed) {
      const int64_t row = channels_ * runs_;
      std::vector<float> points(span() * filters_ * row);
      parallel_for(filters_, grain_for(8 * row), [&](int64_t begin, int64_t end) {
        std::vector<float> by_tap(taps_ * row);
        std::array<const float*, signal_tile> taps{};
        for (int64_t tap = 0; tap < taps_; ++tap) taps[tap] = by_tap.data() + tap * row;
        for (int64_t filter = begin; filter < end; ++filter) {
          const float* given = static_cast<const float*>(from) + filter * channels_ * kernel_;
          for (int64_t channel = 0; channel < channels_; ++channel) {
            for (int64_t k = 0; k < kernel_; ++k)
              by_tap[k % signal_tile * row + channel * runs_ + k / signal_tile] = *given++;
          }
          routines_->filters(taps.data(), row, points.data() + filter * row, filters_ * row);
        }
      });
      for (int64_t point = 0; point < span(); ++point) {
        inner->pack(points.data() + point * filters_ * row,
                    static_cast<float*>(packed) + point * point_floats());
      }
    };
    const size_t bytes = span() * point_floats() * sizeof(float);
    return std::make_shared<const Packing>(
        Packing{Form::of<SignalConvolution>(cpu().lanes(), bytes), bytes, pack});
  }

  void transform(const float* x, const float* zeros, Interval tiles, float* windows) const {
    std::array<const float*, max_span> samples{};
    for (int64_t tile = tiles.first; tile < tiles.end + halo(); ++tile, windows += channels_) {
      int64_t at = start_of(tile) - padding_;
      for (int64_t i = 0; i < span(); ++i, at += step_)
        samples[i] = at >= 0 && at < in_length_ ? x + at * x_stride_ : zeros;
      routines_->window(samples.data(), channels_, windows, window_stride_);
    }
  }

  void multiply(const float* weight, const float* windows, int64_t count, Interval panels,
                float* products, std::byte* scratch) const {
    const auto operands_at = [&](int64_t point) -> Dense::Operands {
      return {windows + point * window_stride_, weight + point * point_floats(), nullptr};
    };
    for (int64_t point = 0; point < span(); ++point) {
      const Dense::Operands operands = operands_at(point);
      dense_->stage(operands, {0, count}, scratch);
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        const direct::Upcoming upcoming =
            panel + 1 < panels.end
                ? dense_->weights_of(operands, panel + 1)
                : dense_->weights_of(operands_at((point + 1) % span()), panels.first);
        dense_->multiply(operands, {count, {products + point * product_stride_, filters_}}, panel,
                         upcoming, scratch);
      }
    }
  }

  void recover(const Buffers& buffers, int64_t item, Interval tiles, Share filters,
               const float* products) const {
    const auto own_part = [&]<class T>(T* data, int64_t stride, int64_t sample) -> Pixels<T> {
      if (data == nullptr) return {};
      return {data + (item * out_length_ + sample) * stride + filters.begin, step_ * stride};
    };
    const std::optional<direct::Bounds> bounds = direct::bounds_of(activation_);
    SignalTile tile{.bias = buffers.in(2) != nullptr ? buffers.in(2) + filters.begin : nullptr,
                    .channels = filters.end - filters.begin,
                    .bounds = bounds.value_or(direct::Bounds{})};
    for (int64_t index = tiles.first; index < tiles.end; ++index, products += filters_) {
      const int64_t start = start_of(index);
      tile.y = own_part(buffers.out(), y_stride_, start);
      tile.addend = own_part(buffers.in(3), residual_stride_, start);
      tile.count = std::min(signal_tile, ceil_div(out_length_ - start, step_));
      routines_->output(products + filters.begin, product_stride_, tile);
      if (!bounds) direct::activate(tile.y, tile.count, tile.channels, activation_);
    }
  }

  Activation activation_;
  int64_t channels_, filters_, kernel_, step_, padding_, in_length_, out_length_, batch_;
  int64_t taps_;  ///< Of a run.
  int64_t runs_;
  int64_t tiles_;  ///< Of one signal.
  int threads_;
  const SignalRoutines* routines_;
  std::optional<Dense> dense_;
  /// A task is one of the blocks of a signal's tiles, times one of the parts of the panels.
  int64_t blocks_, parts_;
  int64_t window_stride_, product_stride_, own_floats_;
  size_t thread_bytes_;
  int64_t x_stride_ = 0, residual_stride_ = 0, y_stride_ = 0;
};

Kernel prepare_on_signals(const Conv& op, const Call& call) {
  call.require_floats();
  decline_unless(call.settings.winograd, "Winograd is turned off");
  decline_unless(!call.training, "would transform the weight at every step of training");
  const ConvGeometry sizes = op.geometry(call.inputs);
  decline_unless(sizes.window.rank() == 1 && sizes.groups == 1 && sizes.window.stride[0] == 1 &&
                     sizes.window.kernel[0] >= 3,
                 "Winograd along one axis needs one group, stride 1 and three taps");
  return SignalConvolution(op, sizes, call).kernel(call);
}

}  // namespace
}  // namespace winograd

void implement_signal_winograd(Registry& registry) {
  registry.implement(Backend::native, winograd::prepare_on_signals, "winograd on signals");
}

}  // namespace tenon::native
