#include <fstream>
#include <functional>
#include <numeric>
#include <set>

#include "cli/decoder_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/runs.hpp"
#include "cli/text.hpp"
#include "tenon/memory.hpp"
#include "tenon/system.hpp"

namespace tenon::cli {
namespace {

/// Unlike getrusage, this does not count the program that started the tool.
std::optional<size_t> peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

/// Figures for both forms of the report.
struct Figures {
  void add_time(const std::string& label, const std::string& key, double seconds) {
    table.add({label, duration_text(seconds)});
    json.add(key + "_ms", seconds * 1e3);
  }

  void add_bytes(const std::string& label, const std::string& key, std::optional<size_t> bytes) {
    table.add({label, bytes ? bytes_text(*bytes) : "unknown"});
    json.add(key + "_bytes", bytes ? Json(*bytes) : Json());
  }

  void add_rate(const std::string& label, const std::string& key, double tokens, double seconds) {
    table.add({label, fixed(tokens / seconds, 1) + " tokens/s"});
    json.add(key + "_tokens_per_second", tokens / seconds);
  }

  Json& json;
  Table table{"lr"};
};

void add_latency(Figures& figures, const std::vector<double>& times) {
  const double mean =
      std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  figures.table.add({"runs", std::to_string(times.size())});
  figures.json.add("runs", times.size());
  figures.add_time("median", "median", median(times));
  figures.add_time("mean", "mean", mean);
  figures.add_time("fastest", "min", percentile(times, 0));
  for (const int percent : {10, 90, 99}) {
    const std::string number = std::to_string(percent);
    figures.add_time(number + "th percentile", "p" + number, percentile(times, percent));
  }
  figures.add_time("slowest", "max", percentile(times, 100));
}

void add_memory(Figures& figures) {
  figures.table.add({});
  figures.add_bytes("peak resident memory", "peak_resident", peak_resident_bytes());
  figures.add_bytes("peak in arrays", "peak_array", memory_stats().peak_bytes);
  figures.add_bytes("packed weights", "packed_weight", memory_stats().packed_bytes);
}

std::vector<int64_t> all_sizes(const NamedArrays& arrays) {
  std::vector<int64_t> sizes;
  for (const auto& [name, array] : arrays)
    sizes.insert(sizes.end(), array.shape().begin(), array.shape().end());
  return sizes;
}

class Bench : public Command {
 public:
  std::string summary() const override { return "Time a model"; }

  std::string examples() const override {
    return "  tenon bench resnet50.onnx --threads 2\n"
           "  tenon bench bert.onnx --dim batch=8 --dim sequence=64 --precision bf16\n"
           "  tenon bench bert.onnx --dim batch=1..4 --dim sequence=8..128\n"
           "  tenon bench model.gguf --prompt 1000 --tokens 100";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(warmup_, {"--warmup", "N",
                            "Untimed runs after the first; 3 by default, and none for a decoder"});
    arguments.add(runs_, {.names = "-n,--runs", .value = "N", .help = "Timed runs", .least = 1});
    arguments.add(seconds_,
                  {"--seconds", "S",
                   "Keep timing for this long; by default 2 s and 10 runs, 100 with a range"});
    model_.declare(arguments, model_or_decoder);
    inputs_.declare(arguments);
    decoder_.declare(arguments);
    arguments.under("DECODERS")
        .add(tokens_, {.names = "--tokens",
                       .value = "N",
                       .help = "The tokens that follow it one at a time; 32 by default",
                       .least = 1});
  }

