#pragma once

#include <span>

#include "decoder/weights.hpp"

namespace tenon::decoder {

/// One pass of tokens through the model. Generating and training differ in how they multiply and
/// attend.
class Transformer {
 public:
  /// `angles` are as `angles_at` gives them, for the positions along the tokens' last axis.
  Transformer(const Weights& weights, NDArray angles)
      : weights_(weights), angles_(std::move(angles)) {}
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;
  virtual ~Transformer() = default;

  /// The logits [..., vocabulary] after tokens [...].
  NDArray logits(const NDArray& tokens);

 protected:
  const Weights& weights() const { return weights_; }

 private:
  /// One result for each of the projections.
  virtual Arrays project(const NDArray& x, std::span<const Projection> projections) = 0;
  /// The arrays and the result are [..., heads, head size].
  virtual NDArray attend(const NDArray& query, const NDArray& key, const NDArray& value,
                         size_t layer) = 0;
  /// Those of x that need logits.
  virtual NDArray wanted_rows(const NDArray& x) { return x; }

  NDArray project_one(const NDArray& x, const Projection& projection);
  NDArray normalize(const NDArray& x, const NDArray& scale) const;
  NDArray rotate(const NDArray& x) const;
  NDArray self_attention(const NDArray& x, size_t number);

  const Weights& weights_;
  NDArray angles_;
};

}  // namespace tenon::decoder
