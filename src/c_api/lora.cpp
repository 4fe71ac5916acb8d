#include "c_api/lora.hpp"

#include "c_api/arrays.hpp"
#include "c_api/random.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

std::vector<LinearLayer> layers_from(const char* const* names, const int64_t* in_features,
                                     const int64_t* out_features, size_t count) {
  std::vector<LinearLayer> layers;
  for (size_t i = 0; i < count; ++i) {
    layers.push_back({not_null(not_null(names, "names")[i], "an entry of names"),
                      not_null(in_features, "in_features")[i],
                      not_null(out_features, "out_features")[i]});
  }
  return layers;
}

/// Sets a flag of each layer that the option names.
void mark_layers(OptionReader& reader, const char* option, bool LinearLayer::* flag,
                 std::vector<LinearLayer>& layers) {
  std::vector<std::string> names;
  reader.read(option, names);
  for (const std::string& name : names) {
    const auto layer = std::ranges::find(layers, name, &LinearLayer::name);
    if (layer == layers.end())
      throw InvalidArgument(std::string("'") + option + "' names '" + name +
                            "', which is no layer");
    (*layer).*flag = true;
  }
}

}  // namespace

LoraOptions c_api::read_lora_options(OptionReader& reader) {
  LoraOptions options;
  int64_t seed = 0;
  reader.read("rank", options.rank);
  reader.read("alpha", options.alpha);
  reader.read("dropout", options.dropout);
  reader.read("targets", options.targets);
  reader.read("target_pattern", options.target_pattern);
  reader.read("seed", seed);
  reader.read("base_model", options.base_model);
  options.seed = seed;
  return options;
}

tenon_status tenon_lora_create(const char* const* names, const int64_t* in_features,
                               const int64_t* out_features, size_t count,
                               const tenon_options* options, tenon_lora** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    std::vector<LinearLayer> layers = layers_from(names, in_features, out_features, count);
    OptionReader reader(options);
    const LoraOptions chosen = read_lora_options(reader);
    mark_layers(reader, "transposed", &LinearLayer::transposed, layers);
    mark_layers(reader, "heads", &LinearLayer::is_head, layers);
    reader.finish();
    *result = new tenon_lora{Lora(layers, chosen)};
  });
}

tenon_status tenon_lora_load(const char* folder, tenon_lora** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_lora{load_lora(not_null(folder, "folder"))};
  });
}

tenon_status tenon_lora_save(const tenon_lora* lora, const char* folder) {
  return guard(__func__, [&] { not_null(lora, "lora")->value.save(not_null(folder, "folder")); });
}

void tenon_lora_free(tenon_lora* lora) { delete lora; }

tenon_status tenon_lora_parameter_count(const tenon_lora* lora, size_t* count) {
  return guard(__func__, [&] {
    *not_null(count, "count") = not_null(lora, "lora")->value.parameters().size();
  });
}

tenon_status tenon_lora_parameter(const tenon_lora* lora, size_t index, const char** name,
                                  tenon_array** result) {
  return guard(__func__, [&] {
    not_null(name, "name");
    const NamedArrays& parameters = not_null(lora, "lora")->value.parameters();
    if (index >= parameters.size()) {
      throw InvalidArgument("index " + std::to_string(index) + " is out of range for " +
                            std::to_string(parameters.size()) + " parameters");
    }
    const auto& [own_name, array] = parameters.begin()[static_cast<ptrdiff_t>(index)];
    give(array, result);
    *name = own_name.c_str();
  });
}

tenon_status tenon_lora_require_fit(const tenon_lora* lora, const char* const* names,
                                    const int64_t* in_features, const int64_t* out_features,
                                    size_t count) {
  return guard(__func__, [&] {
    not_null(lora, "lora")->value.require_fit(layers_from(names, in_features, out_features, count));
  });
}

tenon_status tenon_lora_apply(const tenon_lora* lora, const char* layer, const tenon_array* x,
                              const tenon_array* y, tenon_generator* generator,
                              tenon_array** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    give(not_null(lora, "lora")
             ->value.apply(not_null(layer, "layer"), not_null(x, "x")->value,
                           not_null(y, "y")->value,
                           generator == nullptr ? nullptr : &generator->value),
         result);
  });
}

tenon_status tenon_lora_delta(const tenon_lora* lora, const char* layer, int64_t in_features,
                              int64_t out_features, int32_t transposed, tenon_array** result) {
  return guard(__func__, [&] {
    give(not_null(lora, "lora")
             ->value.delta({not_null(layer, "layer"), in_features, out_features, transposed != 0}),
         result);
  });
}
