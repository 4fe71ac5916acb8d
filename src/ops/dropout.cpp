#include "ops/dropout.hpp"

#include <cmath>

#include "core/draws.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/dropout.hpp"

namespace tenon {

DropoutMask::DropoutMask(double probability, int64_t draw)
    : key(static_cast<uint64_t>(draw)),
      threshold(static_cast<uint64_t>(std::ceil(probability * 0x1p53))),
      gain(probability < 1 ? 1 / (1 - probability) : 0) {}

Descs Dropout::infer(DescSpan in) const {
  require_floating(in[0], "x");
  require_dtype(in[1], "draw", DType::i64);
  require_shape(in[1], "draw", {});
  require(probability >= 0 && probability <= 1, "probability must be in [0, 1], but is ",
          probability);
  return {Desc(in[0].shape, in[0].dtype)};
}

void Dropout::reference(Inputs in, Outputs out) const {
  const DropoutMask mask(probability, in[1].integer(0));
  // A product, so that a dropped NaN still shows, as in PyTorch.
  for (int64_t i = 0; i < in[0].size; ++i) out[0][i] = in[0][i] * (mask.keeps(i) ? mask.gain : 0);
}

Arrays Dropout::gradient(const GradientArgs& args) const {
  return {apply(*this, {args.output_gradients[0], args.inputs[1]})};
}

NDArray dropout(const NDArray& x, double probability, Generator& generator, const Output& out) {
  return with_draw(generator,
                   [&](const NDArray& key) { return apply(Dropout{probability}, {x, key}, out); });
}

NDArray dropout_backward(const NDArray& dy, double probability, Generator generator,
                         const Output& out) {
  return dropout(dy, probability, generator, out);
}

}  // namespace tenon
