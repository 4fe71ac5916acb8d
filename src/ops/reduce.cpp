#include "ops/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

using Kind = Reduction::Kind;

/// The position of the largest or smallest element, where NaN beats every number.
template <class T>
int64_t best_position(const std::vector<T>& slice, bool largest, bool last) {
  const auto beats = [&](T a, T b) {
    if (std::isnan(a) || std::isnan(b)) return !std::isnan(b);
    return largest ? a > b : a < b;
  };
  size_t best = 0;
  for (size_t i = 1; i < slice.size(); ++i) {
    if (last ? !beats(slice[best], slice[i]) : beats(slice[i], slice[best])) best = i;
  }
  return static_cast<int64_t>(best);
}

template <class T>
T extreme(const std::vector<T>& slice, bool largest, DType dtype) {
  if (!slice.empty()) return slice[best_position(slice, largest, false)];
  if (dtype == DType::boolean) return largest ? 0 : 1;
  return with_element_type(dtype, [&]<class Element>() {
    return convert<T>(convert<Element>(largest ? -HUGE_VAL : HUGE_VAL));
  });
}

double log_sum_exp(const std::vector<double>& slice) {
  const double largest = extreme(slice, true, DType::f64);
  if (!std::isfinite(largest)) return largest;
  double total = 0;
  for (const double x : slice) total += std::exp(x - largest);
  return largest + std::log(total);
}

template <class T>
void reduce_slice(const Reduction& op, const std::vector<T>& slice, DType dtype, const Values& y,
                  int64_t position) {
  // Unsigned totals wrap.
  using Total = std::conditional_t<std::is_same_v<T, double>, double, uint64_t>;
  const auto total = [&] {
    Total sum = 0;
    for (const T value : slice) sum += static_cast<Total>(value);
    return sum;
  };
  const auto zeros = [&] { return std::count(slice.begin(), slice.end(), T{0}); };
  T& same = y.as<T>()[position];
  switch (op.kind) {
    case Kind::sum: same = total(); break;
    case Kind::mean: y[position] = total() / static_cast<double>(slice.size()); break;
    case Kind::prod:
      same = std::accumulate(slice.begin(), slice.end(), Total{1}, std::multiplies<Total>());
      break;
    case Kind::max:
    case Kind::min: same = extreme(slice, op.kind == Kind::max, dtype); break;
    case Kind::logsumexp: y[position] = log_sum_exp({slice.begin(), slice.end()}); break;
    case Kind::l1_norm:
      for (const T value : slice) y[position] += std::abs(static_cast<double>(value));
      break;
    case Kind::l2_norm:
      for (const T value : slice) y[position] += std::pow(static_cast<double>(value), 2);
      y[position] = std::sqrt(y[position]);
      break;
    case Kind::any: y.integer(position) = zeros() < std::ssize(slice); break;
    case Kind::all: y.integer(position) = zeros() == 0; break;
    case Kind::argmax:
    case Kind::argmin: y.integer(position) = best_position(slice, op.kind == Kind::argmax, op.last);
  }
}

/// For each element, the product of the others in its slice, without dividing by zero.
NDArray product_of_others(const NDArray& x, const ReduceOptions& along) {
  const NDArray is_zero = equal(x, 0);
  const NDArray factors = where(is_zero, 1, x);
  const NDArray other_zeros = sum(is_zero, along) - is_zero.astype(DType::i64);
  return where(equal(other_zeros, 0), prod(factors, along) / factors, 0);
}

}  // namespace

Dims Reduction::reduced_axes(size_t rank) const {
  Dims reduced = axes.empty() ? all_axes(rank) : normalize_axes(axes, rank);
  std::sort(reduced.begin(), reduced.end());
  return reduced;
}

Shape Reduction::kept_shape(const Shape& x) const {
  Shape shape = x;
  for (const int64_t axis : reduced_axes(x.size())) shape[axis] = 1;
  return shape;
}

Shape Reduction::slice_shape(const Shape& x) const {
  Shape shape = Shape::filled(x.size(), 1);
  for (const int64_t axis : reduced_axes(x.size())) shape[axis] = x[axis];
  return shape;
}

