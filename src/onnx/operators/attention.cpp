#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/attention.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/rotary.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

constexpr NumberChoice score_stage{"qk_matmul_output_mode", 0, 3};
constexpr TypeChoice softmax_precision{"softmax_precision", is_floating};

// An input of three or four axes as [B, H, L, D].
NDArray by_heads(const Call& call, size_t input, std::string_view heads) {
  const NDArray& x = call[input];
  check_rank(x, "each of Q, K and V", 3, 4);
  return x.rank() == 4 ? x : swap_axes(split_heads(x, call.node.integer(heads)), 1, 2);
}

// The node's mask, windows and lengths as one mask; also its causality, if `with_causal`.
NDArray mask_of(const Call& call, const NDArray& query, const Size& keys, bool with_causal) {
  NDArray mask = call.optional(3);
  if (mask.defined() && mask.dtype() != DType::boolean) mask = mask.astype(query.dtype());
  // Before opset 24 a mask is broadcast over the keys, and never padded.
  if (call.node.opset >= 24 && mask.defined() && mask.rank() > 0 && sized::size(mask, -1) < keys) {
    const double fill = mask.dtype() == DType::boolean ? 0 : hidden;
    mask = sized::call("pad", {mask}, {{"value", fill}},
                       {{"padding_end", {keys - sized::size(mask, -1)}}})[0];
  }
  const int64_t left = call.node.integer("left_window_size", -1);
  const int64_t right = with_causal ? 0 : call.node.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !call.has(6)) return mask;

  const Size queries = sized::size(query, 2);
  NDArray own = unsqueeze(sized::arange(queries), {1});
  if (call.has(6)) {
    const NDArray lengths = reshape(call[6], {-1, 1, 1, 1});
    mask = narrowed(mask, less(sized::arange(keys), lengths));
    own = own + lengths - scalar_of(queries);
  } else if (call.has(4)) {
    own = own + scalar_of(sized::size(call[4], 2));
  }
  const NDArray ahead = sized::arange(keys) - own;
  if (left >= 0) mask = narrowed(mask, greater_equal(ahead, scalar_of(-left)));
  return right >= 0 ? narrowed(mask, less_equal(ahead, scalar_of(right))) : mask;
}

// The scores at the stage that the node's fourth output asks for.
NDArray scores_of(const Call& call, const NDArray& query, const NDArray& key,
                  const AttentionOptions& options) {
  const int64_t stage = score_stage.of(call.node);
  const DType wide = query.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Sizes shape = joined(part_of(sized::shape(query), 0, 3), {sized::size(key, 2)});
  const Size rows = query.size(1) / std::max<int64_t>(key.size(1), 1) * shape[2];
  const NDArray grouped = sized::reshape(query, {shape[0], key.size(1), rows, query.size(3)});
  NDArray scores =
      sized::reshape(matmul(grouped.astype(wide), swap_axes(key, 2, 3).astype(wide)), shape);
  scores = scores * options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
  if (stage >= 1 && options.soft_cap > 0) {
    scores = tanh(scores / options.soft_cap) * options.soft_cap;
  }
  const NDArray mask = mask_of(call, query, sized::size(key, 2), call.node.flag("is_causal"));
  if (stage >= 2 && mask.defined()) {
    scores =
        mask.dtype() == DType::boolean ? where(mask, scores, hidden) : scores + mask.astype(wide);
  }
  if (stage >= 3) scores = where(equal(max(scores, {{-1}, true}), hidden), 0, softmax(scores));
  return scores.astype(call[0].dtype());
}

// The values, the mask and the softmax may each have a dtype that the queries' does not hold.
DType working_dtype(const Call& call) {
  const DType own = call[0].dtype();
  const bool has_sums = call.has(3) && call[3].dtype() != DType::boolean;
  const std::initializer_list<DType> dtypes{own, call[2].dtype(), has_sums ? call[3].dtype() : own};
  if (softmax_precision.of(call.node) == DType::f64) return DType::f64;
  if (std::ranges::count(dtypes, DType::f64) > 0) return DType::f64;
  return std::ranges::count(dtypes, own) == std::ssize(dtypes) ? own : DType::f32;
}

