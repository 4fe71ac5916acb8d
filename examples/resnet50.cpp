// Runs ResNet-50 operator by operator, and shows how fast it was and what ran.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>

#include "imagenet_classes.hpp"
#include "photo.hpp"
#include "resnet.hpp"

namespace {

using examples::ResNet;
using tenon::NDArray;

struct Options {
  std::string weights;
  std::string photo;
  std::string labels;
  std::string logits;
  int64_t size = 224;
  int runs = 20;
  int threads = 0;
  bool compare = false;
};

NDArray load_input(const Options& options) {
  if (options.photo.empty()) return tenon::randn({1, 3, options.size, options.size}, /*seed=*/2);
  if (options.photo.ends_with(".npy")) return tenon::load_npy(options.photo);
  return examples::prepare_photo(examples::read_photo(options.photo), options.size);
}

std::vector<std::string> load_labels(const std::string& path, int64_t classes) {
  std::istringstream text(path.empty() ? std::string(examples::imagenet_classes)
                                       : std::string(tenon::MappedFile(path).bytes()));
  std::vector<std::string> labels;
  for (std::string line; std::getline(text, line);) labels.push_back(line);
  if (std::ssize(labels) == classes) return labels;
  throw tenon::InvalidArgument("the network has " + std::to_string(classes) +
                               " classes, so --labels must name a file with as many lines, not " +
                               std::to_string(labels.size()));
}

double milliseconds_for(const ResNet& network, const NDArray& input) {
  const auto start = std::chrono::steady_clock::now();
  network(input);
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::milli>(elapsed).count();
}

/// Runs the network under a profiler, prints what it had to prepare, and gives what ran.
std::vector<tenon::ProfileRow> observe(const char* title, const ResNet& network,
                                       const NDArray& input) {
  const tenon::CacheStats before = tenon::cache_stats();
  const uint64_t packed_before = tenon::memory_stats().weights_packed;
  const tenon::Profiler profiler;
  const double milliseconds = milliseconds_for(network, input);
  const tenon::CacheStats after = tenon::cache_stats();
  std::cout << title << std::fixed << std::setprecision(1) << milliseconds << " ms, "
            << after.hits - before.hits << " cache hits, " << after.misses - before.misses
            << " cache misses, " << tenon::memory_stats().weights_packed - packed_before
            << " weight reorders, "
            << std::ranges::count(profiler.calls(), tenon::Backend::reference,
                                  &tenon::CallReport::backend)
            << " reference kernels\n";
  return profiler.rows();
}

void show_speed(const ResNet& network, const NDArray& input, int runs) {
  observe("First run:   ", network, input);
  const std::vector<tenon::ProfileRow> rows = observe("Second run:  ", network, input);
  std::vector<double> times(runs);
  for (double& time : times) time = milliseconds_for(network, input);
  std::ranges::sort(times);
  std::printf("Per image:   %.1f ms (median of %d runs)\n\n",
              times[times.size() / 2] / static_cast<double>(input.size(0)), runs);

  std::printf("%-18s %-10s %-36s %5s %8s\n", "operator", "backend", "implementation", "calls",
              "ms");
  for (const tenon::ProfileRow& row : rows) {
    std::printf("%-18s %-10s %-36s %5d %8.2f\n", row.op.c_str(),
                std::string(to_string(row.backend)).c_str(), row.implementation.c_str(),
                static_cast<int>(row.calls), row.seconds * 1e3);
  }
}

void show_best_classes(const NDArray& logits, const std::vector<std::string>& labels) {
  const std::vector<float> shares = tenon::softmax(select(logits, 0, 0)).to_vector<float>();
  std::multimap<float, size_t, std::greater<>> ranking;
  for (size_t index = 0; index < shares.size(); ++index) ranking.emplace(shares[index], index);
  std::printf("\n");
  int shown = 0;
  for (const auto& [share, index] : ranking) {
    std::printf("%5.1f%%  %s (class %zu)\n", 100 * share, labels[index].c_str(), index);
    if (++shown == 5) break;
  }
}

bool agrees_with_reference(const ResNet& network, const NDArray& input, const NDArray& logits) {
  std::printf("\nRunning the reference kernels, which are plain loops and take a while...\n");
  std::fflush(stdout);
  const tenon::Scope scope({.backend = tenon::Backend::reference});
  const NDArray expected = network(input);
  const auto difference = max(abs(logits - expected)).item<double>();
  const auto largest = max(abs(expected)).item<double>();
  const bool agrees = difference <= 1e-4 * largest;
  std::printf("%s the reference: logits up to %.3g differ by at most %.2g\n",
              agrees ? "Agrees with" : "DEPARTS FROM", largest, difference);
  return agrees;
}

bool run(const Options& options) {
  tenon::set_num_threads(options.threads);
  const bool is_seeded = options.weights.empty();
  const NDArray input = load_input(options);
  const tenon::NamedArrays weights =
      is_seeded ? ResNet::seeded_weights(50, /*seed=*/1) : tenon::load_safetensors(options.weights);
  const ResNet network(weights);
  const auto labels = load_labels(options.labels, weights["fc.bias"].size());

  std::cout << to_string(tenon::system_info()) << "\nResNet with "
            << (is_seeded ? "seeded weights" : options.weights) << " on " << input.shape()
            << "\n\n";
  show_speed(network, input, options.runs);
  const NDArray logits = network(input);
  if (!options.logits.empty()) tenon::save_npy(options.logits, logits);
  if (!options.photo.empty()) show_best_classes(logits, labels);
  return !(is_seeded || options.compare) || agrees_with_reference(network, input, logits);
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Classifies a photo with ResNet-50. With no arguments, runs on seeded weights.");
  app.option_defaults()->always_capture_default();
  app.add_option("weights", options.weights, "model.safetensors of timm/resnet50.a1_in1k");
  app.add_option("photo", options.photo, "A JPEG or PNG file, or a .npy file of f32 [N, 3, H, W]");
  app.add_option("--labels", options.labels, "A file with one class name per line");
  app.add_option("--save-logits", options.logits, "Where to write the logits, as a .npy file");
  app.add_option("--size", options.size, "The side of the input")->check(CLI::Range(1, 4096));
  app.add_option("--runs", options.runs, "The runs to time")->check(CLI::Range(1, 100000));
  app.add_option("--threads", options.threads, "0 uses every core");
  app.add_flag("--compare", options.compare, "Run the reference too, as on seeded weights");
  CLI11_PARSE(app, argc, argv);
  return run(options) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "resnet50: %s\n", error.what());
  return 1;
}
