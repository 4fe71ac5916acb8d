#pragma once

#include "c_api/arrays.hpp"
#include "c_api/options.hpp"
#include "tenon/onnx.hpp"

// What models that run and models that train have in common.

namespace tenon::c_api {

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

inline const Port& port_at(const Ports& ports, size_t index, const std::string& role) {
  if (index < ports.size()) return ports[index];
  throw InvalidArgument("the model has no " + role + " at index " + std::to_string(index) +
                        "; it has " + std::to_string(ports.size()));
}

inline void describe(const Port& port, tenon_value_info* info) {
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
std::string input_name(const Ports& inputs, const char* const* names, size_t index,
                       const Named& earlier) {
  if (names == nullptr) return port_at(inputs, index, "input").declared->name;
  std::string name = not_null(names[index], "input_names[i]");
  if (earlier.contains(name)) throw InvalidArgument("the input '" + name + "' is given twice");
  return name;
}

inline NamedArrays named_inputs(const Ports& ports, const char* const* names,
                                tenon_array* const* inputs, size_t count) {
  NamedArrays arrays;
  for (const tenon_array* input : span_of(inputs, count, "inputs")) {
    const std::string name = input_name(ports, names, arrays.size(), arrays);
    arrays[name] = not_null(input, "inputs[i]")->value;
  }
  return arrays;
}

inline void require_output_count(size_t count, const std::vector<ValueInfo>& declared) {
  if (count == declared.size()) return;
  throw InvalidArgument("'output_count' is " + std::to_string(count) + ", but the model has " +
                        std::to_string(declared.size()));
}

inline std::vector<std::string> strings_in(const char* const* texts, size_t count,
                                           const char* argument) {
  std::vector<std::string> strings;
  for (const char* text : span_of(texts, count, argument))
    strings.emplace_back(not_null(text, (std::string(argument) + "[i]").c_str()));
  return strings;
}

inline ModelOptions read_model_options(OptionReader& reader) {
  ModelOptions options;
  reader.read_execution(options);
  reader.read("exact_nan", options.exact_nan);
  reader.read("fuse", options.fuse);
  reader.read("keep_f32", options.keep_f32);
  reader.read("max_programs", options.max_programs);
  reader.read("compile", options.compile);
  reader.read("data_folder", options.data_folder);
  reader.read("grow_in_place", options.grow_in_place);
  return options;
}

}  // namespace tenon::c_api
