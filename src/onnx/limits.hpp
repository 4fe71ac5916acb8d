#pragma once

#include <cstddef>
#include <cstdint>

#include "onnx/messages.hpp"

// What a file may ask for. docs/onnx.md states each of these.

namespace tenon::onnx {

/// The newest version of ONNX's own operators whose meaning the importers know.
inline constexpr int64_t latest_opset = 29;
/// Subgraphs and function calls within each other.
inline constexpr int max_nesting = 32;
/// Nodes in the file, and again once each function call is replaced with its body.
inline constexpr size_t max_nodes = 1'000'000;
/// Attributes, tensors, declared values and their axes, functions, and the inputs and outputs of
/// nodes, all together. Each takes more memory than it does room in the file.
inline constexpr size_t max_parts = 10'000'000;
/// The elements of an array that a few bytes describe: a sparse tensor, a Range or an EyeLike.
inline constexpr int64_t max_generated_elements = int64_t{1} << 28;

inline void check_generated(double elements) {
  if (elements <= max_generated_elements) return;
  fail<Unsupported>({"it would make more than ", max_generated_elements, " elements"});
}

inline void check_node_count(size_t count) {
  if (count > max_nodes) fail<Unsupported>({"it has more than ", max_nodes, " nodes"});
}

inline void check_part_count(size_t count) {
  if (count > max_parts) fail<Unsupported>({"it has more than ", max_parts, " parts"});
}

}  // namespace tenon::onnx
