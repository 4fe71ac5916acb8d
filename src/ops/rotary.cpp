#include "ops/rotary.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

Descs RotaryEmbedding::infer(DescSpan in) const {
  const Desc& x = in[0];
  require_floating(x, "x");
  require_rank(x, "x", 1, max_rank);
  require_rank(in[1], "cos", 1, x.rank());
  require_same_dtype(in[1], "cos", x, "x");
  require_same_dtype(in[2], "sin", x, "x");
  require_shape(in[2], "sin", in[1].shape);
  Shape pairs = x.shape;
  pairs.back() = in[1].shape.back();
  require(pairs.back() <= x.shape.back() / 2, "cos ", in[1].shape, " has more angles than x ",
          x.shape, " has pairs");
  require(broadcasts_to(in[1].shape, pairs), "cos ", in[1].shape, " does not broadcast to ", pairs);
  return {Desc(x.shape, x.dtype)};
}

void RotaryEmbedding::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  std::copy_n(x.as<double>(), x.size, out[0].as<double>());
  Shape pairs = x.shape;
  pairs.back() = in[1].shape.back();
  const Dims angle_strides = broadcast_strides(in[1].shape, row_major_strides(in[1].shape), pairs);
  const Dims strides = row_major_strides(x.shape);
  for_each_index(pairs, [&](const Dims& index, int64_t /*position*/) {
    const int64_t angle = offset_of(index, angle_strides);
    const int64_t a = offset_of(index, strides) + (options.interleaved ? index.back() : 0);
    const int64_t b = a + (options.interleaved ? 1 : pairs.back());
    out[0][a] = x[a] * in[1][angle] - x[b] * in[2][angle];
    out[0][b] = x[b] * in[1][angle] + x[a] * in[2][angle];
  });
}

Arrays RotaryEmbedding::gradient(const GradientArgs& args) const {
  const NDArray& dy = args.output_gradients[0];
  Arrays gradients(3);
  if (args.wanted[0]) gradients[0] = apply(*this, {dy, args.inputs[1], negative(args.inputs[2])});
  const Shape& angles = args.input_descs[1].shape;
  const auto side = [&](const NDArray& of, int64_t which) {
    const int64_t count = angles.back();
    return options.interleaved ? slice(of, -1, which, 2 * count, 2)
                               : slice(of, -1, which * count, (which + 1) * count);
  };
  const NDArray& x = args.inputs[0];
  if (args.wanted[1])
    gradients[1] = sum_to(side(dy, 0) * side(x, 0) + side(dy, 1) * side(x, 1), angles);
  if (args.wanted[2])
    gradients[2] = sum_to(side(dy, 1) * side(x, 0) - side(dy, 0) * side(x, 1), angles);
  return gradients;
}

Rounding RotaryEmbedding::rounding(Inputs in) const {
  const double factor = std::max(largest_magnitude(in[1]), largest_magnitude(in[2]));
  return {.magnitude = largest_magnitude(in[0]) * factor};
}

NDArray rotary_embedding(const NDArray& x, const NDArray& cos, const NDArray& sin,
                         const RotaryOptions& options, const Output& out) {
  return apply(RotaryEmbedding{options}, {x, cos, sin}, out);
}

}  // namespace tenon
