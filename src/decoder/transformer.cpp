// The architecture, over public operators.

#include "decoder/transformer.hpp"

#include <algorithm>

#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/cached_attention.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/norm.hpp"
#include "tenon/ops/rotary.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/settings.hpp"
#include "tenon/sized.hpp"

namespace tenon::decoder {
namespace {

NDArray project(const NDArray& x, const Projection& projection) {
  return block_linear(x, projection.held(), projection.bias);
}

/// Neighbours in one format become one product, which rounds x once and wakes the threads once.
Arrays project_all(const NDArray& x, const std::vector<Projection>& projections) {
  Arrays results;
  for (auto first = projections.begin(); first != projections.end();) {
    const BlockFormat format = first->format;
    const auto end = std::find_if(first, projections.end(), [&](const Projection& other) {
      return other.format != format || other.bias.defined() != first->bias.defined() ||
             other.stored.data.dtype() != first->stored.data.dtype();
    });
    Arrays rows;
    Arrays biases;
    std::vector<int64_t> sizes;
    for (; first != end; ++first) {
      rows.push_back(first->held().data);
      if (first->bias.defined()) biases.push_back(first->bias);
      sizes.push_back(first->features);
    }
    const NDArray joined =
        block_linear(x, {concat(rows), format}, biases.empty() ? NDArray() : concat(biases));
    for (const NDArray& part : split(joined, sizes, -1)) results.push_back(part);
  }
  return results;
}

class Step {
 public:
  Step(const Weights& weights, const Arrays& inputs) : weights_(weights), inputs_(inputs) {}

  Arrays run() {
    NDArray x = block_gather(inputs_[step_input::tokens], weights_.embedding.held());
    for (size_t number = 0; number < weights_.layers.size(); ++number) {
      const LayerWeights& layer = weights_.layers[number];
      const Scope named = Scope::named("layer " + std::to_string(number));
      NDArray attended = attend(normalize(x, layer.attention_norm), layer, number);
      if (number + 1 == weights_.layers.size()) {
        // No later step looks at other rows.
        attended = gather(attended, inputs_[step_input::wanted], 0);
        x = gather(x, inputs_[step_input::wanted], 0);
      }
      x = project(attended, layer.output) + x;
      const Arrays wide = project_all(normalize(x, layer.feed_forward_norm), layer.gate_and_up);
      x = project(silu(wide[0]) * wide[1], layer.down) + x;
    }
    const Scope named = Scope::named("head");
    results_.push_back(project(normalize(x, weights_.final_norm), weights_.head));
    return results_;
  }

 private:
  NDArray normalize(const NDArray& x, const NDArray& scale) const {
    return scale.defined() ? rms_norm(x, scale, {.epsilon = weights_.epsilon}) : x;
  }

  NDArray rotate(const NDArray& x) const {
    const NDArray& angles = inputs_[step_input::angles];
    return rotary_embedding(x, select(angles, 0, 0), select(angles, 0, 1),
                            {.interleaved = weights_.rotation.interleaved});
  }

  NDArray attend(const NDArray& x, const LayerWeights& layer, size_t number) {
    const sized::Size rows = sized::size(x, 0);
    Arrays heads = project_all(x, layer.query_key_value);
    for (NDArray& each : heads) each = sized::reshape(each, {rows, -1, weights_.info.head_size});
    const NDArray query = rotate(normalize(heads[0], layer.query_norm));
    const NDArray key = rotate(normalize(heads[1], layer.key_norm));
    results_.insert(results_.end(), {key, heads[2]});

    const NDArray& spans = inputs_[step_input::spans];
    const auto first = inputs_.begin() + step_input::caches + number * spans.size(0);
    const NDArray attended = cached_attention(
        query, key, heads[2], spans, {first, first + spans.size(0)}, {.window = layer.window});
    return sized::reshape(attended, {rows, -1});
  }

  const Weights& weights_;
  const Arrays& inputs_;
  Arrays results_;
};

}  // namespace

Arrays run_transformer(const Weights& weights, const Arrays& inputs) {
  return Step(weights, inputs).run();
}

}  // namespace tenon::decoder
