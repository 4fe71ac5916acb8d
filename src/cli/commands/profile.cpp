#include <algorithm>
#include <cmath>
#include <functional>

#include "cli/calls.hpp"
#include "cli/decoder_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/runs.hpp"
#include "cli/text.hpp"
#include "tenon/files.hpp"

namespace tenon::cli {
namespace {

using Groups = std::vector<CallGroup>;
using Cells = std::vector<std::string>;

void sort_by_time(Groups& groups) {
  std::ranges::stable_sort(groups, std::greater{}, &CallGroup::seconds);
}

double gigaflops_per_second(const CallGroup& group) {
  return group.flops > 0 && group.seconds > 0 ? group.flops / group.seconds / 1e9 : NAN;
}

Cells cost_headings() {
  return {"ms", "%", "GFLOP/s", "reordered", "calls", "operator", "backend", "implementation"};
}

Cells cost_cells(const CallGroup& group, double total_seconds) {
  const double rate = gigaflops_per_second(group);
  return {fixed(group.seconds * 1e3, 3),
          fixed(total_seconds > 0 ? 100 * group.seconds / total_seconds : 0, 1),
          std::isnan(rate) ? "-" : fixed(rate, 1),
          group.bytes_reordered > 0 ? bytes_text(std::llround(group.bytes_reordered)) : "-",
          fixed(group.calls, 0),
          group.first.op,
          std::string(to_string(group.first.backend)),
          group.first.implementation + (group.first.tuned ? ", tuned" : "")};
}

Json with_cost(Json object, const CallGroup& group) {
  object.add("calls", std::llround(group.calls));
  object.add("ms", group.seconds * 1e3);
  object.add("flops", group.flops);
  object.add("gflops_per_second", gigaflops_per_second(group));
  object.add("bytes_reordered", std::llround(group.bytes_reordered));
  return object;
}

std::string details_of(const CallReport& call) {
  std::string details = call.attributes;
  for (const Refusal& refusal : call.refusals) {
    details += "; " + std::string(to_string(refusal.backend)) + " declined: " + refusal.reason;
  }
  return details;
}

void add_kernels(Report& report, Groups kernels, double total_seconds) {
  sort_by_time(kernels);
  Table table("rrrrrlll");
  table.add(cost_headings());
  Json list = Json::list();
  for (const CallGroup& kernel : kernels) {
    table.add(cost_cells(kernel, total_seconds));
    list.append(with_cost(Json::object({{"operator", kernel.first.op},
                                        {"backend", to_string(kernel.first.backend)},
                                        {"implementation", kernel.first.implementation},
                                        {"tuned", kernel.first.tuned}}),
                          kernel));
  }
  report.text += table.text() + "\n";
  report.json.add("summary", list);
}

/// Makes the first run, and tells what it spent on other work than its steps.
std::vector<ProfileRow> prepare(const std::function<void()>& first) {
  Profiler profiler;  // NOLINT(misc-const-correctness): the run writes to it.
  first();
  return profiler.preparation();
}

void add_preparation(Report& report, const std::vector<ProfileRow>& rows) {
  Table table("rrl");
  table.add({"ms", "calls", "in the first run only"});
  Json list = Json::list();
  for (const ProfileRow& row : rows) {
    table.add({fixed(row.seconds * 1e3, 3), std::to_string(row.calls),
               row.op + ": " + row.implementation});
    list.append(Json::object(
        {{"stage", row.implementation}, {"calls", row.calls}, {"ms", row.seconds * 1e3}}));
  }
  if (!rows.empty()) report.text += table.text() + "\n";
  report.json.add("preparation", list);
}

class Profile : public Command {
 public:
  std::string summary() const override { return "Show where a model's time goes, node by node"; }

  std::string examples() const override {
    return "  tenon profile resnet50.onnx --top 10\n"
           "  tenon profile bert.onnx --dim sequence=64 --trace trace.json --graph fused.dot\n"
           "  tenon profile model.gguf --prompt 4000";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(warmup_, {"--warmup", "N", "Untimed runs after the first"});
    arguments.add(runs_, {.names = "-n,--runs",
                          .value = "N",
                          .help = "The runs of which medians are taken",
                          .least = 1});
    arguments.add(top_, {"--top", "N", "List only the N slowest nodes, the slowest first"});
    arguments.flag(verbose_, "-v,--verbose", "Add attributes, and why other backends declined");
    arguments.add(trace_, {"--trace", "FILE", "Write a trace for Perfetto or chrome://tracing"});
    arguments.add(graph_, {"--graph", "FILE", "Write the fused graph for Graphviz"});
    model_.declare(arguments, model_or_decoder);
    inputs_.declare(arguments);
    decoder_.declare(arguments);
    arguments.under("DECODERS")
        .flag(of_prompt_, "--of-prompt", "Profile the prompt, not one token after it");
  }

