// Takes SGD steps of a ResNet on one batch, and reports what each step cost.

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <optional>

#include "resnet.hpp"

namespace {

using examples::ResNet;
using tenon::NamedArrays;
using tenon::NDArray;

struct Options {
  std::string weights;
  std::string data;
  std::string first_step;
  int64_t batch = 16;
  int64_t size = 224;
  int steps = 5;
  int threads = 0;
  double learning_rate = 0.01;
  bool bf16 = false;
  bool profile = false;
};

NamedArrays load_batch(const Options& options, int64_t classes) {
  if (!options.data.empty()) return tenon::load_safetensors(options.data);
  return {{"images", tenon::randn({options.batch, 3, options.size, options.size}, /*seed=*/2)},
          {"labels", tenon::randint({options.batch}, 0, classes, /*seed=*/3)}};
}

tenon::Monitor::Callback relu_collector(NamedArrays& seen) {
  return [&seen](const tenon::CallReport& call, const NamedArrays&, const NamedArrays& outputs) {
    if (call.op != "relu") return;
    const std::string name = "relu." + std::to_string(seen.size());
    seen[name] = outputs.arrays()[0].detach();
  };
}

void run(const Options& options) {
  tenon::set_num_threads(options.threads);
  const tenon::Scope precision(
      {.precision = options.bf16 ? tenon::Precision::bf16 : tenon::Precision::f32});
  const NamedArrays weights = options.weights.empty() ? ResNet::seeded_weights(18, /*seed=*/1)
                                                      : tenon::load_safetensors(options.weights);
  const ResNet network(weights);
  const NamedArrays batch = load_batch(options, weights["fc.bias"].size());
  tenon::Sgd optimizer(network.parameters(), options.learning_rate, {.momentum = 0.9});

  const auto take_step = [&](const std::string& record) {
    NamedArrays seen;
    std::optional<tenon::Monitor> monitor;
    if (!record.empty()) monitor.emplace(relu_collector(seen));

    const NDArray logits = network(batch["images"], examples::Mode::training);
    const NDArray loss = tenon::cross_entropy(logits, batch["labels"]);
    const NamedArrays gradients = tenon::grad(loss, optimizer.parameters());
    optimizer.step(gradients);

    if (monitor) {
      for (const auto& [name, gradient] : gradients) seen[name] = gradient;
      tenon::save_safetensors(record, seen);
    }
    return loss.item<double>();
  };

  for (int step = 1; step <= options.steps; ++step) {
    std::optional<tenon::Profiler> profiler;
    if (options.profile && step == options.steps) profiler.emplace();
    const uint64_t misses = tenon::cache_stats().misses;
    const auto start = std::chrono::steady_clock::now();
    const double loss = take_step(step == 1 ? options.first_step : "");
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::printf("step %d: loss %.9g, %.1f ms, %d cache misses, arrays peak at %zu MB\n", step, loss,
                time.count(), static_cast<int>(tenon::cache_stats().misses - misses),
                tenon::memory_stats().peak_bytes / 1000000);
    if (profiler) std::puts(profiler->table().c_str());
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Trains a ResNet on one batch. With no arguments, ResNet-18 on seeded data.");
  app.option_defaults()->always_capture_default();
  app.add_option("weights", options.weights, "A safetensors file with torchvision's names");
  app.add_option("data", options.data, "One with images [N, 3, H, W] and labels [N]");
  app.add_option("--save-first-step", options.first_step,
                 "Where to write its gradients, and the result of each ReLU as relu.N");
  app.add_option("--batch", options.batch, "Of seeded data")->check(CLI::PositiveNumber);
  app.add_option("--size", options.size, "The side of seeded images")->check(CLI::PositiveNumber);
  app.add_option("--steps", options.steps)->check(CLI::PositiveNumber);
  app.add_option("--learning-rate", options.learning_rate);
  app.add_option("--threads", options.threads, "0 uses every core");
  app.add_flag("--bf16", options.bf16, "Compute in bf16, on f32 master weights");
  app.add_flag("--profile", options.profile, "List the operators of the last step");
  CLI11_PARSE(app, argc, argv);
  run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_resnet: %s\n", error.what());
  return 1;
}
