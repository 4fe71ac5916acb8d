#include "cli/arrays.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/npz.hpp"
#include "cli/text.hpp"
#include "tenon/io.hpp"

namespace tenon::cli {
namespace {

std::string summary(const Ports& ports) {
  std::vector<std::string> items;
  for (const ValueInfo& value : ports.values) items.push_back(quote(value.name) + " " + value.type);
  return "its " + ports.role + "s are " + (items.empty() ? "none" : join(items));
}

void add(NamedArrays& arrays, const std::string& name, const NDArray& array, const Ports& ports) {
  if (std::ranges::count(ports.values, name, &ValueInfo::name) == 0) refuse_name(name, ports);
  if (arrays.contains(name))
    throw InvalidArgument("the " + ports.role + " " + quote(name) + " is given twice");
  arrays[name] = array;
}

}  // namespace

Assignment split_assignment(const std::string& argument, const Ports& ports) {
  Assignment best{std::nullopt, argument};
  for (const ValueInfo& port : ports.values) {
    if (!argument.starts_with(port.name + "=")) continue;
    std::string value = argument.substr(port.name.size() + 1);
    if (value.size() < best.value.size()) best = {port.name, std::move(value)};
  }
  return best;
}

void refuse_name(const std::string& name, const Ports& ports) {
  throw InvalidArgument("the model has no " + ports.role + " " + quote(name) + "; " +
                        summary(ports));
}

NamedArrays read_arrays(const std::vector<std::string>& arguments, const Ports& ports) {
  NamedArrays arrays;
  std::vector<std::pair<std::string, NDArray>> unnamed;
  for (const std::string& argument : arguments) {
    const auto [name, path] = split_assignment(argument, ports);
    const size_t equals = path.find('=');
    if (name) {
      add(arrays, *name, load_npy(path), ports);
    } else if (equals != std::string::npos && ::access(path.c_str(), F_OK) != 0) {
      refuse_name(path.substr(0, equals), ports);
    } else if (has_extension(path, ".safetensors")) {
      for (const auto& [key, array] : load_safetensors(path)) add(arrays, key, array, ports);
    } else if (has_extension(path, ".npz")) {
      // NumPy numbers the arrays that it is given without names.
      for (const auto& [key, array] : load_npz(path)) {
        if (key.starts_with("arr_") && std::ranges::count(ports.values, key, &ValueInfo::name) == 0)
          unnamed.emplace_back(path, array);
        else
          add(arrays, key, array, ports);
      }
    } else {
      unnamed.emplace_back(path, NDArray());
    }
  }
  const auto is_free = [&](const ValueInfo& port) { return !arrays.contains(port.name); };
  for (const auto& [path, array] : unnamed) {
    const auto port = std::ranges::find_if(ports.values, is_free);
    if (port == ports.values.end()) {
      throw InvalidArgument("the model has no " + ports.role + " left for " + quote(path) + "; " +
                            summary(ports));
    }
    arrays[port->name] = array.defined() ? array : load_npy(path);
  }
  return arrays;
}

std::string type_text(const NDArray& array) {
  return std::string(to_string(array.dtype())) + to_string(array.shape());
}

Json describe_array(const std::string& name, const NDArray& array) {
  return Json::object(
      {{"name", name}, {"dtype", to_string(array.dtype())}, {"shape", Json::list(array.shape())}});
}

std::vector<double> values_of(const NDArray& array) {
  return array.astype(DType::f64).to_vector<double>();
}

}  // namespace tenon::cli
