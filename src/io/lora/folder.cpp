// An adapter's folder, as PEFT lays it out.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "io/lora/name_pattern.hpp"
#include "io/lora/state.hpp"
#include "io/stored.hpp"
#include "tenon/io.hpp"

namespace tenon {
namespace {

using detail::LoraState;
using Json = nlohmann::json;

constexpr const char* adapter_config_file = "/adapter_config.json";
constexpr const char* adapter_weights_file = "/adapter_model.safetensors";
constexpr std::string_view adapter_prefix = "base_model.model.";

/// The settings that are read, and those that change nothing once the arrays exist: the arrays'
/// names tell which layers were chosen. Any other, a future one too, must be switched off.
constexpr std::string_view understood_settings =
    " alpha_pattern auto_mapping base_model_name_or_path bias eva_config exclude_modules"
    " fan_in_fan_out inference_mode init_lora_weights layers_pattern layers_to_transform lora_alpha"
    " lora_dropout megatron_core peft_type peft_version qalora_group_size r rank_pattern revision"
    " runtime_config target_modules task_type use_rslora ";

const Json& adapter_setting(const Json& config, const char* key) {
  static const Json absent;
  const auto found = config.find(key);
  return found == config.end() ? absent : *found;
}

double as_number(const Json& value, std::string_view key, double otherwise) {
  require(value.is_null() || value.is_number(), "'", key, "' is not a number");
  return value.is_null() ? otherwise : value.get<double>();
}

bool flag_in(const Json& config, const char* key) {
  const Json& value = adapter_setting(config, key);
  require(value.is_null() || value.is_boolean(), "'", key, "' is neither true nor false");
  return value.is_boolean() && value.get<bool>();
}

std::string string_in(const Json& config, const char* key) {
  const Json& value = adapter_setting(config, key);
  require(value.is_null() || value.is_string(), "'", key, "' is not a string");
  return value.is_null() ? "" : value.get<std::string>();
}

void require_plain_lora(const Json& config) {
  const std::string kind = string_in(config, "peft_type");
  require(!kind.empty(), "its configuration has no 'peft_type'");
  require<Unsupported>(kind == "LORA", "it is of the type ", io::excerpt(kind), ", not LORA");
  const std::string bias = string_in(config, "bias");
  require<Unsupported>(bias.empty() || bias == "none", "it sets 'bias' to '", io::excerpt(bias),
                       "', but Tenon's adapters hold no biases");
  if (adapter_setting(config, "init_lora_weights").is_string()) {
    const std::string start = string_in(config, "init_lora_weights");
    require<Unsupported>(start == "gaussian" || start == "eva" || start == "orthogonal",
                         "its 'init_lora_weights' is '", io::excerpt(start),
                         "', which changes the base weights; have PEFT convert it to plain LoRA");
  }
  for (const auto& [key, value] : config.get_ref<const Json::object_t&>()) {
    const bool is_off = value.empty() || (value.is_boolean() && !value.get<bool>());
    require<Unsupported>(
        is_off || understood_settings.find(text(" ", key, " ")) != std::string::npos, "it sets '",
        io::excerpt(key), "', which Tenon does not support");
  }
}

/// The patterns of a table in the file's order, which a parsed object forgets.
using PatternOrder = std::map<std::string, std::vector<std::string>>;

Json parse_adapter_config(std::string_view bytes, PatternOrder& order) {
  std::string table;
  const auto note = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::key && depth == 1) table = parsed.get<std::string>();
    if (event == Json::parse_event_t::key && depth == 2)
      order[table].push_back(parsed.get<std::string>());
    return true;
  };
  Json config = Json::parse(bytes, note, /*allow_exceptions=*/false);
  require(config.is_object(), "its adapter_config.json is not a valid JSON object");
  return config;
}

/// For each layer the value of the first pattern in `table` that matches it, or else that of `key`.
std::vector<double> per_layer(const Json& config, const char* key, const char* table,
                              PatternOrder& order, const std::vector<std::string>& layers) {
  constexpr double default_rank_and_alpha = 8;
  std::vector<double> values(layers.size(),
                             as_number(adapter_setting(config, key), key, default_rank_and_alpha));
  const Json& patterns = adapter_setting(config, table);
  require(patterns.is_null() || patterns.is_object(), "'", table, "' is not a table");
  std::ranges::reverse(order[table]);
  for (const std::string& ending : order[table]) {
    const double value = as_number(adapter_setting(patterns, ending.c_str()), table, NAN);
    const io::NamePattern pattern(text(R"((.*\.)?()", ending, ")"));
    for (size_t i = 0; i < layers.size(); ++i) {
      if (pattern.matches(layers[i])) values[i] = value;
    }
  }
  return values;
}

