#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/rearrange.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

using Integers = std::vector<int64_t>;

Integers first_axes(size_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

NDArray import_concat(const Call& call) {
  const NodeAttributes& node = call.node;
  const int64_t axis = node.opset < 4 ? node.integer("axis", 1) : node.integer("axis");
  // An input that adds nothing need not fit, as in ONNX Runtime: a loop that made no trip does not
  // always know the other sizes of its result.
  Arrays parts = call.inputs();
  const auto known_sizes = [](const NDArray& x) {
    return static_cast<int64_t>(x.rank()) - std::ranges::count(sized::shape(x), Size(0));
  };
  NDArray fullest = parts.empty() ? call[0] : std::ranges::max(parts, {}, known_sizes);
  axis_index(axis, fullest.rank());
  std::erase_if(parts, [&](const NDArray& x) {
    return sized::size(x) == 0 && (x.rank() != fullest.rank() || sized::size(x, axis) == 0);
  });
  if (parts.empty()) return fullest;
  return parts.size() == 1 ? parts[0] : concat(parts, axis);
}

Arrays import_split(const Call& call) {
  const NDArray& x = call[0];
  const int64_t axis = call.node.integer("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  Sizes sizes = call.sizes("split", 1, 13);
  if (sizes.empty() && !call.node.has_attribute("num_outputs")) return split_evenly(x, parts, axis);
  const int64_t stated = sizes.empty() ? call.node.integer("num_outputs") : std::ssize(sizes);
  if (stated != parts) fail({"it makes ", stated, " parts, but has ", parts, " outputs"});
  const Size whole = sized::size(x, axis);
  for (Size rest = whole; std::ssize(sizes) < parts; rest = rest - sizes.back())
    sizes.push_back(std::min(rest, (whole + parts - 1) / parts));
  return sized::split(x, sizes, axis);
}

NDArray slice_backwards(const NDArray& x, int64_t axis, const Size& start, const Size& end,
                        int64_t step) {
  const Size size = sized::size(x, axis);
  if (size == 0) return x;
  const Size first = std::clamp<Size>(start < 0 ? start + size : start, 0, size - 1);
  const Size stop = std::clamp<Size>(end < 0 ? end + size : end, -1, size - 1);
  if (first <= stop) return slice(x, axis, 0, 0);
  const int64_t stride = -std::max(step, -INT64_MAX);
  const Size last = first - (first - stop - 1) / stride * stride;
  return flip(sized::slice(x, axis, last, first + 1, stride), {axis});
}

NDArray import_slice(const Call& call) {
  NDArray x = call[0];
  const Sizes starts = call.sizes("starts", 1, 10);
  const Sizes ends = call.sizes("ends", 2, 10);
  Integers axes = call.integers("axes", 3, 10);
  if (axes.empty()) axes = first_axes(starts.size());
  const Integers steps = call.has(4) ? call.integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail({"its starts, ends, axes and steps must have one length"});
  }
  for (size_t index = 0; index < starts.size(); ++index) {
    const int64_t axis = axes[index];
    const int64_t step = steps[index];
    x = step < 0 ? slice_backwards(x, axis, starts[index], ends[index], step)
                 : sized::slice(x, axis, starts[index], ends[index], step);
  }
  return x;
}

NDArray import_tile(const Call& call) {
  if (call[1].size() != static_cast<int64_t>(call[0].rank())) {
    fail({"repeats ", call[1].shape(), " needs one value for each axis of ", call[0].shape()});
  }
  return sized::tile(call[0], call.sizes(1));
}

constexpr Choice pad_mode{"mode", "constant reflect edge wrap"};
constexpr Choice depth_order{"mode", "DCR CRD"};

NDArray import_pad(const Call& call) {
  const NDArray& x = call[0];
  const Sizes pads = call.sizes("pads", 1, 11);
  const Integers axes = call.has(3) ? call.integers(3) : first_axes(x.rank());
  if (pads.size() != 2 * axes.size()) {
    fail({"pads has ", pads.size(), " values, but ", axes.size(), " axes need ", 2 * axes.size()});
  }
  const bool is_constant = pad_mode.of(call.node) == 0;
  Sizes padding(x.rank());
  Sizes padding_end(x.rank());
  for (size_t index = 0; index < axes.size(); ++index) {
    const size_t axis = axis_index(axes[index], x.rank());
    const Size size = sized::size(x, axes[index]);
    Size& before = padding[axis] = pads[index];
    Size& after = padding_end[axis] = pads[axes.size() + index];
    // What is cropped beyond the far end comes out of the padding there.
    for (const auto& [cropped, other] : {std::tie(before, after), std::tie(after, before)}) {
      if (!is_constant || cropped >= -size || other <= 0) continue;
      other = other + cropped + size;
      cropped = -size;
    }
  }
  if (std::ranges::all_of(pads, [](const Size& size) { return !size.is_open() && size == 0; }))
    return x;
  const auto padded = [&](const NDArray& array, double value) {
    const std::string mode(call.node.text("mode", "constant"));
    return sized::call("pad", {array}, {{"mode", mode}, {"value", value}},
                       {{"padding", padding}, {"padding_end", padding_end}})[0];
  };
  const double value =
      call.has(2) && call[2].size() > 0 ? call[2].item<double>() : call.node.real("value", 0);
  if (is_floating(x.dtype()) || !call.has(2) || std::abs(value) < 0x1p53) return padded(x, value);
  // The operator holds a double, which does not hold every i64.
  return where(padded(filled_like(x, 1, DType::boolean), 0), padded(x, 0), reshape(call[2], {}));
}

NDArray import_center_crop_pad(const Call& call) {
  const NDArray& x = call[0];
  const Integers sizes = call.integers(1);
  const Integers axes =
      call.node.has_attribute("axes") ? call.node.integers("axes") : first_axes(x.rank());
  if (sizes.size() != axes.size())
    fail({"it has ", sizes.size(), " sizes for ", axes.size(), " axes"});
  Sizes before(x.rank());
  Sizes after(x.rank());
  for (size_t index = 0; index < axes.size(); ++index) {
    if (sizes[index] < 0) fail({"its size ", sizes[index], " must not be negative"});
    const size_t axis = axis_index(axes[index], x.rank());
    // An odd element is added or cropped at the far end.
    const Size growth = sizes[index] - sized::size(x, axis);
    before[axis] = growth / 2;
    after[axis] = growth - growth / 2;
  }
  return sized::call("pad", {x}, {}, {{"padding", before}, {"padding_end", after}})[0];
}

template <NDArray (*function)(const NDArray&, int64_t, DepthOrder, const Output&)>
NDArray in_blocks(const Call& call) {
  const auto order = static_cast<DepthOrder>(depth_order.of(call.node));
  return function(call[0], call.node.integer("blocksize"), order, {});
}

NDArray import_trilu(const Call& call) {
  return sized::call("triangle", {call[0]}, {{"upper", call.node.flag("upper", true)}},
                     {{"diagonal", {call.has(1) ? call.size(1) : 0}}})[0];
}

constexpr Operator movement_table[] = {
    {"CenterCropPad", import_center_crop_pad, {.reads = {1}}},
    {"Concat", import_concat},
    {"DepthToSpace", in_blocks<depth_to_space>, {.refusal = refuse_others<depth_order>}},
    {"Pad",
     import_pad,
     {.reads = {1, 2, 3}, .reads_as_sizes = {1}, .since = 2, .refusal = refuse_others<pad_mode>}},
    {"Slice", import_slice, {.reads = {1, 2, 3, 4}, .reads_as_sizes = {1, 2}}},
    {"SpaceToDepth", in_blocks<space_to_depth>, {.refusal = refuse_others<depth_order>}},
    {"Split", import_split, {.reads = {1}, .reads_as_sizes = {1}, .since = 2}},
    {"Tile", import_tile, {.reads = {1}, .reads_as_sizes = {1}, .since = 6}},
    {"Trilu", import_trilu, {.reads = {1}, .reads_as_sizes = {1}}},
};

}  // namespace

std::span<const Operator> movement_operators() { return movement_table; }

}  // namespace tenon::onnx
