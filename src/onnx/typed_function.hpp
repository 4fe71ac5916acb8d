#pragma once

#include <map>
#include <mutex>

#include "onnx/program.hpp"
#include "onnx/schemas.hpp"

namespace tenon::onnx {

/// A node that runs as its function body. That may depend on dtypes, which only a run reveals.
class TypedFunction {
 public:
  explicit TypedFunction(NodeOutline node)
      : node_(std::move(node)), typed_as_(inputs_typed_as_outputs(node_)) {}

  /// How the node behaves, judged by its body for f32; empty if that uses what Tenon lacks.
  std::optional<Traits> traits() const;

  /// The body for these inputs. It takes those that are given, and gives the named outputs.
  std::shared_ptr<const Program> body_for(const Arrays& inputs,
                                          const std::optional<CompileOptions>& options) const;

  /// The input whose floating dtype an output has, or a position beyond the inputs.
  size_t input_typed_as(size_t output) const { return typed_as_[output]; }

 private:
  NodeOutline node_;
  std::vector<size_t> typed_as_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<DType>, std::shared_ptr<const Program>> bodies_;
};

}  // namespace tenon::onnx
