#include "ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/draws.hpp"
#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "ops/dropout.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

double dot(const double* a, const double* b, int64_t size) {
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

void add_scaled(double factor, const double* from, int64_t size, double* to) {
  for (int64_t i = 0; i < size; ++i) to[i] += factor * from[i];
}

/// What one query makes of its keys.
struct QueryWeights {
  int64_t query;                ///< Its row among all queries.
  int64_t first_key;            ///< The row of its first key among all keys.
  std::vector<double> weights;  ///< The softmax of its scores.
  std::vector<double> slopes;   ///< Each score's derivative by the dot product.
  std::vector<double> factors;  ///< What dropout multiplies each weight by.
  /// Whether a bool mask has put a finite number in place of the dot product, and of the additive
  /// masks too.
  std::vector<bool> lacks_product;
  std::vector<bool> lacks_masks;
};

void softmax_or_zeros(std::vector<double>& scores) {
  double largest = hidden_score;
  for (const double score : scores) largest = std::max(largest, score);
  double total = 0;
  for (double& score : scores) {
    score = std::exp(score - (largest == hidden_score ? 0 : largest));
    total += score;
  }
  for (double& score : scores) score = total == 0 ? 0 : score / total;
}

/// `in` are the inputs of the forward call.
void for_each_query(const AttentionGeometry& sizes, Inputs in,
                    FunctionRef<void(const QueryWeights&)> visit) {
  const Values& query = in[0];
  const Values& key = in[1];
  const Inputs masks = masks_among(in);
  const DropoutMask kept(sizes.dropout, in.back() ? in.back().integer(0) : 0);
  std::vector<Dims> mask_strides;
  for (const Values& mask : masks) {
    mask_strides.push_back(
        broadcast_strides(mask.shape, row_major_strides(mask.shape), sizes.score_shape()));
  }
  const std::vector<double> numbers(sizes.keys);
  const std::vector<bool> flags(sizes.keys);
  QueryWeights row{0, 0, numbers, numbers, numbers, flags, flags};
  for_each_index(query.shape.slice(0, 3), [&](const Dims& index, int64_t position) {
    row.query = position;
    row.first_key = (index[0] * sizes.key_heads + index[1] / sizes.group()) * sizes.keys;
    row.lacks_product = row.lacks_masks = flags;
    const int64_t size = sizes.key_size;
    for (int64_t j = 0; j < sizes.keys; ++j) {
      double score = sizes.scale * dot(query.as<double>() + position * size,
                                       key.as<double>() + (row.first_key + j) * size, size);
      row.slopes[j] = sizes.scale;
      if (sizes.soft_cap > 0) {
        const double squashed = std::tanh(score / sizes.soft_cap);
        score = sizes.soft_cap * squashed;
        row.slopes[j] *= 1 - squashed * squashed;
      }
      for (size_t i = 0; i < masks.size() && masks[i]; ++i) {
        const int64_t at = offset_of(index, mask_strides[i]) + j * mask_strides[i][3];
        if (masks[i].is_real()) {
          score += masks[i][at];
          row.lacks_masks[j] = false;
        } else if (masks[i].integer(at) == 0) {
          score = sizes.hidden_score;
          row.lacks_product[j] = row.lacks_masks[j] = std::isfinite(score);
        }
      }
      row.weights[j] = j < sizes.visible_keys(index[2]) ? score : hidden_score;
      row.factors[j] = kept.keeps(position * sizes.keys + j) ? kept.gain : 0;
    }
    softmax_or_zeros(row.weights);
    visit(row);
  });
}

/// An error in a score is a relative error in its weight.
double score_magnitude(const AttentionGeometry& sizes, Inputs in, const Values& mask) {
  const double products = std::abs(sizes.scale) * typical_magnitude(in[0]) *
                          typical_magnitude(in[1]) * std::sqrt(sizes.key_size);
  if (!mask || !mask.is_real()) return 1 + products;
  // Only the largest offsets in a row leave a weight, so those of padding do not count.
  double offset = 0;
  const int64_t length = mask.rank() == 0 ? 1 : mask.shape.back();
  for (int64_t first = 0; first < mask.size; first += length) {
    const double top = *std::max_element(&mask[first], &mask[first] + length);
    if (std::isfinite(top)) offset = std::max(offset, std::abs(top));
  }
  return 1 + products + offset;
}

/// What the errors of the weights are multiplied by, beside the values.
double weight_magnitude(const AttentionGeometry& sizes, Inputs in) {
  double sum = 0;
  for (const Values& mask : masks_among(in)) sum += score_magnitude(sizes, in, mask);
  return sum * std::max(1.0, DropoutMask(sizes.dropout, 0).gain);
}

Rounding forward_rounding(const AttentionGeometry& sizes, Inputs in) {
  return {.terms = static_cast<double>(sizes.keys + sizes.key_size),
          .magnitude = typical_magnitude(in[2]) * weight_magnitude(sizes, in)};
}

Rounding backward_rounding(const AttentionGeometry& sizes, Inputs in) {
  const double operands = std::max(typical_magnitude(in[1]), typical_magnitude(in[2]));
  const double through_scores = typical_magnitude(in[3]) * std::sqrt(sizes.value_size) *
                                std::max(1.0, std::abs(sizes.scale) * operands);
  return {.terms = static_cast<double>(sizes.keys + sizes.queries + sizes.key_size),
          .magnitude = typical_magnitude(in[0]) * std::max(1.0, through_scores) *
                       weight_magnitude(sizes, in.subspan(1))};
}

void attend_plainly(const AttentionGeometry& sizes, Inputs in, const Values& y) {
  const int64_t size = sizes.value_size;
  for_each_query(sizes, in, [&](const QueryWeights& row) {
    for (int64_t j = 0; j < sizes.keys; ++j) {
      add_scaled(row.weights[j] * row.factors[j], in[2].as<double>() + (row.first_key + j) * size,
                 size, y.as<double>() + row.query * size);
    }
  });
}

void differentiate_plainly(const AttentionGeometry& sizes, Inputs in, Outputs out) {
  const auto row_of = [](const Values& values, int64_t row) {
    return values.as<double>() + row * values.shape.back();
  };
  std::vector<double> weight_gradients(sizes.keys);
  for_each_query(sizes, in.subspan(1), [&](const QueryWeights& row) {
    const double* dy = row_of(in[0], row.query);
    for (int64_t j = 0; j < sizes.keys; ++j) {
      weight_gradients[j] =
          dot(dy, row_of(in[3], row.first_key + j), sizes.value_size) * row.factors[j];
    }
    const double mean = dot(row.weights.data(), weight_gradients.data(), sizes.keys);
    for (int64_t j = 0; j < sizes.keys; ++j) {
      const int64_t key = row.first_key + j;
      const double score_gradient = row.weights[j] * (weight_gradients[j] - mean);
      const double factor = row.lacks_product[j] ? 0 : score_gradient * row.slopes[j];
      add_scaled(factor, row_of(in[2], key), sizes.key_size, row_of(out[0], row.query));
      add_scaled(factor, row_of(in[1], row.query), sizes.key_size, row_of(out[1], key));
      add_scaled(row.weights[j] * row.factors[j], dy, sizes.value_size, row_of(out[2], key));
      if (out.size() > 3) row_of(out[3], row.query)[j] = row.lacks_masks[j] ? 0 : score_gradient;
    }
  });
}

bool is_additive(const Desc& mask) { return mask && is_floating(mask.dtype); }

/// `y` is the forward call's result.
Descs infer_gradients(const Desc& y, DescSpan in) {
  require_shape(in[0], "dy", y.shape);
  require_same_dtype(in[0], "dy", in[1], "query");
  Descs out;
  for (const Desc& input : in.subspan(1, 3)) out.emplace_back(input.shape, y.dtype);
  const DescSpan masks = masks_among(in.subspan(1));
  const auto additive = std::ranges::find_if(masks, is_additive);
  if (additive != masks.end())
    out.emplace_back(y.shape.slice(0, 3).joined({in[2].shape[2]}), additive->dtype);
  return out;
}

Arrays gradients_by(const Op& backward, const GradientArgs& args) {
  const auto request = [](bool wanted) { return wanted ? Request::write : Request::skip; };
  std::vector<Output> outputs{request(args.wanted[0]), request(args.wanted[1]),
                              request(args.wanted[2])};
  const DescSpan masks = masks_among(DescSpan(args.input_descs));
  const auto is_wanted = [&](size_t mask) {
    return is_additive(masks[mask]) && args.wanted[3 + mask];
  };
  if (std::ranges::any_of(masks, is_additive))
    outputs.emplace_back(request(is_wanted(0) || is_wanted(masks.size() - 1)));
  Arrays inputs = args.inputs;
  inputs.insert(inputs.begin(), args.output_gradients[0]);
  Arrays gradients = dispatch(backward, inputs, outputs);
  const NDArray of_scores = gradients.back();
  gradients.resize(3);
  for (size_t i = 0; i < masks.size(); ++i) {
    NDArray& gradient = gradients.emplace_back();
    if (is_wanted(i)) gradient = sum_to(of_scores, masks[i].shape);
    if (is_wanted(i) && gradient.dtype() != masks[i].dtype)
      gradient = gradient.astype(masks[i].dtype);
  }
  return gradients;
}

AttentionGradients public_gradients(const Attention& forward, const Arrays& inputs,
                                    const AttentionGradientOutputs& out) {
  std::vector<Output> outputs{out.query, out.key, out.value};
  if (inputs[4].defined() && is_floating(inputs[4].dtype())) outputs.emplace_back(Request::skip);
  const Arrays gradients = apply_all(AttentionBackward{forward}, inputs, outputs);
  return {gradients[0], gradients[1], gradients[2]};
}

}  // namespace

