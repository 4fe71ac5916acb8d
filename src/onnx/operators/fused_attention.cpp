// ONNX Runtime's operators for attention. B counts items, L queries, P past keys, S all keys, H
// heads and D their size.

#include <algorithm>
#include <cmath>

#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/norm.hpp"
#include "tenon/ops/rotary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

/// The operands of an attention, each [B, H, L or S, D].
struct Heads {
  /// The result as [B, L, H * D]. If it is causal, this many keys precede the first query.
  NDArray attend(const NodeAttributes& node, const NDArray& mask,
                 const std::optional<Size>& causal_offset) const {
    Attributes attributes = {{"causal", causal_offset.has_value()},
                             {"soft_cap", std::max(node.real("softcap", 0), 0.0)}};
    if (const double scale = node.real("scale", 0); scale != 0)
      attributes.emplace_back("scale", scale);
    const NDArray y = sized::call("attention", {query, key, value, mask}, attributes,
                                  {{"causal_offset", {causal_offset.value_or(0)}}})[0];
    return flatten(swap_axes(y, 1, 2), 2);
  }

  Size queries() const { return sized::size(query, 2); }
  Size keys() const { return sized::size(key, 2); }

  NDArray query;
  NDArray key;
  NDArray value;
};

NDArray heads_first(const NDArray& x, int64_t heads) {
  check_rank(x, "each of the query, the key and the value", 3, 3);
  return swap_axes(split_heads(x, heads), 1, 2);
}

// One value for each item, as [B, 1, 1, 1].
NDArray per_item(const NDArray& values) { return unsqueeze(values.astype(DType::i64), {1, 2, 3}); }

// Which keys a mask of ONNX Runtime's shows. Its rank and its size tell its kind.
NDArray shown_by(const NDArray& mask, const Heads& heads) {
  const Size items = sized::size(heads.query, 0);
  check_rank(mask, "the mask", 1, 4);
  if (mask.rank() == 2) return unsqueeze(greater(mask, 0), {1, 2});
  if (mask.rank() == 3) return unsqueeze(greater(mask, 0), {1});
  if (mask.rank() == 4)
    return greater(sized::slice(sized::slice(mask, 3, 0, heads.keys()), 2,
                                heads.keys() - heads.queries(), heads.keys()),
                   0);
  // The end of each item's keys, perhaps followed by their starts.
  const NDArray positions = sized::arange(heads.keys());
  NDArray is_before_end = less(positions, per_item(sized::slice(mask, 0, 0, items)));
  if (sized::size(mask) != items * 2) return is_before_end;
  return logical_and(is_before_end,
                     greater_equal(positions, per_item(sized::slice(mask, 0, items, items * 2))));
}

// What Attention, QAttention and MultiHeadAttention have in common.
NDArray attend_with_masks(const NodeAttributes& node, const Heads& heads, const NDArray& padding,
                          NDArray bias) {
  // A mask of one column hides nothing.
  if (padding.defined() && (padding.rank() != 2 || sized::size(padding, 1) != 1)) {
    const NDArray penalty = where(shown_by(padding, heads), zeros({}, heads.query.dtype()),
                                  node.real("mask_filter_value", -10000));
    bias = bias.defined() ? bias + penalty : penalty;
  }
  const Size past = heads.keys() - heads.queries();
  return heads.attend(node, bias, node.flag("unidirectional") ? std::optional(past) : std::nullopt);
}

// From the projections [B, L, those of query, key and value], and a past [2, B, H, P, D].
Arrays attend_to_projections(const Call& call, const NDArray& projections, const NDArray& padding,
                             const NDArray& past, const NDArray& bias) {
  const std::vector<int64_t> widths = call.node.integers("qkv_hidden_sizes");
  if (!widths.empty() && widths.size() != 3) fail({"qkv_hidden_sizes must have 3 values"});
  const Arrays parts =
      widths.empty() ? split_evenly(projections, 3, -1) : split(projections, widths, -1);
  const int64_t count = call.node.integer("num_heads");
  Heads heads{heads_first(parts[0], count), heads_first(parts[1], count),
              heads_first(parts[2], count)};
  NDArray present;
  if (past.defined() || call.wants(1)) present = stack({heads.key, heads.value});
  if (past.defined()) {
    present = concat({past, present}, 3);
    heads.key = select(present, 0, 0);
    heads.value = select(present, 0, 1);
  }
  return {attend_with_masks(call.node, heads, padding, bias), present};
}

