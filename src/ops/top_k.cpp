#include "ops/top_k.hpp"

#include <algorithm>
#include <numeric>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/indexing.hpp"

namespace tenon {

Descs TopK::infer(DescSpan in) const {
  Shape shape = in[0].shape;
  const size_t axis = normalize_axis(options.axis, shape.size());
  require(k >= 0 && k <= shape[axis], "k is ", k, ", but x ", shape, " has ", shape[axis],
          " elements along axis ", axis);
  shape[axis] = k;
  return {Desc(shape, in[0].dtype), Desc(shape, DType::i64)};
}

void TopK::reference(Inputs in, Outputs out) const {
  const AxisSplit x = split_at(in[0].shape, normalize_axis(options.axis, in[0].rank()));
  std::vector<int64_t> order(x.size);
  for (int64_t line = 0; line < x.outer * x.inner; ++line) {
    const auto position = [&](int64_t at, int64_t size) {
      return (line / x.inner * size + at) * x.inner + line % x.inner;
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      if (options.largest) std::swap(a, b);
      return sorts_before(in[0], position(a, x.size), in[0], position(b, x.size));
    });
    for (int64_t rank = 0; rank < k; ++rank) {
      out[0].copy(position(rank, k), in[0], position(order[rank], x.size));
      out[1].integer(position(rank, k)) = order[rank];
    }
  }
}

Arrays TopK::gradient(const GradientArgs& args) const {
  const Desc& x = args.input_descs[0];
  return {scatter_elements(zeros(x.shape, x.dtype), args.outputs[1], args.output_gradients[0],
                           {.axis = options.axis}, Request::in_place)};
}

TopKResult top_k(const NDArray& x, int64_t k, const TopKOptions& options, const Output& values,
                 const Output& indices) {
  const Arrays results = apply_all(TopK{k, options}, {x}, {values, indices});
  return {results[0], results[1]};
}

}  // namespace tenon
