#include "ops/blocks.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/layer_gradients.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// Kernels sum codes and offsets apart, so their sums are as large as the weight's range.
double largest_weight(const WeightRows& weight) {
  double largest = 0;
  for (int64_t row = 0; row < weight.geometry().rows; ++row) {
    for (const float value : weight[row]) {
      if (std::isfinite(value)) largest = std::max<double>(largest, std::fabs(value));
    }
  }
  return largest;
}

}  // namespace

void round_in_units(std::span<double> row) {
  for (size_t first = 0; first < row.size(); first += unit_terms) {
    const std::span<double> unit =
        row.subspan(first, std::min<size_t>(unit_terms, row.size() - first));
    double largest = 0;
    for (const double value : unit)
      largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::fabs(value));
    const UnitRounding rounding(static_cast<float>(largest));
    for (double& value : unit)
      value = double{rounding.scale} * std::nearbyint(static_cast<float>(value) * rounding.inverse);
  }
}

Descs BlockLinear::infer(DescSpan in) const {
  require_narrow_float(in[x], "x");
  require_rank(in[x], "x", 1, max_rank);
  const BlockGeometry stored = geometry(in);
  const int64_t terms = in[x].shape.back();
  const int64_t step = stored.has_scales_apart() ? stored.block : 1;
  require(round_up(terms, step) == stored.terms, "the weight ", in[weight].shape, " in ",
          to_string(format), " needs ", stored.terms, " input features, but x ", in[x].shape,
          " has ", terms);
  Shape y = in[x].shape;
  y.back() = stored.rows;
  require_epilogue(in, y, stored.rows);
  return {Desc(y, in[x].dtype)};
}

void BlockLinear::reference(Inputs in, Outputs out) const {
  const WeightRows rows(format, in[weight], in[scales], in[zero_points]);
  const int64_t features = rows.geometry().rows;
  const int64_t terms = in[x].shape.back();
  std::vector<double> left(in[x].as<double>(), in[x].as<double>() + in[x].size);
  for (int64_t first = 0; rounds_x() && first < in[x].size; first += terms)
    round_in_units(std::span(left).subspan(first, terms));
  for (int64_t feature = 0; feature < features; ++feature) {
    const std::vector<float> right = rows[feature];
    for (int64_t row = 0; row < out[0].size / features; ++row) {
      double sum = in[bias] ? in[bias][feature] : 0;
      for (int64_t k = 0; k < terms; ++k) sum += left[row * terms + k] * right[k];
      out[0][row * features + feature] = sum;
    }
  }
  finish_output(out[0], in[residual], {});
}

Arrays BlockLinear::gradient(const GradientArgs& args) const {
  require<Unsupported>(!args.wanted[scales] && !args.wanted[zero_points],
                       "scales and zero_points have no gradient; detach them");
  const NDArray& dy = args.output_gradients[0];
  const auto as_matrix = [](const NDArray& array) { return flatten(unsqueeze(array, {0}), 0, -2); };
  const Arrays& in = args.inputs;
  Arrays gradients(residual + 1);
  if (args.wanted[x]) {
    gradients[x] = block_linear_backward(dy, {in[weight], format, in[scales], in[zero_points]},
                                         {args.input_descs[x].shape.back()});
  }
  if (args.wanted[weight]) {
    gradients[weight] =
        matmul(transpose(as_matrix(dy)).astype(DType::f32), as_matrix(in[x]).astype(DType::f32))
            .astype(args.input_descs[weight].dtype);
  }
  if (args.wanted[bias]) gradients[bias] = sum(as_matrix(dy), {.axes = {0}});
  if (args.wanted[residual]) gradients[residual] = dy;
  return gradients;
}

Rounding BlockLinear::rounding(Inputs in) const {
  Rounding allowed = Rounding::of_sum(static_cast<double>(in[x].shape.back() + 1), in[x]);
  allowed.magnitude *= largest_weight({format, in[weight], in[scales], in[zero_points]});
  allowed.magnitude += largest_magnitude(in[bias]) + largest_magnitude(in[residual]);
  return allowed;
}

double BlockLinear::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[x].shape.back();
}

