// Every change, up to opset 15, to the form or meaning of an operator that the importer runs. A
// rule must hold when nothing is known of the node's inputs, as in a function.

#include <algorithm>
#include <bit>
#include <limits>

#include "onnx/element_types.hpp"
#include "onnx/quantize/old_node.hpp"
#include "tenon/creation.hpp"

namespace tenon::onnx {
namespace {

std::string add_integer(OldNode& node, int64_t value) {
  return node.add_constant(from_vector<int64_t>({value}));
}

std::string add_rank(OldNode& node, const std::string& value) {
  return node.add("Shape", {node.add("Shape", {value})});
}

/// `value` with `count` more axes of size 1 at its end, or with none if that is negative.
std::string add_trailing_axes(OldNode& node, const std::string& value, const std::string& count) {
  node.needs_opset(13);
  const std::string none = add_integer(node, 0);
  const std::string ones =
      node.add("Expand", {add_integer(node, 1), node.add("Max", {count, none})});
  return node.add("Reshape",
                  {value, node.add("Concat", {node.add("Shape", {value}), ones}, {{"axis", 0}})});
}

/// `value` in a shape that broadcasts to the first input with its own first axis at `axis`.
std::string add_lined_up(OldNode& node, const std::string& value, int64_t axis) {
  std::string room = add_integer(node, -axis);
  if (axis >= 0) room = node.add("Add", {add_rank(node, node.input(0)), room});
  return add_trailing_axes(node, value, node.add("Sub", {room, add_rank(node, value)}));
}

void move_to_input(OldNode& node, std::string_view name, int input, bool may_be_empty = true) {
  const std::optional<proto::AttributeProto> list = node.take(name);
  if (!list || (list->ints().empty() && !may_be_empty)) return;
  const std::vector<int64_t> values(list->ints().begin(), list->ints().end());
  node.set_input(input, node.add_constant(from_vector(values)));
}

void move_axes(OldNode& node) { move_to_input(node, "axes", 1, false); }

void upgrade_broadcast(OldNode& node) {
  const bool broadcasts = node.take_integer("broadcast", 0) != 0;
  const std::optional<proto::AttributeProto> axis = node.take("axis");
  if (broadcasts && axis) node.set_input(1, add_lined_up(node, node.input(1), axis->i()));
}

/// A vector of slopes ran along the channels.
void upgrade_prelu(OldNode& node) {
  const std::string slope = node.input(1);
  const std::string is_vector =
      node.add("Cast", {node.add("Equal", {add_rank(node, slope), add_integer(node, 1)})},
               {{"to", element_type(DType::i64)}});
  const std::string spatial =
      node.add("Sub", {add_rank(node, node.input(0)), add_integer(node, 2)});
  node.set_input(1, add_trailing_axes(node, slope, node.add("Mul", {spatial, is_vector})));
}

/// The importer takes only a batch norm that gives none of the statistics of training.
void drop_statistics(OldNode& node) {
  auto& outputs = *node.message.mutable_output();
  while (outputs.size() > 1 && outputs.rbegin()->empty()) outputs.RemoveLast();
}

/// Without `spatial`, each element of a sample could have parameters of its own.
void upgrade_batch_norm(OldNode& node) {
  if (node.take_integer("spatial", 1) != 0 || node.type_of(node.input(4)).rank == 1) return;
  drop_statistics(node);
  const std::optional<proto::AttributeProto> stated = node.take("epsilon");
  const std::string x = node.input(0);
  const auto parameter = [&](int input) { return add_lined_up(node, node.input(input), 1); };
  const std::string epsilon = node.add_scalar(stated ? stated->f() : 1e-5F, x);
  const std::string spread = node.add("Sqrt", {node.add("Add", {parameter(4), epsilon})});
  const std::string factor = node.add("Div", {parameter(1), spread});
  const std::string centred = node.add("Sub", {x, parameter(3)});
  node.become("Add", {node.add("Mul", {centred, factor}), parameter(2)});
}

void upgrade_clip(OldNode& node) {
  constexpr float largest = std::numeric_limits<float>::max();
  for (const auto& [name, input] : {std::pair("min", 1), std::pair("max", 2)}) {
    const std::optional<proto::AttributeProto> bound = node.take(name);
    const float fallback = input == 1 ? -largest : largest;
    node.set_input(input, node.add_scalar(bound ? bound->f() : fallback, node.input(0)));
  }
}

/// The mask had the type of the data.
void upgrade_dropout_mask(OldNode& node) {
  if (node.message.output_size() < 2 || node.message.output(1).empty()) return;
  const std::string x = node.input(0);
  node.split_off_first_output("Identity", {x});
  node.become("Expand", {node.add_scalar(1, x), node.add("Shape", {x})});
}

/// It no longer takes integers.
void upgrade_erf(OldNode& node) {
  const int64_t type = node.type_of(node.input(0)).element_type;
  if (is_floating(find_dtype(type).value_or(DType::f32))) return;
  node.set_input(0, node.add("Cast", {node.input(0)}, {{"to", element_type(DType::f64)}}));
  node.become("Cast", {node.add_copy()}, {{"to", type}});
}

/// A negative index was out of range, and now counts from the end.
void upgrade_one_hot(OldNode& node) {
  const std::string indices = node.add("Cast", {node.input(0)}, {{"to", element_type(DType::i64)}});
  const auto scalar = [&](int64_t value) {
    return node.add_constant(from_vector<int64_t>({value}, {}));
  };
  const std::string is_negative = node.add("Less", {indices, scalar(0)});
  node.set_input(0, node.add("Where", {is_negative, scalar(INT32_MAX), indices}));
}

void upgrade_pad(OldNode& node) {
  move_to_input(node, "pads", 1);
  const std::optional<proto::AttributeProto> value = node.take("value");
  if (value && std::bit_cast<uint32_t>(value->f()) != 0) {
    node.set_input(2, node.add_scalar(value->f(), node.input(0)));
  }
}

/// Upsample, and Resize at opset 10. Their coordinates are asymmetric, and the nearest element is
/// the one below along an axis that grows, and the one above along an axis that shrinks.
void upgrade_resize(OldNode& node) {
  const bool only_grows = node.message.op_type() == "Upsample";
  NDArray known;
  if (const std::optional<proto::AttributeProto> list = node.take("scales")) {
    known = from_vector(std::vector<float>(list->floats().begin(), list->floats().end()));
    node.set_input(1, node.add_constant(known));
  } else {
    known = node.weight(node.input(1));
  }
  bool grows = true;
  bool shrinks = !only_grows;
  if (known.defined()) {
    const std::vector<double> factors = known.astype(DType::f64).to_vector<double>();
    grows = std::ranges::any_of(factors, [](double factor) { return factor > 1; });
    shrinks = std::ranges::any_of(factors, [](double factor) { return factor < 1; });
  }

  const std::optional<proto::AttributeProto> stated = node.take("mode");
  const std::string mode =
      stated ? stated->s().substr(stated->s().starts_with("bi") ? 2 : 0) : std::string("nearest");
  const std::string scales = node.input(1);
  const std::string no_region = node.add_constant(zeros({0}));
  const auto resize = [&](const std::string& x, const std::string& by, const std::string& to) {
    node.become("Resize", {x, no_region, by});
    add_attribute(node.message, "mode", mode);
    add_attribute(node.message, "coordinate_transformation_mode", std::string("asymmetric"));
    add_attribute(node.message, "nearest_mode", to);
  };
  if (mode != "nearest" || !grows || !shrinks) {
    return resize(node.input(0), scales, shrinks ? "ceil" : "floor");
  }
  const std::string one = node.add_constant(ones({}));
  resize(node.input(0), node.add("Min", {scales, one}), "ceil");
  const std::string shrunk = node.add_copy();
  resize(shrunk, node.add("Max", {scales, one}), "floor");
}

void upgrade_slice(OldNode& node) {
  move_to_input(node, "starts", 1);
  move_to_input(node, "ends", 2);
  move_to_input(node, "axes", 3, false);
}

/// It worked on all the axes from `axis` on together.
void upgrade_softmax(OldNode& node) {
  const int64_t axis = node.take_integer("axis", 1);
  const std::string x = node.input(0);
  add_attribute(node.message, "axis", -1);
  if (axis == -1 || node.type_of(x).rank == axis + 1) return;
  node.set_input(0, node.add("Flatten", {x}, {{"axis", axis}}));
  node.needs_opset(14);
  node.become("Reshape", {node.add_copy(), node.add("Shape", {x})}, {{"allowzero", 1}});
}

struct Rule {
  std::string_view type;
  /// The first opset in which a node that the rule has not rewritten is wrong.
  int64_t since;
  void (*rewrite)(OldNode& node);
};

/// Those of one operator are in the order of their opsets.
constexpr Rule rules[] = {
    {"Add", 7, upgrade_broadcast},
    {"And", 7, upgrade_broadcast},
    {"BatchNormalization", 7, [](OldNode& node) { node.take("is_test"); }},
    {"BatchNormalization", 9, upgrade_batch_norm},
    {"BatchNormalization", 14, drop_statistics},
    {"Clip", 11, upgrade_clip},
    {"Concat", 4,
     [](OldNode& node) { add_attribute(node.message, "axis", node.take_integer("axis", 1)); }},
    {"Div", 7, upgrade_broadcast},
    {"Dropout", 7, [](OldNode& node) { node.take("is_test"); }},
    {"Dropout", 10, upgrade_dropout_mask},
    {"Dropout", 12, [](OldNode& node) { node.take("ratio"); }},
    {"Equal", 7, upgrade_broadcast},
    {"Erf", 13, upgrade_erf},
    {"GRU", 7, [](OldNode& node) { node.take("output_sequence"); }},
    {"Gemm", 7, [](OldNode& node) { node.take("broadcast"); }},
    {"Greater", 7, upgrade_broadcast},
    {"Hardmax", 13, upgrade_softmax},
    {"LSTM", 7, [](OldNode& node) { node.take("output_sequence"); }},
    {"Less", 7, upgrade_broadcast},
    {"LogSoftmax", 13, upgrade_softmax},
    {"Mul", 7, upgrade_broadcast},
    {"OneHot", 11, upgrade_one_hot},
    {"Or", 7, upgrade_broadcast},
    {"PRelu", 7, upgrade_prelu},
    {"Pad", 11, upgrade_pad},
    {"Pow", 7, upgrade_broadcast},
    {"ReduceSum", 13, move_axes},
    {"Reshape", 5, [](OldNode& node) { move_to_input(node, "shape", 1); }},
    {"Resize", 11, upgrade_resize},
    {"Slice", 10, upgrade_slice},
    {"Softmax", 13, upgrade_softmax},
    {"Split", 13, [](OldNode& node) { move_to_input(node, "split", 1, false); }},
    {"Squeeze", 13, move_axes},
    {"Sub", 7, upgrade_broadcast},
    {"TopK", 10,
     [](OldNode& node) { node.set_input(1, add_integer(node, node.take_integer("k", 0))); }},
    {"Unsqueeze", 13, [](OldNode& node) { move_to_input(node, "axes", 1); }},
    {"Xor", 7, upgrade_broadcast},
};

}  // namespace

void apply_upgrade_rules(OldNode& node, int64_t target) {
  if (node.opset < 6) node.take("consumed_inputs");
  // These two were withdrawn, but the importer runs them at any opset.
  if (node.message.op_type() == "Upsample") return upgrade_resize(node);
  if (node.message.op_type() == "Scatter") return node.message.set_op_type("ScatterElements");
  const std::string type = node.message.op_type();
  for (const Rule& rule : rules) {
    if (rule.type == type && node.opset < rule.since && rule.since <= target) rule.rewrite(node);
  }
}

}  // namespace tenon::onnx