Arrays import_attention(const Call& call) {
  const NodeAttributes& node = call.node;
  const DType dtype = working_dtype(call);
  const NDArray query = by_heads(call, 0, "q_num_heads").astype(dtype);
  NDArray key = by_heads(call, 1, "kv_num_heads");
  NDArray value = by_heads(call, 2, "kv_num_heads");
  AttentionOptions options{.soft_cap = std::max(node.real("softcap", 0), 0.0)};
  if (node.has_attribute("scale")) options.scale = node.real("scale");
  if (call.has(4) || call.has(5)) {
    if (call.has(6)) fail({"nonpad_kv_seqlen cannot go with a past key and value"});
    key = concat({call[4], key}, 2);
    value = concat({call[5], value}, 2);
  }
  // With lengths, each item of the batch has an offset of its own, which only a mask can express.
  const bool is_causal = node.flag("is_causal");
  options.causal = is_causal && !call.has(6);
  const Size offset = options.causal && call.has(4) ? sized::size(call[4], 2) : 0;
  const NDArray mask = mask_of(call, query, sized::size(key, 2), is_causal && call.has(6));
  Attributes attributes = {{"causal", options.causal}, {"soft_cap", options.soft_cap}};
  if (options.scale) attributes.emplace_back("scale", *options.scale);
  NDArray y = sized::call("attention", {query, key.astype(dtype), value.astype(dtype), mask},
                          attributes, {{"causal_offset", {offset}}})[0]
                  .astype(call[0].dtype());
  if (call[0].rank() == 3) y = flatten(swap_axes(y, 1, 2), 2);
  return {y, key, value, call.wants(3) ? scores_of(call, query, key, options) : NDArray()};
}

NDArray import_rotary_embedding(const Call& call) {
  const auto factors = [&](size_t cache) {
    return call.has(3) ? gather(call[cache], call[3]) : call[cache];
  };
  return rotated(call, factors(1), factors(2), call.node.integer("num_heads", 0),
                 call.node.integer("rotary_embedding_dim", 0));
}

constexpr Operator attention_table[] = {
    {"Attention", import_attention, {.refusal = refuse_others<score_stage, softmax_precision>}},
    {"RotaryEmbedding", rounded_once<import_rotary_embedding>},
};

}  // namespace

NDArray split_heads(const NDArray& x, int64_t heads) {
  if (heads < 1 || x.size(2) % heads != 0)
    fail({"cannot split ", x.shape(), " into ", heads, " heads"});
  return sized::reshape(x, joined(part_of(sized::shape(x), 0, 2), {heads, x.size(2) / heads}));
}

NDArray narrowed(const NDArray& mask, const NDArray& visible) {
  if (!mask.defined()) return visible;
  return mask.dtype() == DType::boolean ? logical_and(mask, visible) : where(visible, mask, hidden);
}

NDArray rotated(const Call& call, const NDArray& cosines, const NDArray& sines, int64_t heads,
                int64_t width) {
  const NDArray& input = call[0];
  check_rank(input, "the input", 3, 4);
  const bool has_heads = input.rank() == 4;
  const NDArray x = has_heads ? input : split_heads(input, heads);
  if (width == 0) width = x.size(3);
  if (width < 0 || width > x.size(3) || width % 2 != 0) {
    fail({"cannot rotate ", width, " of the ", x.size(3), " elements of a head"});
  }
  const auto for_heads = [&](const NDArray& rows) {
    check_rank(rows, "the cache, at the positions,", 3, 3);
    if (rows.size(2) < width / 2)
      fail({"the cache has ", rows.size(2), " angles for ", width / 2, " pairs"});
    return unsqueeze(slice(rows, 2, 0, width / 2), {has_heads ? 1 : 2});
  };
  return sized::reshape(
      rotary_embedding(x, for_heads(cosines), for_heads(sines), {call.node.flag("interleaved")}),
      sized::shape(input));
}

std::span<const Operator> attention_operators() { return attention_table; }

}  // namespace tenon::onnx