Descs BlockLinearBackward::infer(DescSpan in) const {
  const Desc& dy = in[0];
  require_narrow_float(dy, "dy");
  require_rank(dy, "dy", 1, max_rank);
  const BlockGeometry stored = geometry(in);
  require(dy.shape.back() == stored.rows, "the weight has ", stored.rows, " rows, but dy ",
          dy.shape, " has ", dy.shape.back(), " features");
  const int64_t features = options.features == 0 ? stored.terms : options.features;
  require(features <= stored.terms &&
              features > stored.terms - (stored.has_scales_apart() ? stored.block : 1) &&
              features >= 0,
          "features is ", features, ", but a row of the weight has ", stored.terms);
  Shape dx = dy.shape;
  dx.back() = features;
  return {Desc(dx, dy.dtype)};
}

void BlockLinearBackward::reference(Inputs in, Outputs out) const {
  const WeightRows rows(format, in[1], in[2], in[3]);
  const int64_t terms = rows.geometry().rows;
  const int64_t features = out[0].shape.back();
  for (int64_t term = 0; term < terms; ++term) {
    const std::vector<float> right = rows[term];
    for (int64_t i = 0; i < out[0].size; ++i)
      out[0][i] += in[0][i / features * terms + term] * right[i % features];
  }
}

Rounding BlockLinearBackward::rounding(Inputs in) const {
  Rounding allowed = Rounding::of_sum(static_cast<double>(in[0].shape.back()), in[0]);
  allowed.magnitude *= largest_weight({format, in[1], in[2], in[3]});
  return allowed;
}

double BlockLinearBackward::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[0].shape.back();
}

int64_t BlockGather::row_at(int64_t index, int64_t rows) {
  require(index >= -rows && index < rows, "index ", index, " is out of range for a weight of ",
          rows, " rows");
  return index < 0 ? index + rows : index;
}

Descs BlockGather::infer(DescSpan in) const {
  require_index_dtype(in[0], "indices");
  require_rank(in[0], "indices", 0, max_rank - 1);
  return {Desc(in[0].shape.joined({geometry(in).terms}), DType::f32)};
}

void BlockGather::reference(Inputs in, Outputs out) const {
  const WeightRows rows(format, in[1], in[2], in[3]);
  for (int64_t i = 0; i < in[0].size; ++i) {
    std::ranges::copy(rows[row_at(in[0].integer(i), rows.geometry().rows)],
                      out[0].as<double>() + i * rows.geometry().terms);
  }
}

void QuantizeBlocks::require_in_range(double largest) const {
  require(largest <= traits_of(format).largest, "x has a value of magnitude ", largest, ", but ",
          to_string(format), " holds none above ", traits_of(format).largest);
}

Descs QuantizeBlocks::infer(DescSpan in) const {
  const BlockTraits& target = traits_of(format);
  require(target.write != nullptr, "the format must be q8_0, q6_k, q4_0 or q4_z, but is ",
          target.name);
  require_narrow_float(in[0], "x");
  require_rank(in[0], "x", 1, max_rank);
  Shape y = in[0].shape;
  require(y.back() % target.values == 0, "a block of ", target.name, " has ", target.values,
          " values, but a row of x ", y, " is no multiple of that");
  y.back() = y.back() / target.values * target.bytes;
  return {Desc(y, DType::u8)};
}

void QuantizeBlocks::reference(Inputs in, Outputs out) const {
  const BlockTraits& target = traits_of(format);
  for (int64_t i = 0; i < in[0].size; ++i) require_in_range(std::fabs(in[0][i]));
  std::vector<float> values(target.values);
  std::vector<uint8_t> bytes(target.bytes);
  for (int64_t block = 0; block < in[0].size / target.values; ++block) {
    std::copy_n(in[0].as<double>() + block * target.values, target.values, values.begin());
    target.write(values.data(), bytes.data());
    std::ranges::copy(bytes, out[0].as<int64_t>() + block * target.bytes);
  }
}

NDArray block_linear(const NDArray& x, const BlockWeight& weight, const NDArray& bias,
                     const BlockLinearOptions& options, const Output& out) {
  return apply(BlockLinear{weight.format, options},
               {x, weight.data, bias, {}, weight.scales, weight.zero_points}, out);
}

NDArray block_linear_backward(const NDArray& dy, const BlockWeight& weight,
                              const BlockLinearBackwardOptions& options, const Output& out) {
  return apply(BlockLinearBackward{weight.format, options},
               {dy, weight.data, weight.scales, weight.zero_points}, out);
}

NDArray block_gather(const NDArray& indices, const BlockWeight& weight, const Output& out) {
  return apply(BlockGather{weight.format},
               {indices, weight.data, weight.scales, weight.zero_points}, out);
}

NDArray quantize_blocks(const NDArray& x, BlockFormat format, const Output& out) {
  return apply(QuantizeBlocks{format}, {x}, out);
}

}  // namespace tenon
