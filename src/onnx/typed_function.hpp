#pragma once

#include <map>
#include <mutex>

#include "onnx/program.hpp"
#include "onnx/schemas.hpp"

namespace tenon::onnx {

/// A node whose function body depends on its inputs' dtypes, which only a run reveals.
class TypedFunction {
 public:
  explicit TypedFunction(NodeOutline node) : node_(std::move(node)) {}

  /// How the node behaves, judged by its body for f32; empty if that uses what Tenon lacks.
  std::optional<Traits> traits() const;

  /// The body for these inputs. It takes those that are given, and gives the named outputs.
  std::shared_ptr<const Program> body_for(const Arrays& inputs,
                                          const std::optional<CompileOptions>& options) const;

 private:
  NodeOutline node_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<DType>, std::shared_ptr<const Program>> bodies_;
};

}  // namespace tenon::onnx
