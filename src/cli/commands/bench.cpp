#include <fstream>
#include <numeric>
#include <set>

#include "cli/input_arguments.hpp"
#include "cli/model_arguments.hpp"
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
           "  tenon bench bert.onnx --dim batch=1..4 --dim sequence=8..128";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(warmup_, {"--warmup", "N", "Untimed runs after the first"});
    arguments.add(runs_, {.names = "-n,--runs", .value = "N", .help = "Timed runs", .least = 1});
    arguments.add(seconds_,
                  {"--seconds", "S",
                   "Keep timing for this long; by default 2 s and 10 runs, 100 with a range"});
    model_.declare(arguments);
    inputs_.declare(arguments);
  }

  Report run() const override {
    const Stopwatch loading;
    const Model model = model_.load();
    const double load_seconds = loading.seconds();
    InputSource source = inputs_.source(model);
    const Stopwatch starting;
    first_run(model, source);
    const double first_seconds = starting.seconds();
    Report report = model_.describe(source.inputs());
    warm_up(model, source.inputs(), warmup_);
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
    figures.table.add({});
    figures.add_bytes("peak resident memory", "peak_resident", peak_resident_bytes());
    figures.add_bytes("peak in arrays", "peak_array", memory_stats().peak_bytes);
    figures.add_bytes("packed weights", "packed_weight", memory_stats().packed_bytes);
    report.text += figures.table.text();
    return report;
  }

 private:
  struct Timing {
    std::vector<double> times;
    /// The distinct ones, each as the sizes of all inputs.
    std::set<std::vector<int64_t>> shapes;
  };

  /// Runs until both the count and the time are reached. With ranges, each run has new inputs.
  Timing measure(const Model& model, InputSource& source) const {
    const bool changes = !source.dimensions().ranges().empty();
    const double runs = runs_.value_or(seconds_ ? 1 : changes ? 100 : 10);
    const double seconds = seconds_.value_or(runs_ ? 0 : 2);
    Progress progress("timing");
    const Stopwatch watch;
    Timing timing;
    std::vector<double>& times = timing.times;
    for (double share = 0; share < 1;) {
      if (changes) source.draw();
      source.explaining([&] { times.push_back(timed_run(model, source.inputs())); });
      if (changes) timing.shapes.insert(all_sizes(source.inputs()));
      share = static_cast<double>(times.size()) / runs;
      if (seconds > 0) share = std::min(share, watch.seconds() / seconds);
      progress.update(share);
    }
    return timing;
  }

  ModelArguments model_;
  InputArguments inputs_;
  int warmup_ = 3;
  std::optional<int> runs_;
  std::optional<double> seconds_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace tenon::cli
