#include "ops/views.hpp"

#include <algorithm>
#include <utility>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// Runs the checks of a function that is made of other operators under its own name.
template <class Body>
auto within(const char* name, const Body& body) {
  try {
    return body();
  } catch (...) {
    rethrow_within(name);
  }
}

}  // namespace

Shape Reshape::target(const Shape& x) const {
  Shape result = shape;
  require(std::ranges::count(shape, -1) <= 1, "shape ", shape, " has more than one -1");
  auto* const unknown = std::ranges::find(result, -1);
  if (unknown != result.end()) {
    *unknown = 1;
    validate_shape(result);
    require(result.product() > 0, "the -1 in ", shape, " could stand for any size");
    *unknown = x.product() / result.product();
  }
  validate_shape(result);
  require(result.product() == x.product(), "the ", x.product(), " elements of ", x,
          " do not fit shape ", shape);
  return result;
}

Descs Reshape::infer(DescSpan in) const { return {{target(in[0].shape), in[0].dtype}}; }

std::optional<View> Reshape::view(const View& x) const { return x.reshaped(target(x.shape)); }

Arrays Reshape::gradient(const GradientArgs& args) const {
  return {reshape(args.output_gradients[0], args.input_descs[0].shape)};
}

Dims Transpose::full_order(size_t rank) const {
  if (order.empty()) {
    Dims reversed = all_axes(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
  require(order.size() == rank, "the order ", order, " must name each of the ", rank, " axes");
  return normalize_axes(order, rank);
}

Descs Transpose::infer(DescSpan in) const {
  return {{permuted(in[0].shape, full_order(in[0].rank())), in[0].dtype}};
}

std::optional<View> Transpose::view(const View& x) const {
  const Dims axes = full_order(x.shape.size());
  return View{permuted(x.shape, axes), permuted(x.strides, axes), x.offset};
}

Arrays Transpose::gradient(const GradientArgs& args) const {
  return {
      transpose(args.output_gradients[0], inverse_order(full_order(args.input_descs[0].rank())))};
}

Descs Slice::infer(DescSpan in) const {
  require(step >= 1, "the step must be at least 1, but is ", step, "; flip reverses an axis");
  return {{view(View::whole(in[0].shape)).value_or(View{}).shape, in[0].dtype}};
}

std::optional<View> Slice::view(const View& x) const {
  const size_t along = normalize_axis(axis, x.shape.size());
  const int64_t size = x.shape[along];
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  View result = x;
  result.shape[along] = ceil_div(std::max<int64_t>(bound(stop) - bound(start), 0), step);
  if (result.shape[along] > 0) result.offset += bound(start) * x.strides[along];
  if (result.shape[along] > 1) result.strides[along] *= step;
  return result;
}

Arrays Slice::gradient(const GradientArgs& args) const {
  const NDArray whole = zeros(args.input_descs[0].shape, args.input_descs[0].dtype);
  apply(*this, {whole}).copy_from(args.output_gradients[0]);
  return {whole};
}

Descs Broadcast::infer(DescSpan in) const {
  require(broadcasts_to(in[0].shape, shape), "shape ", in[0].shape, " does not broadcast to ",
          shape);
  return {{shape, in[0].dtype}};
}

Arrays Broadcast::gradient(const GradientArgs& args) const {
  return {sum_to(args.output_gradients[0], args.input_descs[0].shape)};
}

std::optional<View> Broadcast::view(const View& x) const {
  return View{shape, broadcast_strides(x.shape, x.strides, shape), x.offset};
}

NDArray reshape(const NDArray& x, const Shape& shape) { return apply(Reshape{shape}, {x}); }

NDArray transpose(const NDArray& x, const Dims& order) { return apply(Transpose{order}, {x}); }

NDArray broadcast_to(const NDArray& x, const Shape& shape) { return apply(Broadcast{shape}, {x}); }

NDArray slice(const NDArray& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  return apply(Slice{axis, start, stop, step}, {x});
}

NDArray flatten(const NDArray& x, int64_t first, int64_t last) {
  return within("flatten", [&] {
    const size_t from = normalize_axis(first, x.rank());
    const size_t to = normalize_axis(last, x.rank()) + 1;
    require(from < to, "the first axis ", first, " comes after the last ", last);
    Shape shape = x.shape().slice(0, from);
    shape.push_back(x.shape().slice(from, to).product());
    return reshape(x, shape.joined(x.shape().slice(to)));
  });
}

NDArray squeeze(const NDArray& x, const Dims& axes) {
  return within("squeeze", [&] {
    const Dims chosen = normalize_axes(axes, x.rank());
    Shape shape;
    for (int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
      const int64_t size = x.shape()[axis];
      require(size == 1 || !contains(chosen, axis), "axis ", axis, " of ", x.shape(),
              " is not of size 1");
      if (axes.empty() ? size != 1 : !contains(chosen, axis)) shape.push_back(size);
    }
    return reshape(x, shape);
  });
}

NDArray unsqueeze(const NDArray& x, const Dims& axes) {
  return within("unsqueeze", [&] {
    Dims positions = normalize_axes(axes, x.rank() + axes.size());
    std::ranges::sort(positions);
    Shape shape = x.shape();
    for (const int64_t position : positions) shape.insert(position, 1);
    return reshape(x, shape);
  });
}

NDArray swap_axes(const NDArray& x, int64_t first, int64_t second) {
  return within("swap_axes", [&] {
    Dims order = all_axes(x.rank());
    std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
    return transpose(x, order);
  });
}

NDArray select(const NDArray& x, int64_t axis, int64_t index) {
  return within("select", [&] {
    const int64_t size = x.size(axis);
    require(index >= -size && index < size, "index ", index, " is out of range for axis ", axis,
            " of ", x.shape());
    const int64_t start = index < 0 ? index + size : index;
    return squeeze(slice(x, axis, start, start + 1), {axis});
  });
}

Arrays split(const NDArray& x, const std::vector<int64_t>& sizes, int64_t axis) {
  return within("split", [&] {
    Arrays parts;
    int64_t end = 0;
    for (const int64_t size : sizes) {
      require(size >= 0, "a part cannot have size ", size);
      const int64_t start = std::exchange(end, checked_add(end, size));
      parts.push_back(slice(x, axis, start, end));
    }
    require(end == x.size(axis), "the sizes add up to ", end, ", but axis ", axis, " of ",
            x.shape(), " has ", x.size(axis));
    return parts;
  });
}

Arrays split_evenly(const NDArray& x, int64_t count, int64_t axis) {
  const int64_t size = within("split_evenly", [&] { return x.size(axis); });
  require(count >= 1 && size % count == 0, "split_evenly: axis ", axis, " of ", x.shape(),
          " does not divide into ", count, " parts");
  return split(x, std::vector<int64_t>(count, size / count), axis);
}

}  // namespace tenon