  Report run() const override {
    if (names_decoder(model_.path())) return run_decoder();
    decoder_.require_unused();
    if (tokens_) throw UsageError("--tokens is for a decoder");
    const Stopwatch loading;
    const Model model = model_.load();
    const double load_seconds = loading.seconds();
    InputSource source = inputs_.source(model);
    const Stopwatch starting;
    first_run(model, source);
    const double first_seconds = starting.seconds();
    Report report = model_.describe(source.inputs());
    warm_up(model, source.inputs(), warmup_.value_or(3));
    const auto [times, shapes] = measure(model, source);

    report.json.add("cpu", system_info().cpu);
    Figures figures{report.json};
    figures.add_time("load", "load", load_seconds);
    figures.add_time("first run", "first_run", first_seconds);
    figures.add_time("time to first result", "first_result", load_seconds + first_seconds);
    figures.table.add({});
    if (const auto ranges = source.dimensions().ranges(); !ranges.empty()) {
      figures.table.add({"shapes from " + join(ranges), std::to_string(shapes.size())});
      figures.json.add("ranges", Json::list(ranges));
      figures.json.add("shapes", shapes.size());
    }
    add_latency(figures, times);
    add_memory(figures);
    report.text += figures.table.text();
    return report;
  }

 private:
  struct Timing {
    std::vector<double> times;
    /// The distinct ones, each as the sizes of all inputs.
    std::set<std::vector<int64_t>> shapes;
  };

  /// Calls `run` until both the count and the time are reached.
  void repeat(int usual_runs, const std::function<void()>& run) const {
    const double runs = runs_.value_or(seconds_ ? 1 : usual_runs);
    const double seconds = seconds_.value_or(runs_ ? 0 : 2);
    Progress progress("timing");
    const Stopwatch watch;
    double share = 0;
    for (int done = 1; share < 1; ++done) {
      run();
      share = done / runs;
      if (seconds > 0) share = std::min(share, watch.seconds() / seconds);
      progress.update(share);
    }
  }

  /// With ranges, each run has new inputs.
  Timing measure(const Model& model, InputSource& source) const {
    const bool changes = !source.dimensions().ranges().empty();
    Timing timing;
    repeat(changes ? 100 : 10, [&] {
      if (changes) source.draw();
      source.explaining([&] { timing.times.push_back(timed_run(model, source.inputs())); });
      if (changes) timing.shapes.insert(all_sizes(source.inputs()));
    });
    return timing;
  }

  Report run_decoder() const {
    const int tokens = tokens_.value_or(32);
    DecoderTrial trial = decoder_.load(model_, inputs_, tokens);
    Sequence sequence = trial.decoder.start();
    std::vector<double> prompts;
    std::vector<double> steps;
    const auto timed_feed = [&](const Tokens& fed) {
      const Stopwatch watch;
      sequence.feed(fed);
      return watch.seconds();
    };
    const auto run = [&] {
      sequence.truncate(0);
      prompts.push_back(timed_feed(trial.prompt));
      for (int i = 0; i < tokens; ++i) steps.push_back(timed_feed({trial.prompt[0]}));
    };
    run();
    const double first_seconds = prompts[0];
    for (int i = 0; i < warmup_.value_or(0); ++i) run();
    prompts.clear();
    steps.clear();
    repeat(3, run);

    Report& report = trial.report;
    report.json.add("cpu", system_info().cpu);
    report.json.add("runs", prompts.size());
    Figures figures{report.json};
    figures.add_time("load", "load", trial.load_seconds);
    figures.add_time("time to first token", "first_result", trial.load_seconds + first_seconds);
    figures.table.add({});
    figures.add_rate("prompt", "prompt", static_cast<double>(trial.prompt.size()), median(prompts));
    figures.add_rate("one at a time", "generated", 1, median(steps));
    figures.add_time("99th percentile of those", "p99", percentile(steps, 99));
    add_memory(figures);
    figures.add_bytes("cache", "cache", sequence.cache_bytes());
    report.text += figures.table.text();
    return report;
  }

  ModelArguments model_;
  InputArguments inputs_;
  DecoderArguments decoder_;
  std::optional<int> tokens_;
  std::optional<int> warmup_;
  std::optional<int> runs_;
  std::optional<double> seconds_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace tenon::cli