Descs Reduction::infer(const Desc& x) const {
  if (kind == Kind::mean || kind == Kind::logsumexp || is_norm()) require_floating(x, "x");
  const Dims reduced = reduced_axes(x.rank());
  Shape shape = kept_shape(x.shape);
  if (!keep_dims) {
    for (size_t i = reduced.size(); i-- > 0;) shape.erase(reduced[i]);
  }
  if (gives_position()) {
    require(slice_shape(x.shape).product() > 0, "x ", x.shape, " has no elements along axes ",
            reduced);
    return {Desc(shape, DType::i64)};
  }
  if (kind == Kind::any || kind == Kind::all) return {Desc(shape, DType::boolean)};
  const bool widens = !is_floating(x.dtype) && (kind == Kind::sum || kind == Kind::prod);
  return {Desc(shape, widens && x.dtype != DType::u64 ? DType::i64 : x.dtype)};
}

void Reduction::reference(const Values& x, const Values& y) const {
  const Dims strides = row_major_strides(x.shape);
  const Shape within = slice_shape(x.shape);
  with_wide_type(x, [&]<class T>() {
    std::vector<T> slice(within.product());
    for_each_index(kept_shape(x.shape), [&](const Dims& start, int64_t position) {
      for_each_index(within, [&](const Dims& index, int64_t i) {
        slice[i] = x.as<T>()[offset_of(start, strides) + offset_of(index, strides)];
      });
      reduce_slice(*this, slice, x.dtype, y, position);
    });
  });
}

NDArray Reduction::gradient(const GradientArgs& args) const {
  const Shape& shape = args.input_descs[0].shape;
  const Shape kept = kept_shape(shape);
  const NDArray dy = reshape(args.output_gradients[0], kept);
  if (kind == Kind::sum) return broadcast_to(dy, shape);
  if (kind == Kind::mean) {
    // The count need not fit f16.
    const NDArray wide = is_half(dy.dtype()) ? dy.astype(DType::f32) : dy;
    const auto count = static_cast<double>(slice_shape(shape).product());
    return broadcast_to((wide / count).astype(dy.dtype()), shape);
  }
  const NDArray& x = args.inputs[0];
  const ReduceOptions along{axes, true};
  if (kind == Kind::prod) return dy * product_of_others(x, along);
  if (kind == Kind::l1_norm) return sign(x) * dy;
  const NDArray y = reshape(args.outputs[0], kept);
  if (kind == Kind::l2_norm) return x / where(equal(y, 0), 1, y) * dy;
  if (kind == Kind::logsumexp) return exp(x - y) * dy;
  // Elements that tie share the gradient evenly.
  const NDArray wins = equal(x, y);
  return wins.astype(dy.dtype()) * (dy / sum(wins, along).astype(dy.dtype()));
}

Rounding Reduction::rounding(const Values& x) const {
  if (!x.is_real()) return {};
  const double terms = std::max<double>(1, slice_shape(x.shape).product());
  switch (kind) {
    case Kind::sum: return Rounding::of_sum(terms, x);
    case Kind::mean: return {terms, Rounding::of_sum(terms, x).magnitude / terms};
    case Kind::l1_norm:
    case Kind::l2_norm:
    case Kind::prod: return {terms};
    case Kind::logsumexp: return {terms, 1};
    default: return {};
  }
}

NDArray sum_to(const NDArray& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(broadcasts_to(shape, x.shape()), "sum_to: ", shape, " does not broadcast to x ",
          x.shape());
  const Shape aligned = Shape::filled(x.rank() - shape.size(), 1).joined(shape);
  Dims axes;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (aligned[axis] == 1) axes.push_back(static_cast<int64_t>(axis));
  }
  return reshape(sum(x, {axes}), shape);
}

NDArray sum(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Sum{options}, {x}, out);
}

NDArray mean(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Mean{options}, {x}, out);
}

NDArray prod(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Prod{options}, {x}, out);
}

NDArray max(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Max{options}, {x}, out);
}

NDArray min(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Min{options}, {x}, out);
}

NDArray logsumexp(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(LogSumExp{options}, {x}, out);
}

NDArray any(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(Any{options}, {x}, out);
}

NDArray all(const NDArray& x, const ReduceOptions& options, const Output& out) {
  return apply(All{options}, {x}, out);
}

NDArray argmax(const NDArray& x, const ArgReduceOptions& options, const Output& out) {
  return apply(ArgMax{options}, {x}, out);
}

NDArray argmin(const NDArray& x, const ArgReduceOptions& options, const Output& out) {
  return apply(ArgMin{options}, {x}, out);
}

}  // namespace tenon
