#include "c_api/arrays.hpp"
#include "c_api/options.hpp"
#include "tenon/onnx.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

/// The C arrays behind a tenon_value_info.
struct Port {
  explicit Port(const ValueInfo& value) : declared(&value) {
    if (!value.shape) return;
    for (const Dimension& axis : *value.shape) {
      sizes.push_back(axis.size);
      names.push_back(axis.name.c_str());
    }
  }

  const ValueInfo* declared;
  std::vector<int64_t> sizes;
  std::vector<const char*> names;
};

using Ports = std::vector<Port>;

}  // namespace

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
  ModelOptions options;
  OptionReader reader(given);
  reader.read_execution(options);
  reader.read("exact_nan", options.exact_nan);
  reader.read("fuse", options.fuse);
  reader.read("keep_f32", options.keep_f32);
  reader.read("max_programs", options.max_programs);
  reader.read("compile", options.compile);
  reader.read("data_folder", options.data_folder);
  reader.read("grow_in_place", options.grow_in_place);
  reader.finish();
  *result = new tenon_model{load_onnx(source, options)};
}

const Port& port_at(const Ports& ports, size_t index, const std::string& role) {
  if (index < ports.size()) return ports[index];
  throw InvalidArgument("the model has no " + role + " at index " + std::to_string(index) +
                        "; it has " + std::to_string(ports.size()));
}

void describe(const Port& port, tenon_value_info* info) {
  const ValueInfo& value = *port.declared;
  fill_struct(info,
              {.name = value.name.c_str(),
               .type = value.type.c_str(),
               .dtype = value.dtype ? codes_of(*value.dtype).c : TENON_DTYPE_UNKNOWN,
               .rank = value.shape ? static_cast<int32_t>(port.sizes.size()) : -1,
               .shape = port.sizes.data(),
               .dimension_names = port.names.data()},
              "info");
}

/// The name of the caller's input at `index`, which `earlier` must not have.
template <class Named>
std::string input_name(const tenon_model& model, const char* const* names, size_t index,
                       const Named& earlier) {
  if (names == nullptr) return port_at(model.inputs, index, "input").declared->name;
  std::string name = not_null(names[index], "input_names[i]");
  if (earlier.contains(name)) throw InvalidArgument("the input '" + name + "' is given twice");
  return name;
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
    std::vector<std::string> chosen;
    for (const char* name : span_of(names, count, "names"))
      chosen.emplace_back(not_null(name, "names[i]"));
    *result = new tenon_model{checked(model).value.with_outputs(chosen)};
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
    if (output_count != declared.size()) {
      throw InvalidArgument("'output_count' is " + std::to_string(output_count) +
                            ", but the model has " + std::to_string(declared.size()));
    }
    NamedArrays arrays;
    for (const tenon_array* input : span_of(inputs, input_count, "inputs")) {
      const std::string name = input_name(*model, input_names, arrays.size(), arrays);
      arrays[name] = not_null(input, "inputs[i]")->value;
    }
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
      const std::string name = input_name(checked(model), input_names, i, named);
      named[name] =
          dims_from(not_null(shapes, "shapes")[i], not_null(ranks, "ranks")[i], "shapes[i]");
    }
    checked(model).value.prepare(named);
  });
}
