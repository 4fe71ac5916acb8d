#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(Slices, OfManyStepsTouchTheWholeArrayOnlyOnce) {
  constexpr int64_t steps = 50;
  const NDArray x = seeded({steps, 3, 7}, 1).set_requires_grad();
  NDArray loss = zeros({});
  for (int64_t step = 0; step < steps; ++step) loss = loss + sum(select(x, 0, step) * step);
  const Profiler profiler;
  const NDArray gradient = grad(loss, {x})[0];
  for (const CallReport& call : profiler.calls()) EXPECT_LT(call.elements, x.size()) << call.op;
  EXPECT_TRUE(same(gradient, broadcast_to(reshape(arange(0, steps), {steps, 1, 1}), x.shape())));
}

TEST(Slices, ThatOverlapAddUpAndLeaveTheGivenGradientAlone) {
  const NDArray x = zeros({5}).set_requires_grad();
  const NDArray y = concat({slice(x, 0, 0, 5, 2), slice(x, 0, 1, 3), x});
  const NDArray given = arange(1, 11);
  EXPECT_TRUE(holds(grad(y, {x}, {.output_gradient = given})[0], {7, 11, 15, 9, 13}));
  EXPECT_TRUE(same(given, arange(1, 11)));
}

}  // namespace
}  // namespace tenon::testing
