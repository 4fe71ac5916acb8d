#include "onnx/operators/window.hpp"

#include <algorithm>

namespace tenon::onnx {
namespace {

// With each factor below this, no size that follows from a window overflows.
constexpr int64_t largest_value = INT32_MAX;

constexpr size_t most_axes = 3;

// Some exporters write an empty word for the default.
constexpr Choice padding_mode{"auto_pad", "NOTSET| SAME_UPPER SAME_LOWER VALID"};

void check_range(const Dims& values, std::string_view name, int64_t lowest) {
  for (const int64_t value : values) {
    if (value >= lowest && value <= largest_value) continue;
    fail({name, " ", values, " must lie from ", lowest, " to ", largest_value});
  }
}

}  // namespace

void Window::share_padding(size_t axis, const Size& total) {
  padding[axis] = auto_pad == AutoPad::same_upper ? total / 2 : total - total / 2;
  padding_end[axis] = total - padding[axis];
}

std::string refuse_window(const NodeAttributes& node) {
  const AttributeValue* const kernel = node.find("kernel_shape");
  if (kernel != nullptr && kernel->integer_values.size() > most_axes) {
    return text({"over more than ", most_axes, " axes"});
  }
  return refuse_others<padding_mode>(node);
}

Dims spatial_attribute(const NodeAttributes& node, std::string_view name, size_t count,
                       int64_t lowest) {
  const std::vector<int64_t> values = node.integers(name);
  if (values.empty()) return Dims::filled(count, lowest);
  if (values.size() != count) fail({name, " has ", values.size(), " values, but needs ", count});
  check_range(values, name, lowest);
  return values;
}

Window stated_window(const NodeAttributes& node, const NDArray& x, const Dims& kernel) {
  check_rank(x, "the input", 3);
  const size_t axes = x.rank() - 2;
  if (axes > most_axes) fail<Unsupported>({"Tenon has windows over at most 3 axes, not ", axes});
  if (kernel.size() != axes) fail({"the kernel ", kernel, " does not suit the input ", x.shape()});
  if (node.has_attribute("kernel_shape") && Dims(node.integers("kernel_shape")) != kernel) {
    fail({"kernel_shape is ", Dims(node.integers("kernel_shape")), ", but the weight's is ",
          kernel});
  }
  check_range(kernel, "the kernel", 1);
  const auto auto_pad = static_cast<AutoPad>(padding_mode.of(node));
  const Dims pads = auto_pad == AutoPad::none ? spatial_attribute(node, "pads", 2 * axes, 0)
                                              : Dims::filled(2 * axes, 0);
  return {kernel,
          spatial_attribute(node, "strides", axes, 1),
          spatial_attribute(node, "dilations", axes, 1),
          {pads.begin(), pads.begin() + axes},
          {pads.begin() + axes, pads.end()},
          auto_pad};
}

Window sliding_window(const NodeAttributes& node, const NDArray& x, const Dims& kernel) {
  Window window = stated_window(node, x, kernel);
  if (window.auto_pad == AutoPad::none || window.auto_pad == AutoPad::valid) return window;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t stride = window.stride[axis];
    const Size last_stretch = (sized::size(x, static_cast<int64_t>(axis) + 2) - 1) % stride + 1;
    const Size total = window.extent(axis) - last_stretch;
    window.share_padding(axis, window.extent(axis) >= stride ? total : std::max<Size>(total, 0));
  }
  return window;
}

NDArray convolved(const NodeAttributes& node, std::string_view op, const Arrays& inputs) {
  check_rank(inputs[1], "the weight", 3);
  Dims kernel;
  for (const Size& size : part_of(sized::shape(inputs[1]), 2)) kernel.push_back(size.value());
  const Window window = sliding_window(node, inputs[0], kernel);
  const Attributes attributes = {{"stride", window.stride},
                                 {"dilation", window.dilation},
                                 {"groups", node.integer("group", 1)}};
  return sized::call(op, inputs, attributes,
                     {{"padding", window.padding}, {"padding_end", window.padding_end}})[0];
}

bool rounds_up(const NodeAttributes& node, const Window& window) {
  return node.flag("ceil_mode") && window.auto_pad == AutoPad::none;
}

Arrays pooled(const NodeAttributes& node, std::string_view op, const NDArray& x) {
  const Window window = sliding_window(node, x, node.integers("kernel_shape"));
  const Attributes attributes = {{"kernel", window.kernel},
                                 {"stride", window.stride},
                                 {"dilation", window.dilation},
                                 {"ceil_mode", rounds_up(node, window)},
                                 {"count_padding", node.flag("count_include_pad")}};
  return sized::call(op, {x}, attributes,
                     {{"padding", window.padding}, {"padding_end", window.padding_end}});
}

}  // namespace tenon::onnx
