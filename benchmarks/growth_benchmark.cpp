// How time and memory grow at ten times the batch, the sequence length and the node count.

#include <benchmark/benchmark.h>

#include <tenon/tenon.hpp>

namespace {

using tenon::Arrays;
using tenon::NDArray;

struct Job {
  std::function<NDArray(const Arrays&)> function;
  NDArray input;
};

NDArray small(const tenon::Shape& shape, uint64_t seed) { return tenon::randn(shape, seed) * 0.05; }

/// Residual blocks of four calls, each with weights of its own.
Job convolutions(int64_t batch, int64_t blocks, int64_t channels, int64_t side) {
  Arrays weights;
  for (int64_t i = 0; i < blocks; ++i) weights.push_back(small({channels, channels, 3, 3}, i));
  const NDArray one = tenon::ones({channels});
  const auto function = [=](const Arrays& in) {
    NDArray x = in[0];
    for (const NDArray& weight : weights) {
      x = relu(batch_norm(conv(x, weight, {.padding = {1}}), one, one, one, one) + x);
    }
    return x;
  };
  return {function, tenon::randn({batch, channels, side, side}, 1)};
}

Job batch(int64_t size) { return convolutions(size, 4, 64, 28); }

Job nodes(int64_t count) { return convolutions(1, count / 4, 16, 4); }

/// Attention's arithmetic grows with the square of the length; its memory must not.
Job sequence(int64_t length) {
  const NDArray weight = small({256, 256}, 1);
  const auto function = [=](const Arrays& in) {
    const NDArray heads = swap_axes(reshape(linear(in[0], weight), {1, length, 4, 64}), 1, 2);
    const NDArray mixed = flatten(swap_axes(attention(heads, heads, heads), 1, 2), 2);
    return layer_norm(linear(mixed, weight) + in[0], {}, {});
  };
  return {function, tenon::randn({1, length, 256}, 2)};
}

enum class Phase : uint8_t { eager, compiling, compiled };

void grow(benchmark::State& state, Job (*make)(int64_t), Phase phase) {
  const Job job = make(state.range(0));
  const Arrays inputs = {job.input};
  const tenon::Compiled compiled = tenon::compile(job.function);
  const auto run = [&] {
    if (phase == Phase::eager) job.function(inputs);
    if (phase == Phase::compiled) compiled(inputs);
    if (phase != Phase::compiling) return;
    tenon::clear_cache();
    tenon::compile(job.function).prepare(inputs);
  };
  tenon::release_memory();
  const size_t before = tenon::memory_stats().live_bytes;
  run();
  for ([[maybe_unused]] auto iteration : state) run();
  state.counters["peak_bytes"] = static_cast<double>(tenon::memory_stats().peak_bytes - before);
}

void add(const std::string& name, Job (*make)(int64_t), int64_t size) {
  for (const auto& [label, phase] : {std::pair("/eager", Phase::eager),
                                     {"/compiling", Phase::compiling},
                                     {"/compiled", Phase::compiled}}) {
    benchmark::RegisterBenchmark(name + label, grow, make, phase)
        ->Arg(size)
        ->Arg(10 * size)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  }
}

[[maybe_unused]] const bool registered = [] {
  add("batch", batch, 4);
  add("sequence", sequence, 400);
  add("nodes", nodes, 2000);
  return true;
}();

}  // namespace
