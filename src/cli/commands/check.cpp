#include <algorithm>
#include <cmath>

#include "cli/arrays.hpp"
#include "cli/calls.hpp"
#include "cli/input_arguments.hpp"
#include "cli/model_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/runs.hpp"
#include "cli/text.hpp"

namespace tenon::cli {
namespace {

/// Roughly what the reference has to do for a call.
double work_of(const CallReport& call) { return call.flops + static_cast<double>(call.elements); }

/// Runs a prepared model in check mode, which stops at the first kernel that departs.
void check_kernels(Report& report, const Model& model, const NamedArrays& inputs) {
  const std::vector<CallReport> planned = profiled_run(model, inputs);
  double total_work = 1;
  for (const CallReport& call : planned) total_work += work_of(call);

  size_t passed = 0;
  Json departure;
  try {
    Progress progress("comparing each node with the reference");
    double work = 0;
    const Monitor monitor([&](const CallReport& call, const auto& /*in*/, const auto& /*out*/) {
      ++passed;
      work += work_of(call);
      progress.update(work / total_work);
    });
    const Scope checking({.check = true});
    model.run(inputs);
    report.text += "all " + std::to_string(passed) + " nodes agree with the reference\n";
  } catch (const CheckFailure& failure) {
    report.failed = true;
    departure = passed < planned.size() ? describe_call(planned[passed]) : Json::object({});
    departure.add("message", failure.what());
    report.text += "node " + std::to_string(passed + 1) + " of " + std::to_string(planned.size()) +
                   " is the first to depart from the reference:\n" + printable(failure.what()) +
                   "\n";
  }
  report.json.add("nodes", planned.size());
  report.json.add("nodes_passed", passed);
  report.json.add("departure", departure);
}

/// The largest difference as a share of the largest expected value. It is infinite if the shapes
/// differ, or the places of NaN and infinity.
double relative_error(const NDArray& actual, const NDArray& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  double difference = 0;
  double scale = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      difference = std::max(difference, std::fabs(got[i] - wanted[i]));
      scale = std::max(scale, std::fabs(wanted[i]));
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : difference / scale;
}

class Check : public Command {
 public:
  std::string summary() const override {
    return "Find the first node that departs from the reference";
  }

  std::string examples() const override {
    return "  tenon check model.onnx -i image.npy\n"
           "  tenon check model.onnx -i inputs.safetensors --expect outputs.safetensors";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(expected_, {"--expect", "[NAME=]FILE",
                              "Compare the outputs with these, not with an unfused f32 run"});
    arguments.add(tolerance_, {"--tolerance", "X",
                               "An output's error as a share of its largest value; by default "
                               "1e-4, or 5e-2 where bf16 or f16 is used"});
    arguments.flag(outputs_only_, "--outputs-only", "Skip the slow comparison of each node");
    model_.declare(arguments);
    inputs_.declare(arguments);
  }

  Report run() const override {
    const Model model = model_.load();
    const InputSource source = inputs_.fixed_source(model);
    const NamedArrays& inputs = source.inputs();
    // Whatever TENON_CHECK says, only one of these runs is checked.
    const Scope unchecked({.check = false});
    const NamedArrays outputs = first_run(model, source);
    const NamedArrays expected =
        expected_.empty() ? unfused_outputs(inputs) : read_arrays(expected_, outputs_of(model));
    if (expected.empty()) throw InvalidArgument("there are no outputs to compare");

    Report report = model_.describe(inputs);
    if (!outputs_only_) {
      check_kernels(report, model, inputs);
      report.text += "\n";
    }
    check_outputs(report, outputs, expected);
    report.json.add("passed", !report.failed);
    report.text += report.failed ? "\nFAILED\n" : "\npassed\n";
    return report;
  }

 private:
  /// Check mode holds each kernel to its own step, so it cannot see a wrong fusion. This can.
  NamedArrays unfused_outputs(const NamedArrays& inputs) const {
    ModelOptions options = model_.options();
    options.compile = false;
    options.precision = Precision::f32;
    options.winograd = false;
    options.strict = false;
    const Model unfused = model_.load_with(options);
    const Progress progress("running without fusion");
    return unfused.run(inputs);
  }

  double tolerance_for(DType dtype) const {
    if (tolerance_) return *tolerance_;
    if (!is_floating(dtype)) return 0;
    return model_.options().precision == Precision::bf16 || size_of(dtype) == 2 ? 5e-2 : 1e-4;
  }

  void check_outputs(Report& report, const NamedArrays& outputs,
                     const NamedArrays& expected) const {
    Table table("llrrl");
    table.add({"output", "type", "error", "tolerance",
               expected_.empty() ? "against an unfused f32 run" : "against the expected arrays"});
    Json list = Json::list();
    for (const auto& [name, wanted] : expected) {
      const NDArray& actual = outputs.at(name);
      const double error = relative_error(actual, wanted);
      const double tolerance = tolerance_for(actual.dtype());
      const bool passed = error <= tolerance;
      report.failed |= !passed;
      std::string verdict = passed ? "agrees" : "differs";
      if (actual.shape() != wanted.shape()) verdict += " from " + type_text(wanted);
      table.add({name, type_text(actual), general(error), general(tolerance), verdict});
      Json output = describe_array(name, actual);
      output.add("error", error);
      output.add("tolerance", tolerance);
      output.add("passed", passed);
      list.append(output);
    }
    report.text += table.text();
    report.json.add("outputs", list);
  }

  ModelArguments model_;
  InputArguments inputs_;
  std::vector<std::string> expected_;
  std::optional<double> tolerance_;
  bool outputs_only_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check() { return std::make_unique<Check>(); }

}  // namespace tenon::cli
