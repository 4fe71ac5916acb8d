#include "onnx/load.hpp"

#include "onnx/node_names.hpp"
#include "onnx/weights.hpp"

namespace tenon {
namespace onnx {
namespace {

void add_counts(const Graph& graph, ModelInfo& info) {
  for (const Tensor& tensor : graph.initializers) info.weight_bytes += weight_bytes(tensor);
  for (const Node& node : graph.nodes) {
    ++info.operators[operator_name(node)];
    for (const Attribute& attribute : node.attributes) {
      if (attribute.tensor) info.weight_bytes += weight_bytes(*attribute.tensor);
      if (attribute.graph) add_counts(*attribute.graph, info);
    }
  }
}

ModelInfo describe(const ModelFile& file, std::vector<std::string> unsupported) {
  ModelInfo info{printable(file.graph.name), printable(file.producer), file.ir_version};
  if (!file.producer_version.empty()) info.producer += " " + printable(file.producer_version);
  for (const auto& [domain, version] : file.opsets) {
    info.opsets[domain.empty() ? "ai.onnx" : printable(domain)] = version;
  }
  for (const Declaration& input : file.graph.inputs) info.inputs.push_back(input.info);
  for (const Declaration& output : file.graph.outputs) info.outputs.push_back(output.info);
  add_counts(file.graph, info);
  info.unsupported = std::move(unsupported);
  info.metadata = {std::string(file.producer), std::string(file.domain), file.version,
                   std::string(file.description), std::string(file.graph.description)};
  for (const auto& [key, value] : file.metadata) info.metadata.properties.emplace(key, value);
  return info;
}

ModelFile parse_or_identify(std::string_view bytes) {
  try {
    return parse_model(bytes);
  } catch (const FileError&) {
    const std::string identity = identify_file(bytes);
    if (identity.empty()) throw;
    fail<FileError>({"it is ", identity, ", not an ONNX model"});
  }
}

void mark_f32_steps(Program& program, const std::vector<std::string>& keep_f32) {
  if (keep_f32.empty()) return;
  std::vector<std::string> names;
  for (const Step& step : program.steps) names.push_back(step.name);
  const std::set<std::string> kept = nodes_kept_in_f32(names, keep_f32);
  for (Step& step : program.steps) step.keeps_f32 = kept.contains(step.name);
}

Model load(std::string_view bytes, const std::string& label, Weights weights,
           const ModelOptions& options) {
  const Settings settings = settings_of(options);
  std::shared_ptr<const Planned> whole;
  with_model(bytes, label,
             [&](const ModelFile& file) { whole = plan_model(file, weights, options); });
  return detail::ModelState::model_of(whole, whole, settings,
                                      std::make_shared<Series>(options.seed));
}

ModelInfo inspect(std::string_view bytes, const std::string& label) {
  ModelInfo info;
  with_model(bytes, label, [&](const ModelFile& file) {
    info = describe(file, lower_model(file, nullptr).unsupported);
  });
  return info;
}

}  // namespace

void with_model(std::string_view bytes, const std::string& label,
                const std::function<void(ModelFile file)>& action) {
  try {
    action(parse_or_identify(bytes));
  } catch (const Error&) {
    rethrow_with("cannot load " + label + ": ");
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>({"cannot load ", label, ": out of memory"});
  }
}

Settings settings_of(const ModelOptions& options) {
  const Settings settings{.backend = options.backend,
                          .threads = options.threads,
                          .strict = options.strict,
                          .flush_denormals = options.flush_denormals,
                          .winograd = options.winograd,
                          .precision = options.precision};
  const Scope validated(settings);
  if (options.max_programs == 0) fail({"max_programs must be at least 1"});
  if (options.precision == Precision::bf16 && !options.compile) {
    fail({"only a model that is compiled can run in bf16"});
  }
  return settings;
}

std::shared_ptr<const Planned> plan_model(const ModelFile& file, Weights& weights,
                                          const ModelOptions& options, const Adaptation* adaptation,
                                          bool recompute) {
  auto [program, unsupported] = lower_model(file, &weights, adaptation);
  if (!unsupported.empty()) fail<Unsupported>({"Tenon does not support ", listed(unsupported)});
  program->is_trained = adaptation != nullptr;
  if (adaptation != nullptr) program->adapter = adaptation->adapter;
  if (options.compile) {
    program->options = CompileOptions{.settings = settings_of(options),
                                      .exact_nan = options.exact_nan,
                                      .fuse = options.fuse,
                                      .max_programs = options.max_programs,
                                      .grow_in_place = options.grow_in_place,
                                      .pass_gradients = program->is_trained,
                                      .recompute = recompute};
  }
  mark_f32_steps(*program, options.keep_f32);
  return std::make_shared<const Planned>(describe(file, {}), std::move(program));
}

std::string_view view_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace onnx

Model load_onnx(const std::string& path, const ModelOptions& options) {
  const MappedFile file(path);
  return onnx::load(file.bytes(), onnx::quote(path), onnx::Weights(path, file), options);
}

Model load_onnx(std::span<const std::byte> bytes, const ModelOptions& options) {
  return onnx::load(onnx::view_of(bytes), onnx::in_memory, onnx::Weights(options.data_folder),
                    options);
}

ModelInfo inspect_onnx(const std::string& path) {
  return onnx::inspect(MappedFile(path).bytes(), onnx::quote(path));
}

ModelInfo inspect_onnx(std::span<const std::byte> bytes) {
  return onnx::inspect(onnx::view_of(bytes), onnx::in_memory);
}

}  // namespace tenon
