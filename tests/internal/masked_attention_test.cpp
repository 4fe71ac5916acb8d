#include <gtest/gtest.h>

#include "ops/attention.hpp"
#include "runtime/dispatch/apply.hpp"
#include "support/arrays.hpp"
#include "support/backends.hpp"
#include "support/compare.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Holds the result and all gradients to those of the calls that the compiler would have fused.
void expect_as_spelled(const Arrays& masks, const MaskedAttention& op) {
  Arrays inputs = {seeded({2, 2, 50, 8}, 1), seeded({2, 2, 19, 8}, 2), seeded({2, 2, 19, 5}, 3)};
  for (const NDArray& mask : masks) inputs.push_back(mask.copy());
  Arrays trained;
  for (NDArray& input : inputs) {
    if (input.dtype() == DType::boolean) continue;
    input.set_requires_grad(true);
    trained.push_back(input);
  }
  const NDArray draw = full({}, 77, DType::i64);
  const NDArray dy = seeded({2, 2, 50, 5}, 4);

  NDArray scores = matmul(inputs[0], swap_axes(inputs[1], 2, 3)) * op.scale;
  for (size_t i = 3; i < inputs.size(); ++i) {
    const NDArray& mask = inputs[i];
    scores = mask.dtype() == DType::boolean ? where(mask, scores, op.hidden_score) : scores + mask;
  }
  const NDArray weights =
      call("dropout", {softmax(scores), draw}, {{"probability", op.dropout}})[0];
  const NDArray spelled = matmul(weights, inputs[2]);
  const Arrays expected = grad(spelled, trained, {.output_gradient = dy});

  inputs.resize(5);
  inputs.push_back(draw);
  for (const Backend backend : {Backend::native, Backend::reference}) {
    const Scope scope({.backend = backend, .strict = backend == Backend::native});
    const NDArray y = apply(op, inputs);
    EXPECT_TRUE(near(y, spelled));
    const Arrays found = grad(y, trained, {.output_gradient = dy});
    for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(near(found[i], expected[i])) << i;
  }
}

TEST(MaskedAttention, HasTheGradientsOfWhatItFuses) {
  const NDArray shown = tril(ones({50, 19}, DType::boolean), -2);
  const NDArray unpadded = seeded({2, 1, 1, 19}, 5) > -1;
  const NDArray offsets = seeded({2, 1, 19}, 6);
  const std::vector<Arrays> all = {{shown},
                                   {shown, unpadded},
                                   {shown, offsets},
                                   {offsets, shown},
                                   {offsets, seeded({50, 19}, 7)}};
  for (size_t i = 0; i < all.size(); ++i) {
    SCOPED_TRACE(i);
    expect_as_spelled(all[i], {.scale = 0.3, .hidden_score = -1});
    expect_as_spelled(all[i], {.scale = 0.3, .hidden_score = -1, .dropout = 0.25});
  }
}

}  // namespace
}  // namespace tenon::testing
