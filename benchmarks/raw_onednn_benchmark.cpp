// Warm convolutions against a oneDNN primitive that the caller holds with all its memory. The
// contestants take turns, so that a change in the machine's speed reaches them all. The counters
// are median microseconds per call, and ratios of these.

#include <algorithm>
#include <chrono>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>

#include "agreement.hpp"
#include "core/platform/thread_runtime.hpp"

namespace tenon {
namespace {

/// Has channels-last activations, which is oneDNN's own choice, and weights packed beforehand.
class HeldConvolution {
 public:
  HeldConvolution(const NDArray& x, const NDArray& weight, const Shape& y_shape, int64_t stride)
      : x_(transpose(x, {0, 2, 3, 1}).copy()),
        y_(empty({y_shape[0], y_shape[2], y_shape[3], y_shape[1]})) {
    const int64_t padding = weight.size(-1) / 2;
    const dnnl::convolution_forward::primitive_desc descriptor(
        engine_, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        describe(x.shape(), Tag::nhwc), describe(weight.shape(), Tag::any),
        describe(y_shape, Tag::nhwc), {stride, stride}, {padding, padding}, {padding, padding});
    primitive_ = dnnl::convolution_forward(descriptor);

    NDArray plain_weight = weight.copy();
    dnnl::memory plain(describe(weight.shape(), Tag::oihw), engine_,
                       plain_weight.mutable_data<float>());
    // Tenon's arrays hold every buffer, so that both sides have pages of the same size.
    packed_ = empty({static_cast<int64_t>(descriptor.weights_desc().get_size() / sizeof(float))});
    dnnl::memory packed(descriptor.weights_desc(), engine_, packed_.mutable_data<float>());
    dnnl::reorder(plain, packed).execute(stream_, plain, packed);
    arguments_ = {{DNNL_ARG_SRC, {descriptor.src_desc(), engine_, x_.mutable_data<float>()}},
                  {DNNL_ARG_WEIGHTS, packed},
                  {DNNL_ARG_DST, {descriptor.dst_desc(), engine_, y_.mutable_data<float>()}}};
  }

  void run() const { primitive_.execute(stream_, arguments_); }
  NDArray result() const { return transpose(y_, {0, 3, 1, 2}); }

 private:
  using Tag = dnnl::memory::format_tag;

  static dnnl::memory::desc describe(const Shape& shape, Tag tag) {
    return {{shape.begin(), shape.end()}, dnnl::memory::data_type::f32, tag};
  }

  NDArray x_, y_, packed_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

class Contestant {
 public:
  Contestant(const Settings& settings, std::function<void()> run)
      : settings_(settings), run_(std::move(run)) {}

  /// The first call is not timed: it brings the arrays back into the CPU's caches.
  void take_turn(int calls) {
    const Scope scope(settings_);
    run_();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) run_();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    times_.push_back(std::chrono::duration<double, std::micro>(elapsed).count() / calls);
  }

  double median() {
    std::ranges::sort(times_);
    return times_[times_.size() / 2];
  }

 private:
  Settings settings_;
  std::function<void()> run_;
  std::vector<double> times_;
};

void convolution(benchmark::State& state) {
  const Shape shape{1, state.range(0), state.range(2), state.range(2)};
  const int64_t kernel = state.range(3);
  const int64_t stride = state.range(4);
  const auto threads = static_cast<int>(state.range(5));
  thread_runtime.set_max_threads(threads);
  const Scope scope({.threads = threads});

  const NDArray x = randn(shape, 1).to_layout(Layout::channels_last(shape));
  const NDArray weight = randn({state.range(1), shape[1], kernel, kernel}, 2);
  const ConvOptions options{.stride = {stride}, .padding = {kernel / 2}};
  const auto run = [&] { return conv(x, weight, options); };
  const HeldConvolution held(x, weight, run().shape(), stride);
  held.run();
  for (const Backend backend : {Backend::automatic, Backend::onednn, Backend::native}) {
    const Scope asked({.backend = backend, .winograd = backend == Backend::automatic});
    const NDArray y = run();
    if (backend != Backend::automatic && last_call().backend != backend) {
      return state.SkipWithError(to_string(last_call()));
    }
    if (!benchmarks::verify(state, y, held.result())) return;
  }

  Contestant raw({}, [&] { held.run(); });
  Contestant usual({.backend = Backend::automatic}, run);
  Contestant onednn({.backend = Backend::onednn}, run);
  Contestant native({.backend = Backend::native, .winograd = false}, run);
  const int calls = x.size() < 4096 ? 200 : 2;
  for ([[maybe_unused]] auto turn : state) {
    for (Contestant* contestant : {&raw, &usual, &onednn, &native}) contestant->take_turn(calls);
  }
  state.counters = {{"raw_us", raw.median()},
                    {"default_us", usual.median()},
                    {"onednn_us", onednn.median()},
                    {"native_us", native.median()},
                    {"default_to_raw", usual.median() / raw.median()},
                    {"onednn_to_raw", onednn.median() / raw.median()},
                    {"native_speed", onednn.median() / native.median()}};
}

BENCHMARK(convolution)
    ->ArgNames({"in", "out", "side", "kernel", "stride", "threads"})
    ->Args({16, 16, 4, 3, 1, 1})
    ->Args({16, 16, 4, 1, 1, 1})
    ->Args({3, 64, 224, 7, 2, 2})
    ->Args({64, 64, 56, 3, 1, 2})
    ->Args({64, 256, 56, 1, 1, 2})
    ->Args({128, 128, 56, 3, 2, 2})
    ->Args({128, 128, 28, 3, 1, 2})
    ->Args({512, 128, 28, 1, 1, 2})
    ->Args({256, 256, 14, 3, 1, 2})
    ->Args({256, 1024, 14, 1, 1, 2})
    ->Args({512, 512, 7, 3, 1, 2})
    ->Args({2048, 512, 7, 1, 1, 2})
    ->UseRealTime();

}  // namespace
}  // namespace tenon
