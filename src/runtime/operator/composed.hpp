#pragma once

#include "runtime/operator/names.hpp"
#include "tenon/registry.hpp"

namespace tenon {

/// The arguments of a call by name, with every attribute present.
struct NamedCall {
  /// Undefined for an input that was left out.
  NDArray operator[](size_t input) const {
    return input < inputs.size() ? inputs[input] : NDArray();
  }
  const Attribute& attribute(std::string_view name) const {
    return find_attribute(attributes, name);
  }
  /// Throws if it has no value.
  const Attribute& needed(std::string_view name) const;

  bool flag(std::string_view name) const { return needed(name).boolean(); }
  int64_t integer(std::string_view name) const { return needed(name).integer(); }
  double real(std::string_view name) const { return needed(name).real(); }
  Dims integers(std::string_view name) const { return needed(name).integers(); }
  std::optional<int64_t> optional_integer(std::string_view name) const;
  std::optional<double> optional_real(std::string_view name) const;
  std::optional<DType> dtype() const;
  /// The position of its text among `choices`.
  size_t choice(std::string_view name, NameList choices) const;

  const Arrays& inputs;
  Attributes attributes;
};

/// A public function that is made of operators, as `call` reaches it.
struct ComposedFunction {
  OperatorInfo info() const;
  Arrays call(const Arrays& given, const Attributes& attributes,
              const std::vector<Output>& targets) const;

  const char* name;
  NameList inputs;
  NameList outputs;
  /// As in "axis=-1 descending=false axes=[] count", where the last has no default.
  NameList defaults;
  Arrays (*run)(const NamedCall& call);
  /// If set, it extends the operator of its name: it takes only these calls, and is not listed.
  bool (*takes)(const Arrays& inputs) = nullptr;
};

}  // namespace tenon
