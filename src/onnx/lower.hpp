#pragma once

#include "onnx/program.hpp"
#include "onnx/schemas.hpp"
#include "onnx/syntax.hpp"

namespace tenon::onnx {

class Weights;

struct Lowered {
  std::unique_ptr<Program> program;      ///< Its segments are yet to be planned.
  std::vector<std::string> unsupported;  ///< Unless this is empty, the program cannot run.
};

/// What differs in a model that is trained.
struct Adaptation {
  bool is_training = false;
  std::optional<Lora> adapter;
  /// The layers that it adapts, by their nodes.
  std::map<const Node*, std::string> layers;
  /// The tensors that have been loaded, or replaced. Lowering adds the others.
  std::map<const Tensor*, NDArray>& arrays;
};

/// Resolves a model's names, operators and functions. Without `weights` it reads no tensor, and
/// only `unsupported` is of use.
Lowered lower_model(const ModelFile& model, Weights* weights,
                    const Adaptation* adaptation = nullptr);

/// The same for a FunctionProto as `node` calls it.
Lowered lower_function(std::string_view body, const NodeOutline& node);

/// The operator's name, after its domain if that is not ONNX's own.
std::string operator_name(const Node& node);

}  // namespace tenon::onnx
