#include "onnx/operators/tables.hpp"

#include <unordered_map>

namespace tenon::onnx {

// ONNX builds a body even for a mode that it does not know.
std::string refuse_body(std::string_view name, const NodeAttributes& node) {
  static constexpr Choice update_rule{"update_rule", "gated_delta linear gated delta"};
  return name == "LinearAttention" ? refuse_others<update_rule>(node) : "";
}

const Operator* find_operator(std::string_view name) {
  // Never destroyed, so that a model can be loaded while the process ends.
  static const auto* const operators = [] {
    auto* const by_name = new std::unordered_map<std::string_view, const Operator*>;
    for (const auto table :
         {activation_operators,   arithmetic_operators,   attention_operators,
          block_weight_operators, control_operators,      fused_attention_operators,
          fused_layer_operators,  generator_operators,    image_operators,
          indexing_operators,     layer_operators,        loss_operators,
          matrix_operators,       movement_operators,     norm_operators,
          pooling_operators,      quantization_operators, random_operators,
          recurrent_operators,    reduction_operators,    resize_operators,
          sequence_operators,     shape_operators,        signal_operators,
          unique_operators,       vision_operators}) {
      for (const Operator& row : table()) by_name->emplace(row.name, &row);
    }
    return by_name;
  }();
  const auto found = operators->find(name);
  return found == operators->end() ? nullptr : found->second;
}

}  // namespace tenon::onnx
