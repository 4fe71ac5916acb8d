#pragma once

#include <functional>

#include "tenon/attributes.hpp"
#include "tenon/ndarray.hpp"
#include "tenon/settings.hpp"

namespace tenon {

/// What the registry knows of an operator.
struct OperatorInfo {
  std::string name = {};
  /// An input that may be left out ends in "?", and one that stands for any number in "...".
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Attributes attributes = {};          ///< With their default values.
  std::vector<Backend> backends = {};  ///< Those that have a kernel for it; none for a view.
  bool differentiable = false;
};

/// Every operator, in order of name.
TENON_API std::vector<OperatorInfo> operators();

/// The functions that are made of operators, and that `call` knows too, in order of name. They list
/// no backends and no gradient, which are those of their operators.
TENON_API std::vector<OperatorInfo> composed_functions();

/// The operator or the composed function of this name.
TENON_API OperatorInfo operator_info(std::string_view name);

/// Calls an operator or a composed function by name. An undefined array leaves an optional input
/// out.
TENON_API Arrays call(std::string_view name, const Arrays& inputs,
                      const Attributes& attributes = {}, const std::vector<Output>& outputs = {});

/// An array's shape and dtype, without the array.
struct ArraySpec {
  Shape shape = {};
  DType dtype = DType::f32;

  bool operator==(const ArraySpec&) const = default;
};

/// A user's own operator. It is cached, observed, checked and compiled like any other.
struct CustomOperator {
  /// Fills row-major outputs from row-major inputs, and keeps none of them.
  using Kernel = std::function<void(const Arrays& inputs, Arrays& outputs, const Attributes&)>;

  std::string name = {};
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Attributes attributes = {};  ///< With their default values.
  /// Gives the outputs' shapes and dtypes, or throws a tenon::Error.
  std::function<std::vector<ArraySpec>(const std::vector<ArraySpec>& inputs, const Attributes&)>
      infer = {};
  Kernel kernel = {};     ///< Runs as the native backend.
  Kernel reference = {};  ///< Optional: what check mode compares the kernel with.
  /// Optional: gives each input's gradient, or an undefined array, from those of the outputs.
  std::function<Arrays(const Arrays& inputs, const Arrays& outputs, const Arrays& output_gradients,
                       const Attributes&)>
      gradient = {};
};

/// Adds an operator for `call`, for the rest of the process. Its name must be new, except that it
/// hides what Tenon has named so since its first release.
TENON_API void register_operator(CustomOperator definition);

}  // namespace tenon
