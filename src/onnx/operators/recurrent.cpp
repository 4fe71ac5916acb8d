#include <algorithm>

#include "onnx/operators/tables.hpp"
#include "tenon/ops/recurrent.hpp"

namespace tenon::onnx {
namespace {

constexpr Choice direction{"direction", "forward reverse bidirectional"};

RecurrentOptions options_of(const Call& call) {
  const NodeAttributes& node = call.node;
  RecurrentOptions options{.direction = static_cast<Direction>(direction.of(node)),
                           .initial = {call.optional(5), call.optional(6)},
                           .lengths = call.optional(4),
                           .batch_first = node.flag("layout"),
                           .linear_before_reset = node.flag("linear_before_reset"),
                           .couple_gates = node.flag("input_forget")};
  if (node.has_attribute("clip")) options.clip = node.real("clip");
  return options;
}

template <RecurrentResult (*layer)(const NDArray&, const RecurrentWeights&, const RecurrentOptions&,
                                   const Output&)>
Arrays recurrent(const Call& call) {
  const RecurrentResult result =
      layer(call[0], {call[1], call[2], call.optional(3), call.optional(7)}, options_of(call), {});
  return {result.y, result.state.hidden, result.state.cell};
}

// Each direction has `count` activations, which by default are Sigmoid and then Tanh.
template <size_t count>
std::string refuse_modes(const NodeAttributes& node) {
  const std::vector<std::string> names = node.texts("activations");
  for (size_t index = 0; index < names.size(); ++index) {
    const std::string_view usual = index % count == 0 ? "sigmoid" : "tanh";
    const auto lower = [](char letter) { return static_cast<char>(letter | 0x20); };
    if (!std::ranges::equal(names[index], usual, {}, lower)) {
      return "with activation " + printable(names[index]);
    }
  }
  return refuse_others<direction>(node);
}

constexpr Operator recurrent_table[] = {
    {"GRU", recurrent<gru>, {.since = 3, .refusal = refuse_modes<2>}},
    {"LSTM", recurrent<lstm>, {.refusal = refuse_modes<3>}},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return recurrent_table; }

}  // namespace tenon::onnx
