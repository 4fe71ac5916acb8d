#include "tenon/ops/sorting.hpp"

#include <algorithm>
#include <cmath>

#include "functions/helpers.hpp"
#include "ops/top_k.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/cumsum.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// The `count` first elements in order, and their positions unless no one needs those.
Arrays first_in_order(const NDArray& x, const sized::Size& count, const SortOptions& options,
                      bool gives_positions) {
  OpOf<TopK> op({0, {options.axis, options.descending}});
  op.set_sizes("k", {count});
  const Output outputs[] = {{},
                            gives_positions || x.requires_grad() ? Request::write : Request::skip};
  return dispatch(op, {x}, outputs);
}

Arrays in_order(const NDArray& x, const SortOptions& options, bool gives_positions) {
  return first_in_order(x, sized::size(x, options.axis), options, gives_positions);
}

/// Which elements of a sorted vector differ from the one before.
NDArray starts_of_runs(const NDArray& sorted) {
  return concat({ones({std::min<int64_t>(sorted.size(), 1)}, DType::boolean),
                 slice(sorted, 0, 1, INT64_MAX) != slice(sorted, 0, 0, -1)});
}

}  // namespace

NDArray sort(const NDArray& x, const SortOptions& options) {
  return under_name("sort", [&] { return in_order(x, options, false)[0]; });
}

NDArray argsort(const NDArray& x, const SortOptions& options) {
  return under_name("argsort", [&] { return in_order(x.detach(), options, true)[1]; });
}

NDArray unique(const NDArray& x) {
  return under_name("unique", [&] {
    const NDArray sorted = sort(as_vector(x));
    return gather(sorted, as_vector(nonzero(starts_of_runs(sorted))));
  });
}

UniqueResult unique_all(const NDArray& x) {
  return under_name("unique_all", [&] {
    const Arrays sorted = in_order(as_vector(x), {}, true);
    const NDArray is_start = starts_of_runs(sorted[0]);
    const NDArray starts = as_vector(nonzero(is_start));
    const NDArray ends = slice(concat({starts, full({1}, x.size(), DType::i64)}), 0, 1, INT64_MAX);
    const NDArray runs = cumsum(is_start.astype(DType::i64), 0) - 1;
    return UniqueResult{gather(sorted[0], starts), gather(sorted[1], starts),
                        reshape(scatter_elements(runs, sorted[1], runs), x.shape()), ends - starts};
  });
}

NDArray bincount(const NDArray& x, const BincountOptions& options) {
  return under_name("bincount", [&] {
    require(x.rank() == 1, "x must be a vector, but is ", x.shape());
    require(options.minlength >= 0, "minlength must be 0 or more, but is ", options.minlength);
    const NDArray bins = as_indices(x, "x");
    const auto lowest = min(x.dtype() == DType::u64 ? bins : x).item<int64_t>();
    require(lowest >= 0, "x must not be negative, but holds ", lowest);
    const int64_t length =
        std::max(x.size() == 0 ? 0 : checked_add(max(bins).item<int64_t>(), 1), options.minlength);
    NDArray weights =
        options.weights.defined() ? options.weights : broadcast_to(ones({}, DType::i64), x.shape());
    require(weights.shape() == x.shape(), "weights ", weights.shape(), " must have the shape of x ",
            x.shape());
    const DType dtype = is_floating(weights.dtype()) ? weights.dtype() : DType::i64;
    weights = is_floating(dtype) ? at_least_f32(weights) : weights.astype(dtype);
    return scatter_elements(zeros({length}, weights.dtype()), bins, weights,
                            {.reduction = ScatterReduction::add}, Request::in_place)
        .astype(dtype);
  });
}

NDArray median(const NDArray& x, const ReduceOptions& options) {
  return under_name("median", [&] {
    const Dims axes = reduced_axes(x, options.axes);
    const Dims others = other_axes(x, axes);
    const sized::Size count = sized::product(sizes_along(x, axes));
    if (count == 0) {
      require(is_floating(x.dtype()), "x ", x.shape(), " has no elements to choose from, and ",
              x.dtype(), " has no NaN");
      return mean(x, options);
    }
    const NDArray rows = sized::reshape(transpose(x, others.joined(axes)),
                                        sized::joined(sizes_along(x, others), {count}));
    NDArray middle = select(first_in_order(rows, (count + 1) / 2, {}, false)[0], -1, -1);
    if (is_floating(x.dtype()))
      middle = where(is_nan(max(rows.detach(), -1)), NAN, middle);
    else
      middle = middle.copy();
    return options.keep_dims ? unsqueeze(middle, axes) : middle;
  });
}

}  // namespace tenon
