#pragma once

#include "cli/json.hpp"
#include "tenon/onnx.hpp"

// Arrays as the command line names them, and as reports show them.

namespace tenon::cli {

/// A model's inputs or outputs, and the word for one of them.
struct Ports {
  const std::vector<ValueInfo>& values;
  std::string role;
};

inline Ports inputs_of(const Model& model) { return {model.inputs(), "input"}; }
inline Ports outputs_of(const Model& model) { return {model.outputs(), "output"}; }

/// An argument of the form `[NAME=]VALUE`.
struct Assignment {
  std::optional<std::string> name;
  std::string value;
};

/// Splits after the longest name of `ports` that `argument` starts with, so that both sides may
/// hold a '='.
Assignment split_assignment(const std::string& argument, const Ports& ports);

/// Throws the error for a name that is not among `ports`.
[[noreturn]] void refuse_name(const std::string& name, const Ports& ports);

/// The arrays in arguments of the forms `NAME=FILE.npy`, `FILE.safetensors`, `FILE.npz` and
/// `FILE.npy`. Those without a name go, in order, to the ports that no other names.
NamedArrays read_arrays(const std::vector<std::string>& arguments, const Ports& ports);

/// As in "f32[1, 1000]".
std::string type_text(const NDArray& array);

/// An object with the name, dtype and shape.
Json describe_array(const std::string& name, const NDArray& array);

/// The elements in row-major order.
std::vector<double> values_of(const NDArray& array);

}  // namespace tenon::cli
