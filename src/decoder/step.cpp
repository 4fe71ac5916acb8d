// The transformer as generating runs it: on caches, and with the same bits for a row in any call.

#include "decoder/step.hpp"

#include <algorithm>

#include "decoder/transformer.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/cached_attention.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::decoder {
namespace {

/// Neighbours in one format become one product, which rounds x once and wakes the threads once.
Arrays multiply_joined(const NDArray& x, std::span<const Projection> projections) {
  if (projections.size() == 1) return {block_linear(x, projections[0].held(), projections[0].bias)};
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

/// The first factors of all the projections are one product too.
void add_adapter_terms(const NDArray& x, std::span<const Projection> projections, Arrays& results) {
  Arrays narrowings;
  for (const Projection& projection : projections) {
    if (projection.narrowing.defined()) narrowings.push_back(projection.narrowing);
  }
  if (narrowings.empty()) return;
  const NDArray narrow = block_linear(x, {concat(narrowings)});
  int64_t first = 0;
  for (size_t i = 0; i < projections.size(); ++i) {
    const NDArray& widening = projections[i].widening;
    if (!widening.defined()) continue;
    const int64_t end = first + widening.size(1);
    results[i] = block_linear(slice(narrow, -1, first, end), {widening}) + results[i];
    first = end;
  }
}

class Step final : public Transformer {
 public:
  Step(const Weights& model, const Arrays& inputs)
      : Transformer(model, inputs[step_input::angles]), inputs_(inputs) {}

  Arrays run() {
    const NDArray last = logits(inputs_[step_input::tokens]);
    results_.push_back(last);
    return results_;
  }

 private:
  Arrays project(const NDArray& x, std::span<const Projection> projections) override {
    Arrays results = multiply_joined(x, projections);
    add_adapter_terms(x, projections, results);
    return results;
  }

  NDArray attend(const NDArray& query, const NDArray& key, const NDArray& value,
                 size_t layer) override {
    results_.insert(results_.end(), {key, value});
    const NDArray& spans = inputs_[step_input::spans];
    const auto first = inputs_.begin() + step_input::caches + layer * spans.size(0);
    return cached_attention(query, key, value, spans, {first, first + spans.size(0)},
                            {.window = weights().layers[layer].window});
  }

  NDArray wanted_rows(const NDArray& x) override {
    return gather(x, inputs_[step_input::wanted], 0);
  }

  const Arrays& inputs_;
  Arrays results_;
};

}  // namespace

Arrays run_step(const Weights& weights, const Arrays& inputs) {
  return Step(weights, inputs).run();
}

}  // namespace tenon::decoder
