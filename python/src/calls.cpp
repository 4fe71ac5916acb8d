#include <algorithm>

#include "src/bindings.hpp"
#include "tenon/autograd.hpp"
#include "tenon/compile.hpp"

// Operators by name, gradients and compiled functions.

namespace tenon::python {
namespace {

Attribute to_attribute(const Arguments& in, const std::string& name, nb::handle value) {
  const auto as = [&]<class T>(T converted) {
    in.convert(value, converted);
    return Attribute(name, converted);
  };
  const auto is_integer = [](nb::handle item) { return PyIndex_Check(item.ptr()) != 0; };
  if (value.is_none()) return Attribute(name);
  if (nb::isinstance<nb::bool_>(value)) return as(false);
  if (nb::isinstance<nb::str>(value)) return as(std::string());
  if (is_number(value)) return is_integer(value) ? as(int64_t{0}) : as(0.0);
  if (PySequence_Check(value.ptr()) == 0) return as(DType::f32);
  const nb::tuple items(value);
  return std::all_of(items.begin(), items.end(), is_integer) ? as(Dims())
                                                             : as(std::vector<double>());
}

nb::object value_of(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::boolean: return nb::bool_(attribute.boolean());
    case Attribute::Kind::integer: return nb::int_(attribute.integer());
    case Attribute::Kind::real: return nb::float_(attribute.real());
    case Attribute::Kind::text: return to_python(attribute.text());
    case Attribute::Kind::integers: return to_python(attribute.integers());
    case Attribute::Kind::reals:
      return nb::tuple(list_of(attribute.reals(), [](double value) { return value; }));
    default: return nb::none();
  }
}

nb::object describe_operator(const OperatorInfo& info) {
  const nb::dict attributes;
  for (const Attribute& each : info.attributes) attributes[each.name().c_str()] = value_of(each);
  const nb::object backends =
      list_of(info.backends, [](Backend backend) { return to_python(to_string(backend)); });
  return nb::make_tuple(to_python(info.name), list_of(info.inputs), list_of(info.outputs),
                        attributes, backends, info.differentiable);
}

nb::object call_by_name(Arguments& in) {
  const auto name = in.next<std::string>("name");
  const auto inputs = in.next<Arrays>("inputs");
  Attributes attributes;
  for (const auto [key, value] : nb::cast<nb::dict>(in.take("an attribute"))) {
    attributes.push_back(to_attribute(in, nb::str(key).c_str(), value));
  }
  std::vector<Output> outputs(in.next<size_t>("count"));
  std::vector<Output*> places;
  places.reserve(outputs.size());
  for (Output& output : outputs) places.push_back(&output);
  in.read_outputs(places);
  return compute([&] { return call(name, inputs, attributes, outputs); });
}

Arrays next_destinations(Arguments& in, const char* name) {
  Arrays arrays;
  for (const nb::handle item : nb::tuple(in.take(name))) arrays.push_back(in.destination(item));
  return arrays;
}

nb::object differentiate(Arguments& in) {
  const auto output = in.next<NDArray>("output");
  const auto inputs = in.next<Arrays>("inputs");
  GradOptions options;
  in.read("output_gradient", options.output_gradient);
  in.read("keep_graph", options.keep_graph);
  options.accumulate_into = next_destinations(in, "accumulate_into");
  return compute([&] { return grad(output, inputs, options); });
}

nb::object compile_function(Arguments& in) {
  const Compiled::Function trace = [owner = make_owner(in.take("function"))](const Arrays& inputs) {
    const Locked locked;
    const nb::object results =
        call_python(static_cast<PyObject*>(owner.get()), nb::make_tuple(to_python(inputs)));
    Arrays arrays;
    for (const nb::handle result : results) arrays.push_back(nb::cast<const NDArray&>(result));
    return arrays;
  };
  CompileOptions options;
  in.read("settings", options.settings);
  in.read("exact_nan", options.exact_nan);
  in.read("fuse", options.fuse);
  in.read("max_programs", options.max_programs);
  in.read("static_inputs", options.static_inputs);
  in.read("keep_f32", options.keep_f32);
  return nb::cast(Compiled(trace, options));
}

void bind_compiled(nb::module_& module) {
  nb::class_<Compiled>(module, "Compiled").def("programs", [](const Compiled& compiled) {
    return unlocked([&] { return compiled.programs(); });
  });
  module.def("is_traced", is_traced);
  define(module, "compile", compile_function);
  define(module, "run_compiled", [](Arguments& in) {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    const Arrays outputs = next_destinations(in, "out");
    return compute([&] { return compiled.run(inputs, outputs); });
  });
  define(module, "prepare_compiled", [](Arguments& in) -> nb::object {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    const ProgramInfo info = unlocked([&] { return compiled.prepare(inputs); });
    const nb::object outputs = list_of(info.outputs, [](const ArraySpec& spec) {
      return nb::make_tuple(to_python(spec.shape), to_python(to_string(spec.dtype)));
    });
    return nb::make_tuple(outputs, info.steps, info.arena_bytes, info.weight_bytes);
  });
  define(module, "graphviz_compiled", [](Arguments& in) {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    return compute([&] { return compiled.graphviz(inputs); });
  });
}

}  // namespace

void bind_calls(nb::module_& module) {
  define(module, "call", call_by_name);
  define(module, "grad", differentiate);
  define(module, "list_operators",
         [](Arguments& /*in*/) { return list_of(operators(), describe_operator); });
  define(module, "operator_info", [](Arguments& in) {
    return describe_operator(operator_info(in.next<std::string>("name")));
  });
  bind_compiled(module);
}

}  // namespace tenon::python
