// The architecture, over public operators.

#include "decoder/transformer.hpp"

#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/norm.hpp"
#include "tenon/ops/rotary.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/settings.hpp"
#include "tenon/sized.hpp"

namespace tenon::decoder {

NDArray Transformer::logits(const NDArray& tokens) {
  NDArray x = block_gather(tokens, weights_.embedding.held());
  for (size_t number = 0; number < weights_.layers.size(); ++number) {
    const LayerWeights& layer = weights_.layers[number];
    const Scope named = Scope::named("layer " + std::to_string(number));
    NDArray attended = self_attention(normalize(x, layer.attention_norm), number);
    if (number + 1 == weights_.layers.size()) {
      // No later step looks at other rows.
      attended = wanted_rows(attended);
      x = wanted_rows(x);
    }
    x = project_one(attended, layer.output) + x;
    const Arrays wide = project(normalize(x, layer.feed_forward_norm), layer.gate_and_up);
    x = project_one(silu(wide[0]) * wide[1], layer.down) + x;
  }
  const Scope named = Scope::named("head");
  return project_one(normalize(x, weights_.final_norm), weights_.head);
}

NDArray Transformer::project_one(const NDArray& x, const Projection& projection) {
  return project(x, {&projection, 1})[0];
}

NDArray Transformer::normalize(const NDArray& x, const NDArray& scale) const {
  return scale.defined() ? rms_norm(x, scale, {.epsilon = weights_.epsilon}) : x;
}

NDArray Transformer::rotate(const NDArray& x) const {
  return rotary_embedding(x, select(angles_, 0, 0), select(angles_, 0, 1),
                          {.interleaved = weights_.rotation.interleaved});
}

NDArray Transformer::self_attention(const NDArray& x, size_t number) {
  const LayerWeights& layer = weights_.layers[number];
  const sized::Sizes rows = sized::part_of(sized::shape(x), 0, x.rank() - 1);
  Arrays heads = project(x, layer.query_key_value);
  for (NDArray& each : heads)
    each = sized::reshape(each, sized::joined(rows, {-1, weights_.info.head_size}));
  const NDArray query = rotate(normalize(heads[0], layer.query_norm));
  const NDArray key = rotate(normalize(heads[1], layer.key_norm));
  return sized::reshape(attend(query, key, heads[2], number), sized::joined(rows, {-1}));
}

}  // namespace tenon::decoder
