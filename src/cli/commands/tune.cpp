#include <algorithm>

#include "cli/input_arguments.hpp"
#include "cli/model_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/text.hpp"
#include "tenon/tuning.hpp"

namespace tenon::cli {
namespace {

std::string kernel_of(const TuningChoice& choice) {
  std::string kernel = std::string(to_string(choice.backend)) + " " + choice.implementation;
  if (choice.threads > 0) kernel += ", threads " + std::to_string(choice.threads);
  return kernel;
}

Json describe_choice(const TuningChoice& choice) {
  return Json::object({{"call", choice.call},
                       {"replaces_default", choice.replaces_default},
                       {"backend", to_string(choice.backend)},
                       {"implementation", choice.implementation},
                       {"threads", choice.threads},
                       {"ms", choice.seconds * 1e3},
                       {"default_implementation", choice.default_implementation},
                       {"default_ms", choice.default_seconds * 1e3}});
}

void add_choices(Report& report, std::vector<TuningChoice> choices) {
  std::ranges::stable_sort(choices, {}, [](const TuningChoice& choice) {
    return choice.seconds - choice.default_seconds;
  });
  Table table("rlrll");
  table.add({"default ms", "default", "tuned ms", "tuned", "call"});
  Json list = Json::list();
  for (const TuningChoice& choice : choices) {
    list.append(describe_choice(choice));
    if (!choice.replaces_default) continue;
    table.add({fixed(choice.default_seconds * 1e3, 3), choice.default_implementation,
               fixed(choice.seconds * 1e3, 3), kernel_of(choice), choice.call});
  }
  const auto replaced = std::ranges::count(choices, true, &TuningChoice::replaces_default);
  if (replaced > 0) report.text += table.text() + "\n";
  report.text += std::to_string(replaced) + " of " + std::to_string(choices.size()) +
                 " distinct calls have a faster kernel than their default\n";
  report.json.add("choices", list);
}

class Tune : public Command {
 public:
  std::string summary() const override {
    return "Time the kernels that could run a model, and save the fastest";
  }

  std::string examples() const override {
    return "  tenon tune resnet50.onnx --threads 2 -o tuning.json\n"
           "  tenon tune resnet50.onnx --threads 2 --dim batch=8 --tuning tuning.json -o "
           "tuning.json\n"
           "  tenon bench resnet50.onnx --threads 2 --tuning tuning.json";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(output_, {"-o,--output", "FILE", "Where the choices go", /*required=*/true});
    arguments.add(seconds_, {"--seconds-per-call", "S",
                             "How long the candidates of a distinct call are timed; by default " +
                                 general(TuningOptions().seconds_per_call)});
    arguments.add(speedup_, {.names = "--min-speedup",
                             .value = "X",
                             .help = "What a candidate needs to replace the default; by default " +
                                     general(TuningOptions().min_speedup),
                             .least = 1});
    model_.declare(arguments);
    inputs_.declare(arguments);
  }

  Report run() const override {
    const Model model = model_.load();
    const InputSource source = inputs_.fixed_source(model);
    const NamedArrays& inputs = source.inputs();
    TuningOptions options;
    options.seconds_per_call = seconds_.value_or(options.seconds_per_call);
    options.min_speedup = speedup_.value_or(options.min_speedup);
    {
      const Progress progress("tuning");
      const Tuner tuner(options);
      source.explaining([&] { model.run(inputs); });
    }
    save_tuning(output_);

    Report report = model_.describe(inputs);
    add_choices(report, tuning_choices());
    report.text += "saved to " + printable(output_) + "\n";
    report.json.add("output", output_);
    return report;
  }

 private:
  ModelArguments model_;
  InputArguments inputs_;
  std::string output_;
  std::optional<double> seconds_;
  std::optional<double> speedup_;
};

}  // namespace

std::unique_ptr<Command> make_tune() { return std::make_unique<Tune>(); }

}  // namespace tenon::cli