AttentionGeometry::AttentionGeometry(const Shape& query, const Shape& key, const Shape& value,
                                     const AttentionOptions& options, double probability)
    : dropout(probability) {
  require(dropout >= 0 && dropout <= 1, "dropout must be in [0, 1], but is ", dropout);
  require(query.size() == 4 && key.size() == 4 && value.size() == 4, "query ", query, ", key ", key,
          " and value ", value, " must each have 4 axes: batch, heads, length and size");
  require(key[0] == query[0] && key[3] == query[3], "key ", key,
          " must have the batch and head size of query ", query);
  require(value.slice(0, 3) == key.slice(0, 3), "value ", value,
          " must have the batch, heads and length of key ", key);
  require(key[1] > 0 ? query[1] % key[1] == 0 : query[1] == 0, "the ", key[1],
          " heads of key do not divide the ", query[1], " heads of query");
  require(options.soft_cap >= 0 && std::isfinite(options.soft_cap),
          "soft_cap must be finite and not negative, but it is ", options.soft_cap);
  batch = query[0];
  heads = query[1];
  key_heads = key[1];
  queries = query[2];
  keys = key[2];
  key_size = key[3];
  value_size = value[3];
  last_offset = options.causal ? std::clamp(options.causal_offset, -queries, keys) : keys;
  scale = options.scale.value_or(1 / std::sqrt(std::max<double>(key_size, 1)));
  require(std::isfinite(scale), "scale must be finite, but it is ", scale);
  soft_cap = options.soft_cap;
}

