#pragma once

#include <array>
#include <limits>

#include "runtime/operator/op.hpp"
#include "tenon/ops/attention.hpp"

namespace tenon {

/// The checked sizes and settings of an attention call.
struct AttentionGeometry {
  /// Throws unless query, key and value fit each other and the options.
  AttentionGeometry(const Shape& query, const Shape& key, const Shape& value,
                    const AttentionOptions& options, double probability = 0);

  Shape output_shape() const { return {batch, heads, queries, value_size}; }
  Shape score_shape() const { return {batch, heads, queries, keys}; }
  /// The query heads that share one head of key and value.
  int64_t group() const { return heads / key_heads; }
  /// How many of the first keys the causal rule lets `query` see.
  int64_t visible_keys(int64_t query) const {
    const int64_t count = query + last_offset + 1;
    return count < 0 ? 0 : (count < keys ? count : keys);
  }
  /// The row-major position of a query's first score, which decides what dropout keeps.
  int64_t first_score(int64_t item, int64_t head, int64_t query) const {
    return ((item * heads + head) * queries + query) * keys;
  }

  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  /// From a query to the last key that it sees; `keys` if attention is not causal.
  int64_t last_offset;
  double scale;
  double soft_cap;
  /// The probability that a weight is dropped. If it is not 0, the call's last input is the draw.
  double dropout;
  /// What a bool mask makes of the scores that it hides.
  double hidden_score = -std::numeric_limits<double>::infinity();
};

/// Where the elements of a [batch, heads, length, size] array lie.
struct HeadStrides {
  HeadStrides() = default;
  /// Those with which `desc` reads as an array of `shape`.
  HeadStrides(const Desc& desc, const Shape& shape);

  int64_t offset(int64_t batch_index, int64_t head_index, int64_t row_index = 0) const {
    return batch_index * batch + head_index * head + row_index * row;
  }

  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 0;
};

/// All that turns the dot products of a query into its weights.
struct ScoreRule {
  struct Mask {
    HeadStrides strides;  ///< As broadcast to the scores.
    bool is_bool = false;
  };

  /// The masks apply in their order. An absent one ends the list.
  ScoreRule(const AttentionGeometry& geometry, DescSpan given);

  AttentionGeometry sizes;
  std::array<Mask, 2> masks;
  size_t mask_count = 0;
};

/// Scaled dot-product attention. Kernels prefer to write y in [batch, length, heads, size] order.
/// `draw` is one i64, as in Dropout.
struct Attention {
  static constexpr OpNames names{.op = "attention",
                                 .inputs = "query key value mask? draw?",
                                 .outputs = "y",
                                 .attributes = "causal scale soft_cap causal_offset dropout",
                                 .saved = "query key value mask draw"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::product,
                                   .layouts = OpTraits::Layouts::its_own,
                                   .parameters = "mask"};
  AttentionOptions options;
  double dropout = 0;

  /// From the Descs or Values that start with the query.
  AttentionGeometry geometry(const auto& in) const {
    return {in[0].shape, in[1].shape, in[2].shape, options, dropout};
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// Attention as models spell it where one mask cannot say the same in linear memory: with two
/// masks, or with a finite number in place of the scores that a bool mask hides.
struct MaskedAttention {
  static constexpr OpNames names{"masked_attention", "query key value mask second_mask? draw?", "y",
                                 "scale hidden_score dropout",
                                 "query key value mask second_mask draw"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::product,
                                   .layouts = OpTraits::Layouts::its_own,
                                   .parameters = "mask second_mask",
                                   .is_internal = true};
  static constexpr size_t most_masks = 2;
  double scale = 1;
  double hidden_score = 0;
  double dropout = 0;

  AttentionGeometry geometry(const auto& in) const {
    AttentionGeometry sizes(in[0].shape, in[1].shape, in[2].shape, {.scale = scale}, dropout);
    sizes.hidden_score = hidden_score;
    return sizes;
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const { return Attention{}.flops(in, out); }
};

/// The gradients of attention. With an additive mask there is a fourth: that of the masked scores
/// [B, H, L, S], whose sums are the mask's. Skipping it keeps memory linear in the lengths.
struct AttentionBackward {
  static constexpr OpNames names{.op = "attention_backward",
                                 .inputs = "dy query key value mask? draw?",
                                 .outputs = "dquery dkey dvalue dscores",
                                 .attributes = "causal scale soft_cap causal_offset dropout"};
  Attention forward;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// The same for MaskedAttention, where the fourth is taken just after the last additive mask.
struct MaskedAttentionBackward {
  static constexpr OpNames names{"masked_attention_backward",
                                 "dy query key value mask second_mask? draw?",
                                 "dquery dkey dvalue dscores", "scale hidden_score dropout"};
  static constexpr OpTraits traits{.is_internal = true};
  MaskedAttention forward;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const { return AttentionBackward{}.flops(in, out); }
};

/// The masks among the inputs of either kind of attention, which lie between value and draw.
template <class T>
std::span<T> masks_among(std::span<T> in) {
  return in.subspan(3, in.size() - 4);
}

}  // namespace tenon
