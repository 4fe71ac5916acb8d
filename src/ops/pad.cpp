#include "ops/pad.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "ops/gather.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

int64_t modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

/// One amount per axis, with zeros for the leading axes that `amounts` leaves out.
Dims for_last_axes(const Dims& amounts, const Shape& x, std::string_view name) {
  require(amounts.size() <= x.size(), name, " ", amounts, " has more values than x ", x,
          " has axes");
  return Dims::filled(x.size() - amounts.size(), 0).joined(amounts);
}

}  // namespace

int64_t PaddedAxis::source(int64_t at) const {
  const int64_t position = at - before;
  if (position >= 0 && position < kept) return first + position;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::wrap) return first + modulo(position, kept);
  if (mode == PadMode::edge || kept == 1) return position < 0 ? first : first + kept - 1;
  const int64_t period = 2 * (kept - 1);
  const int64_t phase = modulo(position, period);
  return first + std::min(phase, period - phase);
}

std::vector<PaddedAxis> Pad::axes(const Shape& x) const {
  const Dims near = for_last_axes(options.padding, x, "padding");
  const Dims far =
      options.padding_end.empty() ? near : for_last_axes(options.padding_end, x, "padding_end");
  std::vector<PaddedAxis> padded;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    const int64_t head = std::min<int64_t>(near[axis], 0);
    const int64_t tail = std::min<int64_t>(far[axis], 0);
    require(x[axis] + head >= 0 && x[axis] + head + tail >= 0, "padding ", near[axis], " and ",
            far[axis], " removes more than the ", x[axis], " elements of axis ", axis, " of x ", x);
    const int64_t kept = x[axis] + head + tail;
    const int64_t size = checked_add(checked_add(x[axis], near[axis]), far[axis]);
    require(kept > 0 || size == 0 || options.mode == PadMode::constant, "axis ", axis, " of x ", x,
            " has no element left to repeat");
    padded.push_back({-head, kept, near[axis] - head, size, options.mode});
  }
  return padded;
}

Descs Pad::infer(DescSpan in) const {
  Shape shape;
  for (const PaddedAxis& axis : axes(in[0].shape)) shape.push_back(axis.size);
  return {Desc(shape, in[0].dtype)};
}

void Pad::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  const Values& y = out[0];
  const std::vector<PaddedAxis> padded = axes(x.shape);
  const Dims strides = row_major_strides(x.shape);
  const int64_t whole_value = with_element_type(
      x.dtype, [&]<class T>() { return convert<int64_t>(convert<T>(options.value)); });
  for_each_index(y.shape, [&](Dims index, int64_t position) {
    for (size_t axis = 0; axis < x.rank(); ++axis) index[axis] = padded[axis].source(index[axis]);
    if (!contains(index, -1))
      y.copy(position, x, offset_of(index, strides));
    else if (y.is_real())
      y[position] = options.value;
    else
      y.integer(position) = whole_value;
  });
}

Arrays Pad::gradient(const GradientArgs& args) const {
  NDArray gradient = args.output_gradients[0];
  if (options.mode == PadMode::constant) {
    PadOptions inverse{.padding = options.padding, .padding_end = options.padding_end};
    for (int64_t& amount : inverse.padding) amount = -amount;
    for (int64_t& amount : inverse.padding_end) amount = -amount;
    return {pad(gradient, inverse)};
  }

  // Along each axis, the other modes are a gather.
  const Shape& x = args.input_descs[0].shape;
  const std::vector<PaddedAxis> padded = axes(x);
  for (int64_t axis = 0; axis < std::ssize(padded); ++axis) {
    if (padded[axis].kept == x[axis] && padded[axis].size == x[axis]) continue;
    std::vector<int64_t> sources(padded[axis].size);
    for (int64_t at = 0; at < padded[axis].size; ++at) sources[at] = padded[axis].source(at);
    gradient = apply(GatherBackward{axis, x[axis]}, {gradient, from_vector(sources)});
  }
  return {gradient};
}

NDArray pad(const NDArray& x, const PadOptions& options, const Output& out) {
  return apply(Pad{options}, {x}, out);
}

}  // namespace tenon
