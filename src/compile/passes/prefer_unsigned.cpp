#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/quantized.hpp"
#include "ops/quantize.hpp"
#include "tenon/creation.hpp"

namespace tenon {

NDArray prefer_unsigned(Graph& graph, const Node& node) {
  if (!dequantizes_whole(&node) || node.inputs[0]->desc.dtype != DType::i8) return {};
  const Node* rounding = solely_made_by(node.inputs[0], QuantizeAffine::names);
  if (!quantizes_whole(rounding)) return {};
  const std::optional<int64_t> first = zero_point_of(*rounding);
  const std::optional<int64_t> second = zero_point_of(node);
  if (!first || !second) return {};

  const auto raised = [](int64_t zero) {
    return full({}, static_cast<double>(zero + 128), DType::u8);
  };
  graph.clear_name();
  graph.include_name(*rounding);
  const NDArray bytes = quantize_affine(graph.array(rounding->inputs[0]),
                                        graph.array(rounding->inputs[1]), raised(*first));
  graph.clear_name();
  graph.include_name(node);
  return dequantize_affine(bytes, graph.array(node.inputs[1]), raised(*second));
}

}  // namespace tenon
