#pragma once

#include <tuple>
#include <unordered_map>

#include "onnx/syntax.hpp"

namespace tenon::onnx {

/// The functions that a model defines for itself.
class LocalFunctions {
 public:
  explicit LocalFunctions(const std::vector<Function>& functions);

  /// The function that a node names, or null.
  const Function* find(const Node& node) const;

  /// The nodes that a call comes to, or some number above the limit. It takes no longer to tell
  /// than to read the functions, however often they call each other.
  size_t inlined_nodes(const Function& function, int depth = 0);

 private:
  size_t nodes_in(const Graph& graph, int depth);

  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<Key, const Function*> functions_;
  std::unordered_map<const Function*, size_t> sizes_;
};

}  // namespace tenon::onnx