Arrays import_packed_attention(const Call& call) {
  const NDArray products = matmul(call[0], call[1]);
  return attend_to_projections(call, call.has(2) ? products + call[2] : products, call.optional(3),
                               call.optional(4), call.optional(5));
}

Arrays import_quantized_attention(const Call& call) {
  const NDArray sums = integer_product(call[0], call[1], call.optional(6), call.optional(7));
  return attend_to_projections(call, sums.astype(DType::f32) * (call[3] * call[4]) + call[2],
                               call.optional(5), call.optional(8), {});
}

std::string refuse_packed_attention(const NodeAttributes& node) {
  if (node.flag("do_rotary")) return "with do_rotary";
  return node.flag("past_present_share_buffer") ? "with past_present_share_buffer" : "";
}

// Its query may hold the keys and values too, or its key the values, as [B, L, H, 3 or 2, D]. Keys
// and values of four axes have been projected before, and get no bias.
Arrays import_multi_head_attention(const Call& call) {
  const int64_t count = call.node.integer("num_heads");
  Arrays parts;
  for (size_t input = 0; input < 3 && call.has(input); ++input) {
    const NDArray& x = call[input];
    for (int64_t part = 0; x.rank() == 5 && part < x.size(3); ++part)
      parts.push_back(flatten(select(x, 3, part), 2));
    if (x.rank() != 5) parts.push_back(x);
  }
  if (parts.size() != 3) fail({"its inputs must hold a query, a key and a value"});
  for (int64_t first = 0; NDArray& part : parts) {
    if (part.rank() == 4) continue;
    check_rank(part, "each of the query, the key and the value", 3, 3);
    const int64_t last = first + part.size(2);
    part = heads_first(call.has(3) ? part + slice(call[3], 0, first, last) : part, count);
    first = last;
  }
  Heads heads{parts[0], parts[1], parts[2]};
  if (call.node.flag("unidirectional") && heads.queries() != 1 && heads.queries() != heads.keys())
    fail({"unidirectional needs a new key for each query, but there are ", heads.keys(), " for ",
          heads.queries()});
  if (call.has(6)) {
    heads.key = concat({call[6], heads.key}, 2);
    heads.value = concat({call[7], heads.value}, 2);
  }
  return {attend_with_masks(call.node, heads, call.optional(4), call.optional(5)), heads.key,
          heads.value};
}

std::string refuse_multi_head_attention(const NodeAttributes& node) {
  if (node.named_inputs.has_any_from(8)) return "with a shared buffer";
  return node.named_outputs.has_any_from(3) ? "with the output qk" : "";
}

// With one position, those of the sequence follow it.
NDArray import_rotary_at_positions(const Call& call) {
  const NDArray& x = call[0];
  check_rank(x, "the input", 3, 4);
  check_rank(call[2], "the cache", 2, 2);
  const NDArray positions =
      call[1].rank() == 2 ? call[1] : unsqueeze(positions_of(x, -2) + reshape(call[1], {}), {0});
  const int64_t width = call.node.integer("rotary_embedding_dim", 0);
  if (width > 0 && call[2].size(1) != width / 2)
    fail({"the cache has ", call[2].size(1), " angles for ", width / 2, " pairs"});
  const int64_t heads = call.node.integer("num_heads", 0);
  return rotated(call, gather(call[2], positions), gather(call[3], positions),
                 heads > 0 ? heads : x.size(-1) / std::max<int64_t>(2 * call[2].size(1), 1), width);
}