  Report run() const override {
    if (names_decoder(model_.path())) return run_decoder();
    decoder_.require_unused();
    if (of_prompt_) throw UsageError("--of-prompt is for a decoder");
    const Model model = model_.load();
    const InputSource source = inputs_.fixed_source(model);
    const NamedArrays& inputs = source.inputs();
    const std::vector<ProfileRow> preparation = prepare([&] { first_run(model, source); });
    if (!graph_.empty()) write_graph(model, inputs);
    warm_up(model, inputs, warmup_);
    return profile(model_.describe(inputs), preparation, [&] { model.run(inputs); });
  }

 private:
  Report run_decoder() const {
    if (!graph_.empty()) throw UsageError("--graph is for an ONNX model");
    const DecoderTrial trial = decoder_.load(model_, inputs_, 1);
    Sequence sequence = trial.decoder.start();
    if (!of_prompt_) sequence.feed(trial.prompt);
    const auto step = [&, kept = sequence.length()] {
      sequence.truncate(kept);
      sequence.feed(of_prompt_ ? trial.prompt : Tokens{trial.prompt[0]});
    };
    const std::vector<ProfileRow> preparation = prepare(step);
    for (int i = 0; i < warmup_; ++i) step();
    return profile(trial.report, preparation, step);
  }

  Report profile(Report report, const std::vector<ProfileRow>& preparation,
                 const std::function<void()>& once) const {
    Runs runs;
    std::vector<double> unobserved;
    for (Progress progress("profiling"); runs.size() < runs_;) {
      const Stopwatch watch;
      once();
      unobserved.push_back(watch.seconds());
      Profiler profiler;  // NOLINT(misc-const-correctness): the run writes to it.
      once();
      runs.push_back(profiler.calls());
      progress.update(static_cast<double>(runs.size()) / runs_);
    }
    if (!trace_.empty()) write_file(trace_, chrome_trace(runs).text(/*indented=*/false));

    const Groups nodes = group_by_node(runs);
    double total_seconds = 0;
    for (const CallGroup& node : nodes) total_seconds += node.seconds;
    add_nodes(report, nodes, total_seconds);
    add_kernels(report, group_by_kernel(nodes), total_seconds);
    add_preparation(report, preparation);
    report.text += std::to_string(nodes.size()) + " nodes take " + duration_text(total_seconds) +
                   "; a run that is not observed takes " + duration_text(median(unobserved)) +
                   " (medians of " + std::to_string(runs_) + ")\n";
    report.json.add("runs", runs_);
    report.json.add("nodes_ms", total_seconds * 1e3);
    report.json.add("run_ms", median(unobserved) * 1e3);
    return report;
  }

  void write_graph(const Model& model, const NamedArrays& inputs) const {
    NamedShapes shapes;
    for (const auto& [name, array] : inputs) shapes[name] = array.shape();
    write_file(graph_, printable_lines(model.graphviz(shapes)));
  }

  void add_nodes(Report& report, Groups nodes, double total_seconds) const {
    if (top_) {
      sort_by_time(nodes);
      nodes.resize(std::min<size_t>(nodes.size(), *top_));
    }
    // Without room for it, the table drops the last cell.
    Table table(verbose_ ? "rrrrrllllll" : "rrrrrlllll");
    Cells headings = cost_headings();
    headings.insert(headings.end(), {"inputs", "node", "details"});
    table.add(headings);
    Json list = Json::list();
    for (const CallGroup& node : nodes) {
      Cells cells = cost_cells(node, total_seconds);
      cells.insert(cells.end(), {node.first.inputs, node.first.name, details_of(node.first)});
      table.add(cells);
      list.append(with_cost(describe_call(node.first), node));
    }
    if (!nodes.empty()) report.text += table.text() + "\n";
    report.json.add("nodes", list);
  }

  ModelArguments model_;
  InputArguments inputs_;
  DecoderArguments decoder_;
  bool of_prompt_ = false;
  int warmup_ = 2;
  int runs_ = 10;
  std::optional<int> top_;
  bool verbose_ = false;
  std::string trace_;
  std::string graph_;
};

}  // namespace

std::unique_ptr<Command> make_profile() { return std::make_unique<Profile>(); }

}  // namespace tenon::cli
