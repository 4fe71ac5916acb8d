#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// One recorded call, or an array that was told to require gradients. The arrays that it made keep
/// it alive, and it keeps the nodes of its inputs alive.
struct GradientNode {
  /// One output of a node.
  struct Edge {
    std::shared_ptr<GradientNode> node;
    size_t output = 0;
  };

  /// An array that the gradient reads, as it was at the time of the call.
  struct Saved {
    NDArray array;
    uint64_t version = 0;
    /// A copy, if a pointer that left the library could change the array unnoticed.
    NDArray snapshot;
  };

  GradientNode();
  GradientNode(const GradientNode&) = delete;
  GradientNode& operator=(const GradientNode&) = delete;
  /// Frees a long chain of nodes without recursing.
  ~GradientNode();

  /// Higher than that of every node that it depends on.
  uint64_t sequence;
  /// Null for a leaf.
  OpPointer op;
  std::string name;
  /// A leaf or a view of one, which stays valid when the leaf is written.
  bool aliases_leaf = true;
  /// It is a call of a compiled function, or gradients reach it only from such calls.
  bool follows_program = false;

  std::vector<Edge> inputs;
  Descs input_descs;
  /// Absent for those through which no gradient flows.
  Descs output_descs;
  std::vector<Saved> saved_inputs;
  std::vector<Saved> saved_outputs;
  bool saves_arrays = false;
  bool released = false;
};

/// Where the gradient of an array goes; throws if it was overwritten since it was computed.
GradientNode::Edge edge_of(const NDArray& array);

}  // namespace tenon