/// GroupQueryAttention, whose items may each have their own number of past keys.
class GroupQuery {
 public:
  explicit GroupQuery(const Call& call) : call_(call), node_(call.node) {
    check_rank(call[0], "the query", 3, 3);
    const Size queries = sized::size(call[0], 1);
    const Size total = call.size(6);
    stored_ = call.has(3) ? sized::size(call[3], 2) : 0;
    room_ = std::max(total, stored_);
    // A layer that shares another's cache brings no keys of its own.
    const Size added = call.has(1) ? sized::size(call[1], 1) : queries;
    only_reads_ = added != queries;
    if (only_reads_ && (added != 0 || total > stored_))
      fail({"it has ", added, " new keys and ", stored_, " past ones for ", queries, " queries"});
    // A first call has no past keys, and its items may end early. In later ones all queries count.
    Sizes ends;
    for (const Size& last : call.sizes(5)) {
      if (last < 0 || last >= room_ || (total != queries && last + 1 < queries) ||
          last + 1 > stored_ + added)
        fail({"seqlens_k is ", last, ", with ", stored_, " past keys and ", added, " new ones"});
      ends.push_back(last + 1);
    }
    if (sized::size(call[0], 0) != std::ssize(ends))
      fail({"seqlens_k needs a value for each item of the query ", call[0].shape()});
    only_appends_ =
        total == stored_ + queries && std::ranges::count(ends, total) == std::ssize(ends);
    ends_ = sized::to_array(ends);
    starts_ = only_appends_      ? sized::to_array({stored_})
              : total == queries ? zeros({1}, DType::i64)
                                 : ends_ - scalar_of(queries);
    positions_ = unsqueeze(starts_, {1}) + sized::arange(queries);
    // A first call takes only the first of the positions that it is given, and counts on.
    rotations_ = !call.has(9)       ? positions_
                 : total == queries ? positions_ + select(flatten(call[9], 0), 0, 0)
                                    : call[9];
  }

  Arrays results() const {
    const int64_t count = node_.integer("num_heads");
    const int64_t key_count = node_.integer("kv_num_heads");
    if (count < 1 || key_count < 1 || key_count > count || count > call_[0].size(2))
      fail({"the query ", call_[0].shape(), " cannot have ", count, " and ", key_count, " heads"});
    const int64_t size = call_[0].size(2) / (count + 2 * key_count);
    const Arrays parts =
        call_.has(1) ? Arrays{call_[0], call_[1], call_[2]}
                     : split(call_[0], {count * size, key_count * size, key_count * size}, 2);
    Heads heads{
        prepared(parts[0], count, 14, "q_norm_epsilon"),
        only_reads_ ? call_[3] : cached(3, prepared(parts[1], key_count, 15, "k_norm_epsilon")),
        only_reads_ ? call_[4] : cached(4, heads_first(parts[2], key_count))};
    Arrays outputs{{}, heads.key, heads.value};
    const bool has_sink = call_.has(11) || node_.integer("smooth_softmax", 0) == 1;
    const bool is_plain = only_appends_ && !has_sink && node_.flag("causal", true);
    NDArray mask = mask_for(heads, is_plain);
    if (has_sink) mask = with_sink(heads, mask);
    outputs[0] = heads.attend(node_, mask, is_plain ? std::optional(stored_) : std::nullopt);
    return outputs;
  }

 private:
  // A query or a key, normalised and rotated.
  NDArray prepared(const NDArray& projection, int64_t count, size_t norm,
                   std::string_view epsilon) const {
    check_rank(projection, "each of the query and the key", 3, 3);
    NDArray x = split_heads(projection, count);
    if (call_.has(norm))
      x = rms_norm(x, call_[norm], {-1, node_.real(epsilon, node_.real("qk_norm_epsilon", 1e-6F))});
    if (!node_.flag("do_rotary")) return swap_axes(x, 1, 2);
    const auto factors = [&](size_t cache) {
      return unsqueeze(gather(call_[cache], rotations_), {2});
    };
    return swap_axes(
        rotary_embedding(x, factors(7), factors(8), {node_.flag("rotary_interleaved")}), 1, 2);
  }

  // The past rows of each item, then its new ones, then zeros.
  NDArray cached(size_t past, const NDArray& rows) const {
    if (only_appends_) return call_.has(past) ? concat({call_[past], rows}, 2) : rows;
    Sizes shape = sized::shape(rows);
    shape[2] = room_;
    NDArray cache = sized::broadcast_to(zeros({}, rows.dtype()), shape);
    if (call_.has(past)) {
      const NDArray padded =
          sized::call("pad", {call_[past]}, {},
                      {{"padding", {0, 0}}, {"padding_end", {room_ - stored_, 0}}})[0];
      cache = where(less(unsqueeze(sized::arange(room_), {1}), per_item(starts_)), padded, cache);
    }
    return scatter_elements(
        cache, sized::broadcast_to(unsqueeze(positions_, {1, 3}), sized::shape(rows)), rows, {2});
  }

