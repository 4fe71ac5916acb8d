#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "cli/arrays.hpp"
#include "cli/input_arguments.hpp"
#include "cli/model_arguments.hpp"
#include "cli/runs.hpp"
#include "cli/text.hpp"
#include "tenon/io.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// A file, and the outputs that go into it.
struct Destination {
  std::string path;
  std::vector<std::string> names;
  bool is_safetensors = false;
};

/// A file name that stays in its folder, is neither hidden nor an option, and is no other output's.
std::string file_name_for(const std::string& name, size_t position) {
  std::string stem;
  for (const unsigned char letter : name) {
    const bool is_inner_mark = !stem.empty() && (letter == '.' || letter == '-');
    constexpr std::string_view digits = "0123456789ABCDEF";
    if (std::isalnum(letter) != 0 || letter == '_' || is_inner_mark)
      stem += static_cast<char>(letter);
    else
      stem += {'%', digits[letter / 16], digits[letter % 16]};
  }
  constexpr size_t longest = 200;
  if (stem.empty() || stem.size() > longest)
    stem = stem.substr(0, longest) + "@" + std::to_string(position);
  return stem + ".npy";
}

Destination parse_destination(const std::string& argument, const Model& model) {
  const auto [name, path] = split_assignment(argument, outputs_of(model));
  Destination destination{path, {}, has_extension(path, ".safetensors")};
  if (const size_t equals = path.find('='); !name && equals != std::string::npos) {
    // Only a folder that exists may have the sign in its name: anything else is a mistyped output.
    const std::string folder = fs::path(path).parent_path();
    std::error_code ignored;
    if (equals >= folder.size() || !fs::is_directory(folder, ignored))
      refuse_name(path.substr(0, equals), outputs_of(model));
  }
  if (!destination.is_safetensors && !has_extension(path, ".npy"))
    throw UsageError("--output takes a .npy or a .safetensors file, but got " + quote(path));
  for (const ValueInfo& output : model.outputs()) {
    if (!name || output.name == *name) destination.names.push_back(output.name);
  }
  if (destination.is_safetensors || destination.names.size() == 1) return destination;
  throw UsageError("a .npy file holds one array, but the model's outputs are " +
                   printable(join(destination.names)) +
                   "; give NAME=FILE.npy, a .safetensors file or --output-dir");
}

/// Whatever can be known to fail does so before the first file is replaced.
void check_destinations(const std::vector<Destination>& destinations, const NamedArrays& outputs) {
  std::set<fs::path> paths;
  for (const auto& [path, names, is_safetensors] : destinations) {
    if (!paths.insert(fs::absolute(path).lexically_normal()).second)
      throw UsageError("the file " + quote(path) + " would be written twice");
    std::error_code ignored;
    if (!fs::is_directory(fs::absolute(path).parent_path(), ignored))
      throw FileError("cannot write " + quote(path) + ": its folder does not exist");
    if (!is_safetensors && outputs.at(names[0]).dtype() == DType::bf16) {
      throw InvalidArgument("the output " + quote(names[0]) +
                            " is bf16, which .npy cannot hold; give a .safetensors file");
    }
  }
}

void save(const Destination& destination, const NamedArrays& outputs) {
  if (!destination.is_safetensors)
    return save_npy(destination.path, outputs.at(destination.names[0]));
  NamedArrays chosen;
  for (const std::string& name : destination.names) chosen[name] = outputs.at(name);
  save_safetensors(destination.path, chosen);
}

/// Of an array's finite elements, and NaN if it has none.
struct Statistics {
  explicit Statistics(const NDArray& array) {
    std::vector<double> values = values_of(array);
    not_finite = std::erase_if(values, [](double value) { return !std::isfinite(value); });
    if (values.empty()) return;
    min = std::ranges::min(values);
    max = std::ranges::max(values);
    mean = 0;
    for (const double value : values) mean += value / static_cast<double>(values.size());
  }

  double min = NAN;
  double max = NAN;
  double mean = NAN;
  size_t not_finite = 0;
};

void add_outputs(Report& report, const NamedArrays& outputs,
                 const std::vector<Destination>& destinations) {
  Table table("llrrrrl");
  table.add({"output", "type", "min", "mean", "max", "not finite", "saved in"});
  Json list = Json::list();
  for (const auto& [name, array] : outputs) {
    std::vector<std::string> files;
    for (const Destination& destination : destinations) {
      if (std::ranges::count(destination.names, name) > 0) files.push_back(destination.path);
    }
    const Statistics found(array);
    table.add({name, type_text(array), general(found.min), general(found.mean), general(found.max),
               std::to_string(found.not_finite), files.empty() ? "-" : join(files)});
    Json output = describe_array(name, array);
    output.add("min", found.min);
    output.add("mean", found.mean);
    output.add("max", found.max);
    output.add("not_finite", found.not_finite);
    output.add("files", Json::list(files));
    list.append(output);
  }
  report.text += table.text();
  report.json.add("outputs", list);
}

class Run : public Command {
 public:
  std::string summary() const override { return "Run a model on arrays from files"; }

  std::string examples() const override {
    return "  tenon run resnet50.onnx -i image.npy -o logits.npy\n"
           "  tenon run bert.onnx -i input_ids=ids.npy -i attention_mask=mask.npy --output-dir "
           "out\n"
           "  tenon run bert.onnx -i inputs.safetensors -o outputs.safetensors";
  }

  void declare(const Arguments& arguments) override {
    model_.declare(arguments);
    inputs_.declare_files(arguments);
    const Arguments outputs = arguments.under("OUTPUTS");
    outputs.add(files_, {"-o,--output", "[NAME=]FILE",
                         "A .npy file for one output, or a .safetensors file for all; repeatable"});
    outputs.add(folder_, {"--output-dir", "FOLDER", "Save each output there as NAME.npy"});
    outputs.add(only_, {"--only", "NAME", "Compute only this output or inner value; repeatable"});
  }

  Report run() const override {
    const Model whole = model_.load();
    const Model model = only_.empty() ? whole : whole.with_outputs(only_);
    const std::vector<Destination> destinations = destinations_for(model);
    const NamedArrays inputs = inputs_.read(whole);
    const NamedArrays outputs = first_run(model, inputs);

    std::error_code error;
    if (!folder_.empty()) fs::create_directories(folder_, error);
    if (error) throw FileError("cannot make the folder " + quote(folder_) + ": " + error.message());
    check_destinations(destinations, outputs);
    for (const Destination& destination : destinations) save(destination, outputs);
    Report report = model_.describe(inputs);
    add_outputs(report, outputs, destinations);
    return report;
  }

 private:
  std::vector<Destination> destinations_for(const Model& model) const {
    std::vector<Destination> destinations;
    for (const std::string& file : files_) destinations.push_back(parse_destination(file, model));
    std::set<std::string> seen;
    for (const ValueInfo& output : model.outputs()) {
      if (folder_.empty() || !seen.insert(output.name).second) continue;
      destinations.push_back(
          {fs::path(folder_) / file_name_for(output.name, seen.size() - 1), {output.name}});
    }
    return destinations;
  }

  ModelArguments model_{std::nullopt};
  InputArguments inputs_;
  std::vector<std::string> files_;
  std::string folder_;
  std::vector<std::string> only_;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace tenon::cli
