#include "cli/command.hpp"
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

class Info : public Command {
 public:
  std::string summary() const override {
    return "Describe this machine, or a model and what Tenon lacks to run it";
  }

  std::string examples() const override { return "  tenon info\n  tenon info model.onnx --json"; }

  void declare(const Arguments& arguments) override {
    arguments.add(path_, {"model", "FILE", "An ONNX model; without one, the machine is described"});
  }

  Report run() const override { return path_.empty() ? describe_machine() : describe_model(path_); }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> make_info() { return std::make_unique<Info>(); }

}  // namespace tenon::cli
