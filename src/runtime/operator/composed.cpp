#include "runtime/operator/composed.hpp"

#include <algorithm>
#include <charconv>

#include "core/array.hpp"
#include "core/errors.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

Attribute default_of(std::string_view entry) {
  const size_t equals = entry.find('=');
  const std::string name(entry.substr(0, equals));
  if (equals == std::string_view::npos) return Attribute(name);
  const std::string_view value = entry.substr(equals + 1);
  if (value == "[]") return {name, Dims()};
  if (value == "true" || value == "false") return {name, value == "true"};
  double number = 0;
  if (std::from_chars(value.begin(), value.end(), number).ptr != value.end())
    return {name, std::string(value)};
  if (value.find('.') != std::string_view::npos) return {name, number};
  return {name, static_cast<int64_t>(number)};
}

Attributes defaults_of(const ComposedFunction& function) {
  Attributes attributes;
  for (size_t i = 0; i < function.defaults.size(); ++i)
    attributes.push_back(default_of(function.defaults[i]));
  return attributes;
}

void check_named_inputs(const NameList& names, const Arrays& given) {
  require(given.size() <= names.size() || names.is_variadic(), "it takes ", names.size(),
          " inputs, but was given ", given.size());
  for (size_t i = 0; i < names.size(); ++i) {
    require(names.marked(i).ends_with("?") || (i < given.size() && given[i].defined()),
            "the input ", names[i], " is missing");
  }
}

}  // namespace

const Attribute& NamedCall::needed(std::string_view name) const {
  const Attribute& found = attribute(name);
  require(found.kind() != Attribute::Kind::none, "the attribute ", name, " needs a value");
  return found;
}

std::optional<int64_t> NamedCall::optional_integer(std::string_view name) const {
  if (attribute(name).kind() == Attribute::Kind::none) return std::nullopt;
  return integer(name);
}

std::optional<double> NamedCall::optional_real(std::string_view name) const {
  if (attribute(name).kind() == Attribute::Kind::none) return std::nullopt;
  return real(name);
}

std::optional<DType> NamedCall::dtype() const {
  if (attribute("dtype").kind() == Attribute::Kind::none) return std::nullopt;
  return static_cast<DType>(choice("dtype", names_of(DType{})));
}

size_t NamedCall::choice(std::string_view name, NameList choices) const {
  const std::string& given = needed(name).text();
  require(choices.contains(given), name, " must be one of ", choices.text(), ", but is '", given,
          "'");
  return choices.find(given);
}

OperatorInfo ComposedFunction::info() const {
  return {name, inputs.all_marked(), outputs.all_marked(), defaults_of(*this)};
}

Arrays ComposedFunction::call(const Arrays& given, const Attributes& attributes,
                              const std::vector<Output>& targets) const {
  NamedCall named{given, defaults_of(*this)};
  under_name(name, [&] {
    check_named_inputs(inputs, given);
    for (const Attribute& attribute : attributes) {
      const auto known = std::ranges::find(named.attributes, attribute.name(), &Attribute::name);
      require(known != named.attributes.end(), "there is no attribute '", attribute.name(),
              "'; it has ", defaults.size() == 0 ? "none" : defaults.text());
      *known = attribute;
    }
  });
  Arrays results = run(named);
  under_name(name, [&] {
    require(targets.size() <= results.size(), "it has ", results.size(), " outputs, but was given ",
            targets.size());
    // Every check comes before the first write.
    std::vector<Output> places = targets;
    for (size_t i = 0; i < places.size(); ++i) {
      NDArray& array = places[i].array;
      if (places[i].request == Request::in_place && !array.defined()) array = named[0];
      require(array.defined() || places[i].request != Request::add,
              "the request 'add' needs an array");
      if (!array.defined() || places[i].request == Request::skip) continue;
      require(array.shape() == results[i].shape() && array.dtype() == results[i].dtype(),
              "the output ", outputs[i], " is ", results[i].dtype(), results[i].shape(),
              ", but its array is ", array.dtype(), array.shape());
      require_writable(array);
    }
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i].request == Request::skip)
        results[i] = places[i].array;
      else if (places[i].array.defined())
        results[i] = apply(Copy{results[i].dtype()}, {results[i]}, places[i]);
    }
  });
  return results;
}

}  // namespace tenon
