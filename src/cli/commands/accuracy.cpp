#include "cli/accuracy.hpp"

#include <algorithm>

#include "cli/model_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/sample_arguments.hpp"
#include "cli/text.hpp"

namespace tenon::cli {
namespace {

std::string percent(double share) { return fixed(100 * share, 2) + "%"; }

std::string layer_table(const std::vector<LayerAccuracy>& layers, const std::string& heading) {
  Table table("rrrlll");
  table.add({"added", "error", "cosine", "operator", "dtype", heading});
  for (const LayerAccuracy& layer : layers) {
    table.add({percent(layer.added_error()), percent(layer.distance.error()),
               fixed(layer.distance.cosine(), 6), layer.op, layer.dtype, layer.name});
  }
  return table.text();
}

Json describe_layers(const std::vector<LayerAccuracy>& layers) {
  Json list = Json::list();
  for (const LayerAccuracy& layer : layers) {
    list.append(Json::object({{"name", layer.name},
                              {"op", layer.op},
                              {"dtype", layer.dtype},
                              {"added_error", layer.added_error()},
                              {"error", layer.distance.error()},
                              {"cosine", layer.distance.cosine()}}));
  }
  return list;
}

class Accuracy : public Command {
 public:
  std::string summary() const override {
    return "Show what bf16 or int8 costs in accuracy, layer by layer";
  }

  std::string examples() const override {
    return "  tenon accuracy model.onnx --precision bf16 -s samples/\n"
           "  tenon accuracy model.onnx int8.onnx -s images.npy --batch 1 --all";
  }

  void declare(const Arguments& arguments) override {
    model_.declare(arguments);
    arguments.add(lowered_, {"lowered", "FILE", "Its int8 form; by default the model itself"});
    arguments.add(top_, {"--top", "N", "How many of the costliest layers to name"});
    arguments.flag(all_, "--all", "List every layer too, in order");
    samples_.declare(arguments);
  }

  Report run() const override {
    const ModelOptions options = model_.options();
    if (lowered_.empty() && options.precision != Precision::bf16) {
      throw UsageError("there is nothing to compare: name an int8 file, or --precision bf16");
    }
    const Model original = model_.load_with(
        {.threads = options.threads, .precision = Precision::f32, .compile = false});
    AccuracyComparison comparison(original, model_.load(lowered_));
    const std::vector<NamedArrays> samples = samples_.read(original.inputs());
    add_samples(comparison, samples);

    Report report = model_.describe(samples[0]);
    report.json.add("lowered", lowered_.empty() ? Json() : Json(lowered_));
    report.json.add("samples", samples.size());
    report_outputs(report, original, comparison, samples.size());
    report_layers(report, comparison.layers());
    return report;
  }

 private:
  static void add_samples(AccuracyComparison& comparison, const std::vector<NamedArrays>& samples) {
    Progress progress("comparing");
    for (size_t index = 0; index < samples.size(); ++index) {
      try {
        comparison.add(samples[index]);
      } catch (const InvalidArgument& error) {
        throw InvalidArgument("sample " + std::to_string(index) + ": " + error.what());
      }
      progress.update(static_cast<double>(index + 1) / static_cast<double>(samples.size()));
    }
  }

  static void report_outputs(Report& report, const Model& original,
                             const AccuracyComparison& comparison, size_t samples) {
    Table table("rrl");
    table.add({"error", "cosine", "output, over " + std::to_string(samples) + " samples"});
    Json list = Json::list();
    for (size_t index = 0; index < comparison.outputs().size(); ++index) {
      const Distance& distance = comparison.outputs()[index];
      const std::string& name = original.outputs()[index].name;
      table.add({percent(distance.error()), fixed(distance.cosine(), 6), name});
      list.append(Json::object(
          {{"name", name}, {"error", distance.error()}, {"cosine", distance.cosine()}}));
    }
    report.text += table.text() + "\n";
    report.json.add("outputs", list);
  }

  void report_layers(Report& report, std::vector<LayerAccuracy> layers) const {
    report.json.add("layers", describe_layers(layers));
    if (all_) report.text += layer_table(layers, "layer") + "\n";
    const std::string count = std::to_string(layers.size());
    std::ranges::stable_sort(layers, std::greater(), &LayerAccuracy::added_error);
    layers.resize(std::min<size_t>(top_, layers.size()));
    report.json.add("costliest", describe_layers(layers));
    report.text += count == "0"
                       ? "no step of the lowered model bears the name of an original node\n"
                       : layer_table(layers, "the costliest of " + count + " layers");
  }

  ModelArguments model_;
  std::string lowered_;
  SampleArguments samples_;
  int top_ = 10;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> make_accuracy() { return std::make_unique<Accuracy>(); }

}  // namespace tenon::cli
