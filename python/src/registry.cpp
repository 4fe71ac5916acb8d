#include <algorithm>

#include "src/bindings.hpp"
#include "tenon/creation.hpp"

// Operators by name, and those that are defined in Python.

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

Attributes next_attributes(Arguments& in) {
  Attributes attributes;
  for (const auto [key, value] : nb::cast<nb::dict>(in.take("an attribute"))) {
    attributes.push_back(to_attribute(in, nb::str(key).c_str(), value));
  }
  return attributes;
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

nb::dict dict_of(const Attributes& attributes) {
  nb::dict dict;
  for (const Attribute& each : attributes) dict[to_python(each.name())] = value_of(each);
  return dict;
}

nb::object describe_operator(const OperatorInfo& info) {
  const nb::object backends =
      list_of(info.backends, [](Backend backend) { return to_python(to_string(backend)); });
  return nb::make_tuple(to_python(info.name), list_of(info.inputs), list_of(info.outputs),
                        dict_of(info.attributes), backends, info.differentiable);
}

nb::object call_by_name(Arguments& in) {
  const auto name = in.next<std::string>("name");
  const auto inputs = in.next<Arrays>("inputs");
  const Attributes attributes = next_attributes(in);
  std::vector<Output> outputs(in.next<size_t>("count"));
  std::vector<Output*> places;
  places.reserve(outputs.size());
  for (Output& output : outputs) places.push_back(&output);
  in.read_outputs(places);
  return compute([&] { return call(name, inputs, attributes, outputs); });
}

/// Calls one of an operator's functions with `arguments()`, and gives `read` of the sequence that
/// it returns.
template <class Make, class Read>
auto call_back(const std::shared_ptr<void>& function, const Make& arguments, const Read& read) {
  const Locked locked;
  const auto results = nb::borrow<nb::args>(
      nb::tuple(call_python(static_cast<PyObject*>(function.get()), arguments())));
  Arguments reader("a registered operator", results);
  return read(reader, results.size());
}

Arrays read_arrays(Arguments& reader, size_t count) {
  Arrays arrays(count);
  for (NDArray& array : arrays) reader.read("each result", array);
  return arrays;
}

std::vector<ArraySpec> read_specs(Arguments& reader, size_t count) {
  std::vector<ArraySpec> specs(count / 2);
  for (ArraySpec& spec : specs) {
    reader.read("an output's shape", spec.shape);
    reader.read("an output's dtype", spec.dtype);
  }
  return specs;
}

/// A kernel's arrays die with its call, and nothing keeps Python from holding on to them. So Python
/// gets arrays of its own.
CustomOperator::Kernel kernel_of(nb::handle function) {
  if (function.is_none()) return {};
  return [owner = make_owner(function)](const Arrays& inputs, Arrays& outputs,
                                        const Attributes& attributes) {
    Arrays copies;
    for (const NDArray& input : inputs) copies.push_back(input.defined() ? input.copy() : input);
    for (NDArray& output : outputs) output = zeros(output.shape(), output.dtype());
    const auto arguments = [&] {
      return nb::make_tuple(to_python(copies), to_python(outputs), dict_of(attributes));
    };
    outputs = call_back(owner, arguments, read_arrays);
  };
}

nb::object define_operator(Arguments& in) {
  CustomOperator definition;
  in.read("name", definition.name);
  in.read("inputs", definition.inputs);
  in.read("outputs", definition.outputs);
  definition.attributes = next_attributes(in);
  definition.infer = [owner = make_owner(in.take("infer"))](const std::vector<ArraySpec>& inputs,
                                                            const Attributes& attributes) {
    const auto arguments = [&] {
      return nb::make_tuple(describe_specs(inputs), dict_of(attributes));
    };
    return call_back(owner, arguments, read_specs);
  };
  definition.kernel = kernel_of(in.take("kernel"));
  definition.reference = kernel_of(in.take("reference"));
  if (const nb::handle gradient = in.take("gradient"); !gradient.is_none()) {
    definition.gradient = [owner = make_owner(gradient)](
                              const Arrays& inputs, const Arrays& outputs, const Arrays& arriving,
                              const Attributes& attributes) {
      const auto arguments = [&] {
        return nb::make_tuple(to_python(inputs), to_python(outputs), to_python(arriving),
                              dict_of(attributes));
      };
      return call_back(owner, arguments, read_arrays);
    };
  }
  return compute([&] { register_operator(std::move(definition)); });
}

}  // namespace

nb::object describe_specs(const std::vector<ArraySpec>& specs) {
  return list_of(specs, [](const ArraySpec& spec) {
    return nb::make_tuple(to_python(spec.shape), to_python(to_string(spec.dtype)));
  });
}

void bind_registry(nb::module_& module) {
  define(module, "call", call_by_name);
  define(module, "register_operator", define_operator);
  define(module, "list_operators",
         [](Arguments& /*in*/) { return list_of(operators(), describe_operator); });
  define(module, "operator_info", [](Arguments& in) {
    return describe_operator(operator_info(in.next<std::string>("name")));
  });
}

}  // namespace tenon::python