  NDArray mask_for(const Heads& heads, bool is_plain) const {
    const NDArray keys = sized::arange(heads.keys());
    const NDArray own = unsqueeze(positions_, {1, 3});
    NDArray mask = call_.optional(10);
    if (mask.defined())
      mask = sized::call(
          "pad", {mask}, {},
          {{"padding", {0}}, {"padding_end", {heads.keys() - sized::size(mask, -1)}}})[0];
    if (!is_plain) mask = narrowed(mask, less(keys, per_item(ends_)));
    if (!is_plain && node_.flag("causal", true)) mask = narrowed(mask, less_equal(keys, own));
    const int64_t window = node_.integer("local_window_size", -1);
    return window >= 0 && heads.keys() > window ? narrowed(mask, greater(keys, own - window))
                                                : mask;
  }

  // A sink is one more key, whose score is given and whose value is 0.
  NDArray with_sink(Heads& heads, const NDArray& mask) const {
    const DType dtype = heads.query.dtype();
    const Sizes rows = part_of(sized::shape(heads.query), 0, 3);
    const NDArray sums =
        mask.dtype() == DType::boolean ? where(mask, zeros({}, dtype), -HUGE_VAL) : mask;
    const NDArray scores = call_.has(11) ? reshape(call_[11], {-1, 1, 1}) : zeros({}, dtype);
    const NDArray both = concat({sized::broadcast_to(sums, joined(rows, {heads.keys()})),
                                 sized::broadcast_to(scores, joined(rows, {1}))},
                                3);
    for (NDArray* each : {&heads.key, &heads.value})
      *each = sized::call("pad", {*each}, {}, {{"padding", {0, 0}}, {"padding_end", {1, 0}}})[0];
    return both;
  }

  const Call& call_;
  const NodeAttributes& node_;
  Size stored_;  ///< The rows of the past, of which some may be spare.
  Size room_;    ///< Those of the present.
  /// Whether every item has all the past rows and all the new ones, as is usual.
  bool only_appends_ = false;
  bool only_reads_ = false;
  NDArray starts_;     ///< [B or 1], where each item's new rows go.
  NDArray ends_;       ///< [B], how many keys each then has.
  NDArray positions_;  ///< [B or 1, L], of the queries.
  NDArray rotations_;  ///< Likewise, the rows of the rotary caches.
};

Arrays import_group_query_attention(const Call& call) { return GroupQuery(call).results(); }

std::string refuse_group_query_attention(const NodeAttributes& node) {
  if (node.text("k_quant_type", "NONE") != "NONE" || node.text("v_quant_type", "NONE") != "NONE")
    return "with a quantised cache";
  if (node.flag("sliding_window_cache")) return "with sliding_window_cache";
  if (node.named_inputs.has_any_from(16)) return "with query_seqlens";
  return node.named_outputs.has_any_from(3) ? "with the output qk" : "";
}

std::string refuse_packed_batching(const NodeAttributes& node) {
  return node.flag("is_packed_batching") ? "with is_packed_batching" : "";
}

constexpr Operator fused_attention_table[] = {
    {"com.microsoft.Attention",
     each_rounded_once<import_packed_attention>,
     {.refusal = refuse_packed_attention}},
    {"com.microsoft.GroupQueryAttention",
     import_group_query_attention,
     {.reads = {5, 6}, .reads_as_sizes = {5, 6}, .refusal = refuse_group_query_attention}},
    {"com.microsoft.MultiHeadAttention",
     import_multi_head_attention,
     {.refusal = refuse_multi_head_attention}},
    {"com.microsoft.QAttention",
     each_rounded_once<import_quantized_attention, 2>,
     {.refusal = refuse_packed_attention}},
    {"com.microsoft.RotaryEmbedding",
     rounded_once<import_rotary_at_positions>,
     {.refusal = refuse_packed_batching}},
};

}  // namespace

std::span<const Operator> fused_attention_operators() { return fused_attention_table; }

}  // namespace tenon::onnx
