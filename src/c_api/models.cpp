#include "c_api/models.hpp"

using namespace tenon;
using namespace tenon::c_api;

struct tenon_model {
  Model value;
  Ports inputs{value.inputs().begin(), value.inputs().end()};
  Ports outputs{value.outputs().begin(), value.outputs().end()};
};

namespace {

const tenon_model& checked(const tenon_model* model) { return *not_null(model, "model"); }

template <class Source>
void load(const Source& source, const tenon_options* given, tenon_model** result) {
  not_null(result, "result");
  OptionReader reader(given);
  const ModelOptions options = read_model_options(reader);
  reader.finish();
  *result = new tenon_model{load_onnx(source, options)};
}

}  // namespace

tenon_status tenon_model_load(const char* path, const tenon_options* options,
                              tenon_model** result) {
  return guard(__func__, [&] { load(std::string(not_null(path, "path")), options, result); });
}

tenon_status tenon_model_load_bytes(const void* data, size_t bytes, const tenon_options* options,
                                    tenon_model** result) {
  return guard(__func__, [&] {
    load(span_of(static_cast<const std::byte*>(data), bytes, "data"), options, result);
  });
}

tenon_status tenon_model_with_outputs(const tenon_model* model, const char* const* names,
                                      size_t count, tenon_model** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_model{checked(model).value.with_outputs(strings_in(names, count, "names"))};
  });
}

tenon_status tenon_model_with_seed(const tenon_model* model, uint64_t seed, tenon_model** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_model{checked(model).value.with_seed(seed)};
  });
}

void tenon_model_free(tenon_model* model) { delete model; }

tenon_status tenon_model_property(const tenon_model* model, const char* key, const char** value) {
  return guard(__func__, [&] {
    const auto& properties = checked(model).value.info().metadata.properties;
    const auto found = properties.find(not_null(key, "key"));
    *not_null(value, "value") = found != properties.end() ? found->second.c_str() : nullptr;
  });
}

tenon_status tenon_model_input_count(const tenon_model* model, size_t* count) {
  return guard(__func__, [&] { *not_null(count, "count") = checked(model).inputs.size(); });
}

tenon_status tenon_model_output_count(const tenon_model* model, size_t* count) {
  return guard(__func__, [&] { *not_null(count, "count") = checked(model).outputs.size(); });
}

tenon_status tenon_model_input(const tenon_model* model, size_t index, tenon_value_info* info) {
  return guard(__func__, [&] { describe(port_at(checked(model).inputs, index, "input"), info); });
}

tenon_status tenon_model_output(const tenon_model* model, size_t index, tenon_value_info* info) {
  return guard(__func__, [&] { describe(port_at(checked(model).outputs, index, "output"), info); });
}

tenon_status tenon_model_run(const tenon_model* model, const char* const* input_names,
                             tenon_array* const* inputs, size_t input_count, tenon_array** outputs,
                             size_t output_count) {
  return guard(__func__, [&] {
    const std::vector<ValueInfo>& declared = checked(model).value.outputs();
    require_output_count(output_count, declared);
    const NamedArrays arrays = named_inputs(model->inputs, input_names, inputs, input_count);
    OutputList list(outputs, output_count);
    NamedArrays targets;
    for (size_t i = 0; i < list.size(); ++i) {
      if (const NDArray given = list.given(i); given.defined()) targets[declared[i].name] = given;
    }
    const NamedArrays results = model->value.run(arrays, targets);
    for (size_t i = 0; i < list.size(); ++i) list.deliver(i, results.at(declared[i].name));
  });
}

tenon_status tenon_model_prepare(const tenon_model* model, const char* const* input_names,
                                 const int64_t* const* shapes, const size_t* ranks,
                                 size_t input_count) {
  return guard(__func__, [&] {
    NamedShapes named;
    for (size_t i = 0; i < input_count; ++i) {
      const std::string name = input_name(checked(model).inputs, input_names, i, named);
      named[name] =
          dims_from(not_null(shapes, "shapes")[i], not_null(ranks, "ranks")[i], "shapes[i]");
    }
    checked(model).value.prepare(named);
  });
}
