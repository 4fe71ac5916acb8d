#include <algorithm>

#include "cli/command.hpp"
#include "cli/decoder_arguments.hpp"
#include "cli/text.hpp"
#include "tenon/onnx.hpp"
#include "tenon/system.hpp"

namespace tenon::cli {
namespace {

Report describe_machine() {
  const SystemInfo info = system_info();
  std::string text = to_string(info);
  if (!text.ends_with('\n')) text += '\n';
  return {text, Json::object({{"version", info.version},
                              {"cpu", info.cpu},
                              {"cpu_features", Json::list(info.cpu_features)},
                              {"threads", info.threads},
                              {"onednn", info.onednn.empty() ? Json() : info.onednn},
                              {"blas", info.blas},
                              {"simd", info.simd},
                              {"fast_bf16", info.fast_bf16},
                              {"fast_int8", info.fast_int8}})};
}

/// A size, the name of one that may change, or null.
Json describe_axis(const Dimension& axis) {
  if (axis.size >= 0) return axis.size;
  return axis.name.empty() ? Json() : axis.name;
}

Json add_values(Table& table, const std::string& role, const std::vector<ValueInfo>& values) {
  Json list = Json::list();
  for (const ValueInfo& value : values) {
    table.add({role, value.name + " " + value.type});
    Json shape;
    if (value.shape) {
      shape = Json::list();
      for (const Dimension& axis : *value.shape) shape.append(describe_axis(axis));
    }
    list.append(Json::object({{"name", value.name},
                              {"dtype", value.dtype ? to_string(*value.dtype) : Json()},
                              {"shape", shape},
                              {"type", value.type}}));
  }
  return list;
}

Json add_numbers(Table& table, std::string label, const std::map<std::string, int64_t>& numbers) {
  constexpr size_t per_row = 5;
  Json object = Json::object({});
  std::vector<std::string> items;
  for (const auto& [name, number] : numbers) {
    object.add(name, number);
    items.push_back(name + " " + std::to_string(number));
    if (items.size() < per_row && name != numbers.rbegin()->first) continue;
    table.add({label, join(items)});
    label.clear();
    items.clear();
  }
  return object;
}

Report describe_model(const std::string& path) {
  const ModelInfo info = inspect_onnx(path);
  Table table("ll");
  table.add({"model", path});
  table.add({"graph", info.name});
  table.add({"producer", info.producer});
  table.add({"weights", bytes_text(info.weight_bytes)});
  Json json = Json::object({{"model", path},
                            {"graph", info.name},
                            {"producer", info.producer},
                            {"ir_version", info.ir_version},
                            {"weight_bytes", info.weight_bytes}});
  json.add("opsets", add_numbers(table, "opsets", info.opsets));
  json.add("inputs", add_values(table, "input", info.inputs));
  json.add("outputs", add_values(table, "output", info.outputs));
  json.add("operators", add_numbers(table, "operators", info.operators));
  json.add("unsupported", Json::list(info.unsupported));
  for (const std::string& item : info.unsupported) table.add({"unsupported", item});
  if (info.unsupported.empty()) table.add({"unsupported", "nothing"});
  return {table.text(), json};
}

std::string label_of(std::string key) {
  std::ranges::replace(key, '_', ' ');
  return key;
}

Report describe_decoder(const std::string& path, const DecoderOptions& options) {
  const DecoderInfo info = inspect_decoder(path, options);
  Table table("ll");
  table.add({"model", path});
  table.add({"architecture", info.architecture});
  Json json = Json::object({{"model", path}, {"architecture", info.architecture}});
  for (const auto& [key, number] : {std::pair("parameters", info.parameters),
                                    {"layers", info.layers},
                                    {"width", info.width},
                                    {"feed_forward_width", info.feed_forward_width},
                                    {"heads", info.heads},
                                    {"key_heads", info.key_heads},
                                    {"head_size", info.head_size},
                                    {"vocabulary", info.vocabulary},
                                    {"context", info.context}}) {
    table.add({label_of(key), std::to_string(number)});
    json.add(key, number);
  }
  std::vector<std::string> ends;
  for (const int64_t token : info.end_tokens) ends.push_back(std::to_string(token));
  table.add({"end tokens", join(ends)});
  json.add("end_tokens", Json::list(info.end_tokens));
  Json formats = Json::object({});
  size_t total = 0;
  for (const auto& [format, bytes] : info.weight_bytes) {
    table.add({"weights in " + format, bytes_text(bytes)});
    formats.add(format, bytes);
    total += bytes;
  }
  json.add("weight_bytes", total);
  json.add("weight_bytes_by_format", formats);
  table.add({"cache per token", bytes_text(info.cache_bytes_per_token)});
  json.add("cache_bytes_per_token", info.cache_bytes_per_token);
  if (options.adapter) {
    int64_t parameters = 0;
    for (const auto& [name, array] : options.adapter->parameters()) parameters += array.size();
    table.add({"adapter parameters", std::to_string(parameters)});
    json.add("adapter_parameters", parameters);
  }
  return {table.text(), json};
}

class Info : public Command {
 public:
  std::string summary() const override {
    return "Describe this machine, or a model and what Tenon lacks to run it";
  }

  std::string examples() const override { return "  tenon info\n  tenon info model.onnx --json"; }

  void declare(const Arguments& arguments) override {
    arguments.add(path_,
                  {"model", "FILE",
                   model_or_decoder + std::string("; without one, the machine is described")});
    decoder_.declare_storage(arguments);
  }

  Report run() const override {
    if (!path_.empty() && names_decoder(path_)) return describe_decoder(path_, decoder_.options());
    decoder_.require_unused();
    return path_.empty() ? describe_machine() : describe_model(path_);
  }

 private:
  std::string path_;
  DecoderArguments decoder_;
};

}  // namespace

std::unique_ptr<Command> make_info() { return std::make_unique<Info>(); }

}  // namespace tenon::cli
