#include "ops/views.hpp"

#include <algorithm>
#include <utility>

#include "core/array.hpp"
#include "core/sizes/size_table.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/cumsum.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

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

NDArray sized::reshape(const NDArray& x, const Sizes& shape) {
  OpOf<Reshape> op({});
  op.set_sizes("shape", shape);
  return dispatch_one(op, {x});
}

NDArray sized::broadcast_to(const NDArray& x, const Sizes& shape) {
  OpOf<Broadcast> op({});
  op.set_sizes("shape", shape);
  return dispatch_one(op, {x});
}

NDArray sized::slice(const NDArray& x, int64_t axis, const Size& start, const Size& stop,
                     int64_t step) {
  OpOf<Slice> op({axis, sample_of(start), sample_of(stop), step});
  if (start.is_open()) op.set_sizes("start", {start});
  if (stop.is_open()) op.set_sizes("stop", {stop});
  return dispatch_one(op, {x});
}

NDArray sized::arange(const Size& count) {
  if (count <= 0) return empty({0}, DType::i64);
  if (!count.is_open()) return tenon::arange(int64_t{0}, count.value(), int64_t{1}, DType::i64);
  return cumsum(broadcast_to(ones({}, DType::i64), Sizes{count}), 0, {.exclusive = true});
}

NDArray flatten(const NDArray& x, int64_t first, int64_t last) {
  return under_name("flatten", [&] {
    const size_t from = normalize_axis(first, x.rank());
    const size_t to = normalize_axis(last, x.rank()) + 1;
    require(from < to, "the first axis ", first, " comes after the last ", last);
    Sizes shape = sized::shape(x);
    shape[from] = sized::product(SizeSpan(shape).subspan(from, to - from));
    shape.erase(shape.begin() + static_cast<ptrdiff_t>(from + 1),
                shape.begin() + static_cast<ptrdiff_t>(to));
    return sized::reshape(x, shape);
  });
}

NDArray squeeze(const NDArray& x, const Dims& axes) {
  return under_name("squeeze", [&] {
    const Dims chosen = normalize_axes(axes, x.rank());
    Sizes shape = sized::shape(x);
    for (int64_t axis = std::ssize(shape); axis-- > 0;) {
      if (axes.empty() ? shape[axis] != 1 : !contains(chosen, axis)) continue;
      require(shape[axis] == 1, "axis ", axis, " of ", sample_shape(x), " is not of size 1");
      shape.erase(shape.begin() + axis);
    }
    return sized::reshape(x, shape);
  });
}

NDArray unsqueeze(const NDArray& x, const Dims& axes) {
  return under_name("unsqueeze", [&] {
    Dims positions = normalize_axes(axes, x.rank() + axes.size());
    std::ranges::sort(positions);
    Sizes shape = sized::shape(x);
    for (const int64_t position : positions) shape.insert(shape.begin() + position, 1);
    return sized::reshape(x, shape);
  });
}

NDArray swap_axes(const NDArray& x, int64_t first, int64_t second) {
  return under_name("swap_axes", [&] {
    Dims order = all_axes(x.rank());
    std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
    return transpose(x, order);
  });
}

NDArray select(const NDArray& x, int64_t axis, int64_t index) {
  return under_name("select", [&] {
    const Size size = sized::size(x, axis);
    const Size start = index < 0 ? size + index : index;
    require(start >= 0 && start < size, "index ", index, " is out of range for axis ", axis, " of ",
            sample_shape(x));
    return squeeze(sized::slice(x, axis, start, start + 1), {axis});
  });
}

Arrays sized::split(const NDArray& x, const Sizes& sizes, int64_t axis) {
  return under_name("split", [&] {
    Arrays parts;
    Size end = 0;
    for (const Size& part : sizes) {
      require(part >= 0, "a part cannot have size ", sample_of(part));
      checked_add(sample_of(end), sample_of(part));
      const Size start = std::exchange(end, end + part);
      parts.push_back(slice(x, axis, start, end));
    }
    const Size whole = size(x, axis);
    require(end == whole, "the sizes add up to ", sample_of(end), ", but axis ", axis, " of ",
            sample_shape(x), " has ", sample_of(whole));
    return parts;
  });
}

Arrays split(const NDArray& x, const std::vector<int64_t>& sizes, int64_t axis) {
  return sized::split(x, {sizes.begin(), sizes.end()}, axis);
}

Arrays split_evenly(const NDArray& x, int64_t count, int64_t axis) {
  const Size size = under_name("split_evenly", [&] { return sized::size(x, axis); });
  require(count >= 1 && size % count == 0, "split_evenly: axis ", axis, " of ", sample_shape(x),
          " does not divide into ", count, " parts");
  return sized::split(x, Sizes(count, size / count), axis);
}

}  // namespace tenon
