#include "compile/tracing.hpp"

#include <algorithm>

#include "compile/passes.hpp"
#include "compile/training/differentiate.hpp"
#include "compile/training/draws.hpp"
#include "core/log.hpp"
#include "runtime/tuning/choices.hpp"

namespace tenon {
namespace {

/// Each input enters as if it were cut off from a leaf of its own. The cuts of the results then
/// tell which inputs and captured arrays a gradient would reach, with `detach` and NoGrad
/// respected.
std::vector<Dependence> trace_into(Graph& graph, const Compiled::Function& function,
                                   const Arrays& inputs) {
  std::vector<std::shared_ptr<GradientNode>> leaves;
  for (const NDArray& input : inputs) {
    leaves.push_back(make_leaf());
    if (is_floating(input.dtype())) inside(input).cut = Cut({leaves.back()});
  }
  const TracerScope tracing(&graph);
  const Recording recording;
  const Arrays results = function(inputs);
  graph.set_outputs(results);
  std::vector<Dependence> dependences;
  for (const NDArray& result : results) {
    Dependence& dependence = dependences.emplace_back(Dependence{{}, cut_behind(result)});
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (dependence.captured.contains(leaves[i])) dependence.inputs.push_back(i);
    }
  }
  leaves.clear();
  for (Dependence& dependence : dependences) dependence.captured.prune();
  return dependences;
}

/// Traces in one mode after another, until one suits the function.
class Tracing {
 public:
  Tracing(const Compiled::Function& function, const CompileOptions& options,
          const TracedArguments& arguments)
      : function_(function), options_(options), arguments_(arguments) {
    mode_.trains = arguments.call().is_recorded;
    mode_.tracked_inputs = arguments.call().tracked_inputs;
    mode_.fixes_sizes = !mode_.tracked_inputs.empty();
    // The elements of a static input are read, so no gradient can reach it.
    const auto is_read = [&](size_t input) {
      return std::ranges::count(options.static_inputs, input) > 0 ||
             std::ranges::count(options.size_inputs, input) > 0;
    };
    if (std::ranges::any_of(mode_.tracked_inputs, is_read)) mode_ = {};
  }

  /// Null if another mode is to be tried.
  std::shared_ptr<Outline> attempt() {
    const uint64_t generation = tuning::generation();
    Graph graph(mode_, options_.recompute);
    const std::optional<std::vector<Dependence>> dependences = trace(graph);
    if (!dependences || mode_ != graph.mode()) return nullptr;

    CompileOptions strictest = options_;
    strictest.exact_nan |= graph.demands().exact_nan;
    strictest.fuse &= graph.demands().fuse;
    try {
      optimize(graph, strictest);
    } catch (const Unsupported& error) {
      // Only `grad` may complain of a gradient that no one has asked for yet.
      if (graph.training.roots.empty()) throw;
      mode_.refusal = error.what();
      return nullptr;
    }
    auto outline = std::make_shared<Outline>(graph, strictest);
    outline->dependences = *dependences;
    if (graph.findings.meets_trained && !graph.findings.calls_grad)
      outline->is_for_recording = arguments_.call().is_recorded;
    outline->watches = graph.take_watches();
    outline->generation = generation;
    return outline;
  }

 private:
  std::optional<std::vector<Dependence>> trace(Graph& graph) {
    TracedDraws draws(graph);
    std::vector<Dependence> dependences;
    try {
      dependences = trace_into(graph, function_, arguments_.placeholders(graph));
      graph.require_no_survivors();
      if (!draws.finish()) {
        if (mode_.follows_draws)
          graph.findings.obstacle =
              "it uses randint, randperm or Generator::draw, whose draws stay fixed";
        require<Unsupported>(
            !mode_.follows_draws,
            "a compiled function that trains draws anew in each run, which randint, "
            "randperm and Generator::draw cannot; pass their numbers as an input");
        mode_.follows_draws = true;
      }
    } catch (...) {
      if (first_error_) std::rethrow_exception(first_error_);
      if (graph.findings.obstacle == nullptr || !(graph.trains() || graph.findings.meets_trained) ||
          graph.findings.calls_grad)
        throw;
      // It may still run as one that passes no gradients.
      first_error_ = std::current_exception();
      obstacle_ = graph.findings.obstacle;
      mode_ = {.is_last_resort = true};
      return std::nullopt;
    }

    const Graph::Findings& found = graph.findings;
    if (found.calls_grad && first_error_) std::rethrow_exception(first_error_);
    if (first_error_ && arguments_.call().is_recorded)
      warn_once(obstacle_, text("a compiled function passes no gradients, since ", obstacle_));
    mode_.trains |= found.calls_grad && found.meets_trained;
    mode_.variables.insert(found.late_variables.begin(), found.late_variables.end());
    if (!found.calls_grad && graph.trains()) plan_backward_half(graph);
    mode_.fixes_sizes |=
        (found.calls_grad || !graph.training.roots.empty()) && !arguments_.open_sizes().empty();
    if (graph.training.is_recorded()) {
      for (Dependence& dependence : dependences) dependence.captured = found.captured_cut;
    }
    return dependences;
  }

  const Compiled::Function& function_;
  const CompileOptions& options_;
  const TracedArguments& arguments_;
  TraceMode mode_;
  std::exception_ptr first_error_;
  const char* obstacle_ = "";
};

}  // namespace

std::shared_ptr<Outline> make_outline(const Compiled::Function& function,
                                      const CompileOptions& options,
                                      const TracedArguments& arguments,
                                      std::atomic<size_t>& traces) {
  // Each part of a mode changes once, unless the function captures other arrays each time.
  constexpr int most_attempts = 8;
  Tracing tracing(function, options, arguments);
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const size_t number = traces++;
    if (std::shared_ptr<Outline> outline = tracing.attempt()) {
      outline->trace = number;
      return outline;
    }
  }
  fail<Unsupported>("the function writes other arrays each time that it is traced");
}

}  // namespace tenon