std::vector<std::string> layers_in(const NamedArrays& arrays) {
  std::vector<std::string> layers;
  for (const auto& [name, array] : arrays) {
    const bool is_a = name.ends_with(LoraState::a_suffix);
    const size_t around = adapter_prefix.size() + LoraState::a_suffix.size();
    require<Unsupported>(
        name.starts_with(adapter_prefix) && name.size() > around &&
            (is_a || name.ends_with(LoraState::b_suffix)),
        "it holds '", io::excerpt(name), "', which is no lora_A or lora_B of a linear layer",
        name.ends_with(".base_layer.weight") ? "; save it with save_embedding_layers=False" : "");
    require<Unsupported>(array.rank() <= 2, "its '", io::excerpt(name), "' is ", array.shape(),
                         ", but Tenon adapts only linear layers");
    require(array.rank() == 2 && array.size() > 0 && is_floating(array.dtype()), "its '",
            io::excerpt(name), "' is ", array.dtype(), array.shape(), ", not a floating matrix");
    const std::string layer = name.substr(adapter_prefix.size(), name.size() - around);
    const std::string other =
        text(adapter_prefix, layer, is_a ? LoraState::b_suffix : LoraState::a_suffix);
    require(arrays.contains(other), "it lacks '", io::excerpt(other), "'");
    if (is_a) layers.push_back(layer);
  }
  require(!layers.empty(), "it holds no arrays");
  return layers;
}

LoraState read_adapter(const std::string& folder) {
  PatternOrder order;
  const Json config = parse_adapter_config(MappedFile(folder + adapter_config_file).bytes(), order);
  require_plain_lora(config);
  LoraState state;
  state.dropout = as_number(adapter_setting(config, "lora_dropout"), "lora_dropout", 0);
  require(state.dropout >= 0 && state.dropout <= 1, "'lora_dropout' is ", state.dropout);
  state.rank_stabilised = flag_in(config, "use_rslora");
  state.transposed = flag_in(config, "fan_in_fan_out");
  state.base_model = string_in(config, "base_model_name_or_path");
  state.task = string_in(config, "task_type");

  std::error_code ignored;
  require<Unsupported>(std::filesystem::exists(folder + adapter_weights_file, ignored) ||
                           !std::filesystem::exists(folder + "/adapter_model.bin", ignored),
                       "its weights are a PyTorch pickle; have PEFT save them as safetensors");
  const NamedArrays arrays = load_safetensors(folder + adapter_weights_file);
  const std::vector<std::string> layers = layers_in(arrays);
  const std::vector<double> ranks = per_layer(config, "r", "rank_pattern", order, layers);
  const std::vector<double> alphas =
      per_layer(config, "lora_alpha", "alpha_pattern", order, layers);
  for (size_t i = 0; i < layers.size(); ++i) {
    const NDArray& a = arrays[text(adapter_prefix, layers[i], LoraState::a_suffix)];
    const NDArray& b = arrays[text(adapter_prefix, layers[i], LoraState::b_suffix)];
    require(static_cast<double>(a.size(0)) == ranks[i] && b.size(1) == a.size(0),
            "its configuration gives '", io::excerpt(layers[i]), "' the rank ", ranks[i],
            ", but lora_A is ", a.shape(), " and lora_B ", b.shape());
    require(std::isfinite(alphas[i]), "the alpha of '", io::excerpt(layers[i]), "' is no number");
    state.add(layers[i], a.astype(DType::f32), b.astype(DType::f32), alphas[i]);
  }
  return state;
}

/// PEFT declares alpha as an integer, so it is written as one where it can be.
Json alpha_as_json(double alpha) {
  const bool is_whole = std::fabs(alpha) < 1e9 && alpha == std::trunc(alpha);
  return is_whole ? Json(static_cast<int64_t>(alpha)) : Json(alpha);
}

std::string adapter_config(const LoraState& state) {
  const LoraState::Factors& first = state.factors.begin()->second;
  Json config = Json::object();
  config["peft_type"] = "LORA";
  config["bias"] = "none";
  config["inference_mode"] = true;
  config["r"] = first.a.size(0);
  config["lora_alpha"] = alpha_as_json(first.alpha);
  config["lora_dropout"] = state.dropout;
  config["use_rslora"] = state.rank_stabilised;
  config["fan_in_fan_out"] = state.transposed;
  config["target_modules"] = state.layers;
  if (!state.base_model.empty()) config["base_model_name_or_path"] = state.base_model;
  if (!state.task.empty()) config["task_type"] = state.task;
  for (const auto& [layer, factors] : state.factors) {
    const std::string pattern = "^" + io::NamePattern::literal(layer);
    if (factors.a.size(0) != first.a.size(0)) config["rank_pattern"][pattern] = factors.a.size(0);
    if (factors.alpha != first.alpha)
      config["alpha_pattern"][pattern] = alpha_as_json(factors.alpha);
  }
  try {
    return config.dump(2) + "\n";
  } catch (const Json::type_error&) {
    fail("Lora::save: names must be UTF-8");
  }
}

}  // namespace

void Lora::save(const std::string& folder) const {
  const std::string config = adapter_config(*state_);
  NamedArrays arrays;
  for (const auto& [name, array] : state_->parameters) arrays[text(adapter_prefix, name)] = array;

  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  require<FileError>(!error, "cannot make the folder '", folder, "': ", error.message());
  try {
    AtomicFile config_file(folder + adapter_config_file);
    config_file.write(config);
    save_safetensors(folder + adapter_weights_file, arrays, {{"format", "pt"}});
    config_file.commit();
  } catch (...) {
    if (is_new) std::filesystem::remove(folder, error);
    throw;
  }
}

Lora load_lora(const std::string& folder) {
  require(!folder.empty(), "load_lora: the folder's name is empty");
  const std::string context = text("cannot load the adapter '", folder, "'");
  try {
    return LoraState::as_handle(read_adapter(folder));
  } catch (const InvalidArgument& error) {
    fail<FileError>(context, ": ", error.what());
  } catch (...) {
    rethrow_within(context);
  }
}

}  // namespace tenon