HeadStrides::HeadStrides(const Desc& desc, const Shape& shape) {
  const Dims strides = broadcast_strides(desc.shape, desc.layout.strides, shape);
  batch = strides[0];
  head = strides[1];
  row = strides[2];
  column = shape[3] == 1 ? 1 : strides[3];
}

ScoreRule::ScoreRule(const AttentionGeometry& geometry, DescSpan given) : sizes(geometry) {
  for (; mask_count < given.size() && given[mask_count]; ++mask_count) {
    const Desc& mask = given[mask_count];
    masks.at(mask_count) = {{mask, sizes.score_shape()}, mask.dtype == DType::boolean};
  }
}

Descs Attention::infer(DescSpan in) const {
  require_floating(in[0], "query");
  require_same_dtype(in[1], "key", in[0], "query");
  require_same_dtype(in[2], "value", in[0], "query");
  const AttentionGeometry sizes = geometry(in);
  for (const Desc& mask : masks_among(in)) {
    if (!mask) continue;
    const bool is_wider = is_half(in[0].dtype) && mask.dtype == DType::f32;
    require(mask.dtype == DType::boolean || mask.dtype == in[0].dtype || is_wider,
            "mask must be bool or ", in[0].dtype, " like query, but it is ", mask.dtype);
    require(broadcasts_to(mask.shape, sizes.score_shape()), "mask ", mask.shape,
            " does not broadcast to the scores ", sizes.score_shape());
  }
  const Desc& draw = in.back();
  require(draw || dropout == 0, "dropout ", dropout, " needs the input 'draw'");
  if (draw) require_dtype(draw, "draw", DType::i64);
  require_shape(draw, "draw", {});
  return {Desc(sizes.output_shape(), in[0].dtype)};
}

