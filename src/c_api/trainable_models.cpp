#include <algorithm>
#include <set>

#include "c_api/lora.hpp"
#include "c_api/models.hpp"
#include "c_api/random.hpp"
#include "tenon/trainable.hpp"

using namespace tenon;
using namespace tenon::c_api;

struct tenon_trainable {
  TrainableModel value;
  Ports inputs{value.inputs().begin(), value.inputs().end()};
  Ports outputs{value.outputs().begin(), value.outputs().end()};
  std::set<std::string> names = {};  ///< Those that it has handed out.
};

namespace {

NamedArrays arrays_of(const TrainableModel& model, const char* group) {
  const std::string name = not_null(group, "group");
  if (name == "parameters") return model.parameters();
  if (name == "weights") return model.weights();
  if (name == "statistics") return model.statistics();
  if (name == "state") return model.state();
  throw InvalidArgument("group must be 'parameters', 'weights', 'statistics' or 'state', but is '" +
                        name + "'");
}

}  // namespace

void tenon_trainable_free(tenon_trainable* model) { delete model; }

tenon_status tenon_trainable_load(const char* path, const tenon_options* options,
                                  tenon_trainable** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    OptionReader reader(options);
    TrainableOptions chosen{read_model_options(reader)};
    int64_t seed = 0;
    reader.read("frozen", chosen.frozen);
    reader.read("recompute", chosen.recompute);
    reader.read("seed", seed);
    reader.finish();
    chosen.model.seed = seed;
    *result = new tenon_trainable{load_trainable(std::string(not_null(path, "path")), chosen)};
  });
}

tenon_status tenon_trainable_with_outputs(const tenon_trainable* model, const char* const* names,
                                          size_t count, tenon_trainable** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_trainable{
        not_null(model, "model")->value.with_outputs(strings_in(names, count, "names"))};
  });
}

tenon_status tenon_trainable_input_count(const tenon_trainable* model, size_t* count) {
  return guard(__func__, [&] {
    *not_null(count, "count") = not_null(model, "model")->value.inputs().size();
  });
}

tenon_status tenon_trainable_output_count(const tenon_trainable* model, size_t* count) {
  return guard(__func__, [&] {
    *not_null(count, "count") = not_null(model, "model")->value.outputs().size();
  });
}

tenon_status tenon_trainable_input(const tenon_trainable* model, size_t index,
                                   tenon_value_info* info) {
  return guard(__func__,
               [&] { describe(port_at(not_null(model, "model")->inputs, index, "input"), info); });
}

tenon_status tenon_trainable_output(const tenon_trainable* model, size_t index,
                                    tenon_value_info* info) {
  return guard(__func__, [&] {
    describe(port_at(not_null(model, "model")->outputs, index, "output"), info);
  });
}

tenon_status tenon_trainable_array_count(const tenon_trainable* model, const char* group,
                                         size_t* count) {
  return guard(__func__, [&] {
    *not_null(count, "count") = arrays_of(not_null(model, "model")->value, group).size();
  });
}

tenon_status tenon_trainable_arrays(tenon_trainable* model, const char* group, const char** names,
                                    tenon_array** arrays, size_t count) {
  return guard(__func__, [&] {
    const NamedArrays all = arrays_of(not_null(model, "model")->value, group);
    if (count != all.size()) {
      throw InvalidArgument("'count' is " + std::to_string(count) + ", but the group has " +
                            std::to_string(all.size()) + " arrays");
    }
    const std::span<const char*> listed = span_of(names, count, "names");
    std::ranges::fill(span_of(arrays, count, "arrays"), nullptr);
    OutputList list(arrays, count);
    for (size_t i = 0; const auto& [name, array] : all)
      listed[i++] = model->names.insert(name).first->c_str();
    for (size_t i = 0; const auto& [name, array] : all) list.deliver(i++, array);
  });
}

tenon_status tenon_trainable_freeze(tenon_trainable* model, const char* const* patterns,
                                    size_t count) {
  return guard(__func__, [&] {
    not_null(model, "model")->value.freeze(strings_in(patterns, count, "patterns"));
  });
}

tenon_status tenon_trainable_unfreeze(tenon_trainable* model, const char* const* patterns,
                                      size_t count) {
  return guard(__func__, [&] {
    not_null(model, "model")->value.unfreeze(strings_in(patterns, count, "patterns"));
  });
}

tenon_status tenon_trainable_replace(tenon_trainable* model, const char* name,
                                     const tenon_array* array) {
  return guard(__func__, [&] {
    not_null(model, "model")->value.replace(not_null(name, "name"), array_in(array));
  });
}

tenon_status tenon_trainable_forward(const tenon_trainable* model, const char* const* input_names,
                                     tenon_array* const* inputs, size_t input_count,
                                     const tenon_options* options, tenon_array** outputs,
                                     size_t output_count) {
  return guard(__func__, [&] {
    require_output_count(output_count, not_null(model, "model")->value.outputs());
    ForwardOptions chosen;
    OptionReader reader(options);
    reader.read("training", chosen.training);
    reader.finish();
    OutputList list(outputs, output_count);
    for (size_t i = 0; i < list.size(); ++i) {
      if (list.given(i).defined()) throw InvalidArgument("each entry of 'outputs' must be NULL");
    }
    const NamedArrays results =
        model->value.forward(named_inputs(model->inputs, input_names, inputs, input_count), chosen);
    for (size_t i = 0; i < list.size(); ++i)
      list.deliver(i, results.at(model->value.outputs()[i].name));
  });
}

tenon_status tenon_trainable_save(const tenon_trainable* model, const char* path,
                                  const tenon_options* options) {
  return guard(__func__, [&] {
    SaveOptions chosen;
    OptionReader reader(options);
    reader.read("external_data", chosen.external_data);
    reader.finish();
    not_null(model, "model")->value.save(not_null(path, "path"), chosen);
  });
}

tenon_status tenon_trainable_get_generator(const tenon_trainable* model,
                                           tenon_generator* generator) {
  return guard(__func__, [&] {
    not_null(generator, "generator")->value = not_null(model, "model")->value.generator();
  });
}

tenon_status tenon_trainable_set_generator(tenon_trainable* model,
                                           const tenon_generator* generator) {
  return guard(__func__, [&] {
    not_null(model, "model")->value.generator() = not_null(generator, "generator")->value;
  });
}

tenon_status tenon_lora_create_for_model(const tenon_trainable* model, const tenon_options* options,
                                         tenon_lora** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    OptionReader reader(options);
    const LoraOptions chosen = read_lora_options(reader);
    reader.finish();
    *result = new tenon_lora{Lora(not_null(model, "model")->value.linear_layers(), chosen)};
  });
}

tenon_status tenon_trainable_set_adapter(tenon_trainable* model, const tenon_lora* lora) {
  return guard(__func__,
               [&] { not_null(model, "model")->value.set_adapter(not_null(lora, "lora")->value); });
}

tenon_status tenon_trainable_merge_adapter(tenon_trainable* model) {
  return guard(__func__, [&] { not_null(model, "model")->value.merge_adapter(); });
}
