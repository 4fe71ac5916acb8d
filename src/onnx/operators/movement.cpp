#include <algorithm>
#include <numeric>
#include <tuple>

#include "onnx/operators/tables.hpp"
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
  return call.input_count() == 1 ? call[0] : concat(call.inputs(), axis);
}

Arrays import_split(const Call& call) {
  const NDArray& x = call[0];
  const int64_t axis = call.node.integer("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  Integers sizes = call.integers("split", 1, 13);
  if (sizes.empty() && !call.node.has_attribute("num_outputs")) return split_evenly(x, parts, axis);
  const int64_t stated = sizes.empty() ? call.node.integer("num_outputs") : std::ssize(sizes);
  if (stated != parts) fail({"it makes ", stated, " parts, but has ", parts, " outputs"});
  for (int64_t rest = x.size(axis); std::ssize(sizes) < parts; rest -= sizes.back()) {
    sizes.push_back(std::min(rest, (x.size(axis) + parts - 1) / parts));
  }
  return split(x, sizes, axis);
}

NDArray slice_backwards(const NDArray& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  const int64_t size = x.size(axis);
  if (size == 0) return x;
  const int64_t first = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - 1);
  const int64_t stop = std::clamp<int64_t>(end < 0 ? end + size : end, -1, size - 1);
  if (first <= stop) return slice(x, axis, 0, 0);
  const int64_t stride = -std::max(step, -size);
  const int64_t last = first - (first - stop - 1) / stride * stride;
  return flip(slice(x, axis, last, first + 1, stride), {axis});
}

NDArray import_slice(const Call& call) {
  NDArray x = call[0];
  const Integers starts = call.integers("starts", 1, 10);
  const Integers ends = call.integers("ends", 2, 10);
  Integers axes = call.integers("axes", 3, 10);
  if (axes.empty()) axes = first_axes(starts.size());
  const Integers steps = call.has(4) ? call.integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail({"its starts, ends, axes and steps must have one length"});
  }
  for (size_t index = 0; index < starts.size(); ++index) {
    const int64_t axis = axes[index];
    const int64_t step = std::min(steps[index], std::max<int64_t>(x.size(axis), 1));
    x = step < 0 ? slice_backwards(x, axis, starts[index], ends[index], step)
                 : slice(x, axis, starts[index], ends[index], step);
  }
  return x;
}

NDArray import_tile(const Call& call) {
  if (call[1].size() != std::ssize(call[0].shape())) {
    fail({"repeats ", call[1].shape(), " needs one value for each axis of ", call[0].shape()});
  }
  return tile(call[0], call.integers(1));
}

NDArray import_pad(const Call& call) {
  const NDArray& x = call[0];
  const Integers pads = call.integers("pads", 1, 11);
  const Integers axes = call.has(3) ? call.integers(3) : first_axes(x.rank());
  if (pads.size() != 2 * axes.size()) {
    fail({"pads has ", pads.size(), " values, but ", axes.size(), " axes need ", 2 * axes.size()});
  }
  PadOptions options{
      Dims::filled(x.rank(), 0), Dims::filled(x.rank(), 0),
      static_cast<PadMode>(call.node.choice("mode", {"constant", "reflect", "edge", "wrap"})),
      call.has(2) && call[2].size() > 0 ? call[2].item<double>() : call.node.real("value", 0)};
  for (size_t index = 0; index < axes.size(); ++index) {
    const size_t axis = axis_index(axes[index], x.rank());
    int64_t& before = options.padding[axis] = pads[index];
    int64_t& after = options.padding_end[axis] = pads[axes.size() + index];
    if (options.mode != PadMode::constant) continue;
    // What is cropped beyond the far end comes out of the padding there.
    for (const auto& [cropped, other] : {std::tie(before, after), std::tie(after, before)}) {
      if (cropped >= -x.size(axis) || other <= 0) continue;
      other += cropped + x.size(axis);
      cropped = -x.size(axis);
    }
  }
  return std::ranges::count(pads, 0) == std::ssize(pads) ? x : pad(x, options);
}

template <NDArray (*function)(const NDArray&, int64_t, DepthOrder, const Output&)>
NDArray in_blocks(const Call& call) {
  const auto order = static_cast<DepthOrder>(call.node.choice("mode", {"DCR", "CRD"}));
  return function(call[0], call.node.integer("blocksize"), order, {});
}

NDArray import_trilu(const Call& call) {
  const int64_t diagonal = call.has(1) ? call[1].item<int64_t>() : 0;
  return call.node.flag("upper", true) ? triu(call[0], diagonal) : tril(call[0], diagonal);
}

constexpr Operator table[] = {
    {"Concat", import_concat},
    {"DepthToSpace", in_blocks<depth_to_space>},
    {"Pad", import_pad, {.reads = {1, 2, 3}, .since = 2}},
    {"Slice", import_slice, {.reads = {1, 2, 3, 4}}},
    {"SpaceToDepth", in_blocks<space_to_depth>},
    {"Split", import_split, {.reads = {1}, .since = 2}},
    {"Tile", import_tile, {.reads = {1}, .since = 6}},
    {"Trilu", import_trilu, {.reads = {1}}},
};

}  // namespace

std::span<const Operator> movement_operators() { return table; }

}  // namespace tenon::onnx
