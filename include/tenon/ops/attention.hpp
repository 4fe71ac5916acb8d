#pragma once

#include <optional>

#include "tenon/random.hpp"

namespace tenon {

struct AttentionOptions {
  /// Query i sees only the keys up to i + `causal_offset`.
  bool causal = false;
  /// Multiplies the scores; 1 / sqrt(D) by default.
  std::optional<double> scale = {};
  /// If positive, a scaled score s becomes soft_cap * tanh(s / soft_cap) before it is masked.
  double soft_cap = 0;
  /// The keys that precede the first query, such as those of a cache.
  int64_t causal_offset = 0;
};

/// Scaled dot-product attention of query [B, H, L, D] over key [B, G, S, D] and value [B, G, S, E],
/// which gives [B, H, L, E]. Each H / G consecutive query heads share one head of key and value.
///
/// The mask, which may be `{}`, broadcasts to [B, H, L, S]. A bool mask is true where a query sees
/// a key; any other is added to the scores. A query that sees no key gives zeros.
TENON_API NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                            const NDArray& mask = {}, const AttentionOptions& options = {},
                            const Output& out = {});

/// With a generator it takes one draw, and the weights [B, H, L, S] that multiply the values are
/// those that `dropout` would leave with that draw and the probability `dropout`.
TENON_API NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                            const NDArray& mask, const AttentionOptions& options, double dropout,
                            Generator& generator, const Output& out = {});

/// The gradients of attention's inputs. A skipped one is returned as it was given.
struct AttentionGradients {
  NDArray query;
  NDArray key;
  NDArray value;
};

/// Where each of them goes.
struct AttentionGradientOutputs {
  Output query = {};
  Output key = {};
  Output value = {};
};

/// The gradients of `attention`'s query, key and value, from dy, that of its result [B, H, L, E].
TENON_API AttentionGradients attention_backward(const NDArray& dy, const NDArray& query,
                                                const NDArray& key, const NDArray& value,
                                                const NDArray& mask,
                                                const AttentionOptions& options = {},
                                                const AttentionGradientOutputs& out = {});

/// After attention with `dropout`, it needs the generator as it was before that call.
TENON_API AttentionGradients attention_backward(const NDArray& dy, const NDArray& query,
                                                const NDArray& key, const NDArray& value,
                                                const NDArray& mask,
                                                const AttentionOptions& options, double dropout,
                                                Generator generator,
                                                const AttentionGradientOutputs& out = {});

}  // namespace tenon