void Attention::reference(Inputs in, Outputs out) const {
  attend_plainly(geometry(in), in, out[0]);
}

Arrays Attention::gradient(const GradientArgs& args) const {
  return gradients_by(OpOf(AttentionBackward{*this}), args);
}

Rounding Attention::rounding(Inputs in) const { return forward_rounding(geometry(in), in); }

double Attention::flops(DescSpan in, DescSpan /*out*/) const {
  const AttentionGeometry sizes = geometry(in);
  return 2.0 * sizes.batch * sizes.heads * sizes.queries * sizes.keys *
         (sizes.key_size + sizes.value_size);
}

Descs MaskedAttention::infer(DescSpan in) const {
  return Attention{{.scale = scale}, dropout}.infer(in);
}

void MaskedAttention::reference(Inputs in, Outputs out) const {
  attend_plainly(geometry(in), in, out[0]);
}

Arrays MaskedAttention::gradient(const GradientArgs& args) const {
  return gradients_by(OpOf(MaskedAttentionBackward{*this}), args);
}

Rounding MaskedAttention::rounding(Inputs in) const { return forward_rounding(geometry(in), in); }

Descs AttentionBackward::infer(DescSpan in) const {
  return infer_gradients(forward.infer(in.subspan(1))[0], in);
}

void AttentionBackward::reference(Inputs in, Outputs out) const {
  differentiate_plainly(forward.geometry(in.subspan(1)), in, out);
}

Rounding AttentionBackward::rounding(Inputs in) const {
  return backward_rounding(forward.geometry(in.subspan(1)), in);
}

double AttentionBackward::flops(DescSpan in, DescSpan out) const {
  return 2 * forward.flops(in.subspan(1), out);
}

Descs MaskedAttentionBackward::infer(DescSpan in) const {
  return infer_gradients(forward.infer(in.subspan(1))[0], in);
}

void MaskedAttentionBackward::reference(Inputs in, Outputs out) const {
  differentiate_plainly(forward.geometry(in.subspan(1)), in, out);
}

Rounding MaskedAttentionBackward::rounding(Inputs in) const {
  return backward_rounding(forward.geometry(in.subspan(1)), in);
}

NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                  const NDArray& mask, const AttentionOptions& options, const Output& out) {
  return apply(Attention{options}, {query, key, value, mask}, out);
}

NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                  const NDArray& mask, const AttentionOptions& options, double dropout,
                  Generator& generator, const Output& out) {
  return with_draw(generator, [&](const NDArray& draw) {
    return apply(Attention{options, dropout}, {query, key, value, mask, draw}, out);
  });
}

AttentionGradients attention_backward(const NDArray& dy, const NDArray& query, const NDArray& key,
                                      const NDArray& value, const NDArray& mask,
                                      const AttentionOptions& options,
                                      const AttentionGradientOutputs& out) {
  return public_gradients({options}, {dy, query, key, value, mask}, out);
}

AttentionGradients attention_backward(const NDArray& dy, const NDArray& query, const NDArray& key,
                                      const NDArray& value, const NDArray& mask,
                                      const AttentionOptions& options, double dropout,
                                      Generator generator, const AttentionGradientOutputs& out) {
  return public_gradients({options, dropout}, {dy, query, key, value, mask, draw_key(generator)},
                          out);
}

}  // namespace tenon
