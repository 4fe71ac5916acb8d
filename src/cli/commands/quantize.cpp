#include "tenon/quantize.hpp"

#include <algorithm>

#include "cli/command.hpp"
#include "cli/progress.hpp"
#include "cli/sample_arguments.hpp"
#include "cli/text.hpp"

namespace tenon::cli {
namespace {

class Quantize : public Command {
 public:
  std::string summary() const override { return "Write an int8 model, calibrated on your samples"; }

  std::string examples() const override {
    return "  tenon quantize model.onnx int8.onnx -s samples/\n"
           "  tenon quantize model.onnx int8.onnx -s images.npy --batch 1 --calibration entropy";
  }

  void declare(const Arguments& arguments) override {
    arguments.add(source_, {"model", "FILE", "The f32 ONNX model", /*required=*/true});
    arguments.add(destination_, {"destination", "FILE", "The file to write", /*required=*/true});
    arguments.add(calibration_, {.names = "--calibration",
                                 .help = "How the range of an activation is chosen",
                                 .choices = calibrations_});
    arguments.add(percentile_, {"--percentile", "X",
                                "The share that it covers; by default " +
                                    fixed(QuantizeOptions().percentile, 3)});
    arguments.add(keep_f32_, {"--keep-f32", "NODE", "A node that stays in f32"});
    arguments.add(threads_, {"-t,--threads", "N", "Threads; by default the cores that it may use"});
    samples_.declare(arguments);
  }

  Report run() const override {
    const Scope scope({.threads = threads_});
    const ModelInfo info = inspect_onnx(source_);
    const std::vector<NamedArrays> samples = samples_.read(info.inputs);
    Progress progress("calibrating");
    QuantizeOptions options{.keep_f32 = keep_f32_};
    options.calibration = static_cast<Calibration>(std::ranges::find(calibrations_, calibration_) -
                                                   calibrations_.begin());
    options.percentile = percentile_.value_or(options.percentile);
    options.progress = [&](size_t done, size_t total) {
      progress.update(static_cast<double>(done) / static_cast<double>(total));
    };
    const QuantizeSummary result = quantize(source_, destination_, samples, options);

    Table table("ll");
    table.add({"model", source_ + ", with weights of " + bytes_text(info.weight_bytes)});
    table.add({"written", destination_ + ", " + bytes_text(result.file_bytes)});
    table.add({"samples", std::to_string(samples.size()) + ", by " + calibration_});
    table.add({"layers", join({std::to_string(result.calibrated) + " calibrated",
                               std::to_string(result.dynamic) + " dynamic",
                               std::to_string(result.weight_only) + " weight-only",
                               std::to_string(result.kept) + " kept in f32"})});
    return {table.text(), Json::object({{"model", source_},
                                        {"destination", destination_},
                                        {"samples", samples.size()},
                                        {"calibration", calibration_},
                                        {"calibrated", result.calibrated},
                                        {"dynamic", result.dynamic},
                                        {"weight_only", result.weight_only},
                                        {"kept", result.kept},
                                        {"file_bytes", result.file_bytes}})};
  }

 private:
  /// In the order of Calibration.
  const std::vector<std::string> calibrations_ = {"min_max", "percentile", "entropy"};

  std::string source_;
  std::string destination_;
  std::string calibration_ = calibrations_[static_cast<size_t>(QuantizeOptions().calibration)];
  std::optional<double> percentile_;
  std::vector<std::string> keep_f32_;
  std::optional<int> threads_;
  SampleArguments samples_;
};

}  // namespace

std::unique_ptr<Command> make_quantize() { return std::make_unique<Quantize>(); }

}  // namespace tenon::cli
