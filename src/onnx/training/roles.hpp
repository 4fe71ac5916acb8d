#pragma once

#include <deque>

#include "onnx/program.hpp"
#include "onnx/syntax.hpp"

// Which of a file's tensors can be trained, and how.

namespace tenon::onnx {

/// Gives each weight of the main graph an initializer of its own. Exporters store equal weights
/// once, which training must tell apart, and some store all weights as nodes. `names` keeps those
/// that it makes up.
void separate_weights(Graph& graph, std::deque<std::string>& names);

enum class Role : uint8_t {
  parameter,
  constant,   ///< One element, or what its exporter calls no parameter. It starts frozen.
  statistic,  ///< Of a batch norm.
};

/// The floating-point initializers, but for those that say how to compute, such as scales of
/// quantisation, tables of angles or the factors of a resize.
std::vector<std::pair<Tensor*, Role>> find_roles(Graph& graph, const Program& program);

/// Throws unless each batch norm takes its running statistics as they are stored.
void require_own_statistics(const Program& program);

/// Whether the step rounds its first input to integers, where a gradient would vanish in silence.
bool quantizes(const Step& step);

/// Throws if an output follows from one of these values through such a step.
void require_no_quantization(const Program& program, std::map<Slot, std::string> tracked);

}  // namespace tenon::onnx
