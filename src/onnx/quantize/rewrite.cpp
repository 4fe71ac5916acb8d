#include "onnx/quantize/rewrite.hpp"

#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"
#include "onnx/quantize/rounding.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

using Values = std::vector<std::string>;

class Rewriter {
 public:
  Rewriter(Draft& draft, const Regions& regions, const Observations& observations)
      : draft_(draft), regions_(regions), observations_(observations), pending_(draft.nodes()) {}

  DraftNodes run(const std::vector<Layer>& layers) {
    auto layer = layers.begin();
    for (size_t index = 0; index < pending_.size(); ++index) {
      DraftNode node = std::move(pending_[index]);
      for (std::string& input : node.inputs) {
        const bool is_rounded = regions_.results.contains(input) ||
                                (regions_.nodes.contains(index) && regions_.values.contains(input));
        if (is_rounded) input = rounded(input);
      }
      try {
        if (layer != layers.end() && layer->node == index) lower(*layer++, node);
      } catch (const Error&) {
        rethrow_with(text({"node ", quote(node.name), ": "}));
      }
      nodes_.push_back(std::move(node));
    }
    return std::move(nodes_);
  }

 private:
  /// Adds a node with one output, and gives that.
  std::string add(const std::string& wish, const char* type, Values inputs,
                  std::map<std::string, int64_t> attributes = {}) {
    std::string name = draft_.fresh_name(wish);
    nodes_.push_back({name, type, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  ActivationScale scale_of(const std::string& value) const {
    return ActivationScale(observations_.at(regions_.scale_owner(value)));
  }

  /// The value after its way through u8.
  std::string rounded(const std::string& value) {
    std::string& known = rounded_[value];
    if (!known.empty()) return known;
    const std::string owner = regions_.scale_owner(value);
    Values& parameters = parameters_[owner];
    if (parameters.empty()) {
      const auto [scale, zero_point] = scale_of(value);
      parameters = {draft_.add_constant(owner + "_scale", full({}, scale)),
                    draft_.add_constant(owner + "_zero_point", full({}, zero_point, DType::u8))};
    }
    const std::string bytes =
        add(value + "_quantized", "QuantizeLinear", {value, parameters[0], parameters[1]});
    known = add(value + "_dequantized", "DequantizeLinear", {bytes, parameters[0], parameters[1]});
    return known;
  }

  /// Adds a weight of integers, its scales and its zero points.
  Values stored(const std::string& name, const NDArray& integers, const NDArray& scales) {
    return {draft_.add_constant(name + "_quantized", integers),
            draft_.add_constant(name + "_scale", scales),
            draft_.add_constant(name + "_zero_point", zeros(scales.shape(), integers.dtype()))};
  }

  std::string dequantized(const std::string& name, const NDArray& integers, const NDArray& scales,
                          int64_t axis) {
    return add(name + "_dequantized", "DequantizeLinear", stored(name, integers, scales),
               {{"axis", axis}});
  }

  void lower(const Layer& layer, DraftNode& node) {
    std::optional<float> input_scale;
    if (layer.scheme == Layer::Scheme::calibrated) input_scale = scale_of(layer.input).scale;
    const RoundedWeight weight(layer, observations_.at(layer.input), input_scale);
    const std::string bias_name = node.name + "_bias";
    if (layer.bias_adder != nullptr) {
      Values& terms = pending_[layer.bias_adder - draft_.nodes().data()].inputs;
      terms[terms[0] == node.outputs[0] ? 1 : 0] = draft_.add_constant(bias_name, weight.bias);
    }
    if (layer.scheme == Layer::Scheme::dynamic) return lower_to_dynamic(layer, weight, node);

    node.inputs.resize(2);
    node.inputs[1] = dequantized(node.inputs[1], weight.elements, weight.scales, layer.weight_axis);
    if (node.is("MatMul")) return;
    if (!input_scale) return node.inputs.push_back(draft_.add_constant(bias_name, weight.bias));
    const NDArray scales = weight.scales * *input_scale;
    const NDArray integers = round(weight.bias / scales).astype(DType::i32);
    node.inputs.push_back(dequantized(bias_name, integers, scales, 0));
  }

  /// The pattern that ONNX Runtime's own quantizer writes, and so fuses.
  void lower_to_dynamic(const Layer& layer, const RoundedWeight& weight, DraftNode& node) {
    const std::string& input = node.inputs[0];
    Values& x = measured_[input];
    if (x.empty()) {
      for (const char* part : {"_quantized", "_scale", "_zero_point"}) {
        x.push_back(draft_.fresh_name(input + part));
      }
      nodes_.push_back({x[0], "DynamicQuantizeLinear", {input}, x});
    }
    const NDArray matrix = layer.weight_axis == 1 ? weight.elements : transpose(weight.elements);
    const Values w = stored(node.inputs[1], matrix, weight.scales);
    const std::string scales = add(node.name + "_scales", "Mul", {x[1], w[1]});
    const std::string sums = add(node.name + "_sums", "MatMulInteger", {x[0], w[0], x[2], w[2]});
    const std::string cast =
        add(node.name + "_cast", "Cast", {sums}, {{"to", element_type(DType::f32)}});
    if (node.is("MatMul")) {
      node = {node.name, "Mul", {cast, scales}, node.outputs};
      return;
    }
    const std::string product = add(node.name + "_product", "Mul", {cast, scales});
    const std::string bias = draft_.add_constant(node.name + "_bias", weight.bias);
    node = {node.name, "Add", {product, bias}, node.outputs};
  }

  Draft& draft_;
  const Regions& regions_;
  const Observations& observations_;
  DraftNodes pending_;
  DraftNodes nodes_;
  std::map<std::string, std::string> rounded_;
  /// The scale and zero point of each owner, and the outputs of each DynamicQuantizeLinear.
  std::map<std::string, Values> parameters_;
  std::map<std::string, Values> measured_;
};

}  // namespace

void rewrite_in_int8(Draft& draft, const std::vector<Layer>& layers, const Regions& regions,
                     const Observations& observations) {
  draft.set_nodes(Rewriter(draft, regions, observations).run(layers));
}

}  // namespace tenon::onnx
