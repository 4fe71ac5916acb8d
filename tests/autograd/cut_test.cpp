// No gradient is lost in silence, and none is refused without need.

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray leaf() { return from_vector<float>({1, 2}).set_requires_grad(); }

Verdict is_cut(const NDArray& output, const NDArray& input) {
  return throws([&] { grad(output, {input}); }, "input 0", "through a compiled function");
}

const Compiled& twice() {
  static const Compiled function =
      compile([](const Arrays& in) { return in[0] * 2; }, {.pass_gradients = false});
  return function;
}

TEST(Cut, ThroughACompiledFunctionIsNamed) {
  const NDArray w = leaf();
  EXPECT_TRUE(is_cut(sum(twice()({w})[0]) + sum(w), w));
  EXPECT_TRUE(is_cut(sum(twice()({w})[0]), w));
  EXPECT_TRUE(is_cut(sum(twice()({reshape(exp(twice()({w * 3})[0]), {2})})[0] * w), w));

  NDArray given = zeros({2});
  twice().run({w}, {given});
  EXPECT_TRUE(is_cut(sum(given * w), w));
  given.fill(1);
  EXPECT_TRUE(holds(grad(sum(given * w), {w})[0], {1, 1}));
}

TEST(Cut, FromACapturedArrayIsNamedWheneverItBeganToRequireGradients) {
  NDArray w = from_vector<float>({1, 2});
  const Compiled function =
      compile([&](const Arrays& in) { return in[0] * exp(w); }, {.pass_gradients = false});
  const NDArray x = ones({2});
  function({x});
  w.set_requires_grad();
  {
    const NoGrad no_grad;
    function({x});
  }
  EXPECT_TRUE(is_cut(sum(function({x})[0] + w), w));
}

TEST(Cut, FollowsAWriteThroughAnyView) {
  const NDArray w = leaf();
  const NDArray batch = zeros({2, 2});
  const NDArray flat = reshape(batch, {4});
  select(batch, 0, 0).copy_from(twice()({w})[0]);
  EXPECT_TRUE(is_cut(sum(flat) + sum(w), w));
  const NDArray detached = select(batch.detach(), 0, 0);
  EXPECT_TRUE(holds(grad(sum(detached * w), {w})[0], {2, 4}));
  twice().run({w}, {select(batch, 0, 1)});
  EXPECT_TRUE(is_cut(sum(batch) + sum(w), w));
  {
    const NoGrad no_grad;
    twice().run({ones({2, 2})}, {batch});
  }
  EXPECT_TRUE(holds(grad(sum(batch * w), {w})[0], {4, 4}));
}

TEST(Cut, SparesAParameterThatACompiledStepUpdates) {
  const Compiled step = compile([](const Arrays& in) { return in[0] - in[1] * 0.25; });
  const NDArray w = leaf();
  for (int i = 0; i < 2; ++i) step.run({w, grad(sum(w * w), {w})[0]}, {w});
  EXPECT_TRUE(holds(w, {0.25, 0.5}));
}

TEST(Cut, AnotherLeafOnACapturedArrayCausesNoTrace) {
  const NDArray w = ones({2});
  int traces = 0;
  const Compiled function =
      compile([&](const Arrays& in) { return in[0] * w + ++traces; }, {.pass_gradients = false});
  for (int i = 0; i < 3; ++i) function({w.detach().set_requires_grad()});
  EXPECT_EQ(traces, 1);
}

TEST(Cut, OffThePathIsNoError) {
  const NDArray w = leaf();
  const NDArray head = leaf();
  NDArray features = twice()({w})[0];
  EXPECT_FALSE(features.requires_grad());
  EXPECT_TRUE(holds(grad(sum(features * head), {head})[0], {2, 4}));
  EXPECT_TRUE(holds(grad(sum(features.detach() * w), {w})[0], {2, 4}));
  features.set_requires_grad();
  EXPECT_TRUE(holds(grad(sum(features * head), {features})[0], {1, 2}));

  NDArray constant;
  {
    const NoGrad no_grad;
    constant = twice()({w})[0];
  }
  EXPECT_TRUE(holds(grad(sum(constant * w), {w})[0], {2, 4}));
}

TEST(Cut, FollowsWhatAnEagerCallWouldRecord) {
  const Compiled function = compile(
      [](const Arrays& in) {
        return Arrays{in[0].detach() * 2, greater(in[0], 1).astype(DType::f32), in[1] * 2,
                      in[0] * 2};
      },
      {.pass_gradients = false});
  const NDArray w = leaf();
  const Arrays y = function({w, ones({2})});
  EXPECT_TRUE(holds(grad(sum((y[0] + y[1] + y[2]) * w), {w})[0], {4, 7}));
  EXPECT_TRUE(is_cut(sum(y[3] * w), w));
}

TEST(Lending, APointerThatIsNotWrittenKeepsTheGradient) {
  const NDArray w = leaf();
  NDArray factor = from_vector<float>({3, 4});
  const NDArray loss = sum(w * factor);
  factor.mutable_data<float>();
  factor.mutable_data<float>();
  const NDArray later = sum(w * factor);
  factor.mutable_data<float>();
  loss.detach().mutable_data<float>();
  EXPECT_TRUE(holds(grad(loss + later, {w})[0], {6, 8}));
}

TEST(Lending, AWriteThroughItIsStillSeen) {
  const NDArray w = leaf();
  NDArray factor = from_vector<float>({3, 4});
  const NDArray loss = sum(w * factor);
  factor.mutable_data<float>()[1] = 5;
  factor.freeze();
  const NDArray later = sum(w * factor);
  factor.mutable_data<float>();
  EXPECT_TRUE(throws([&] { grad(loss, {w}); }, "overwritten"));
  EXPECT_TRUE(holds(grad(later, {w})[0], {3, 5}));
}

}  // namespace
}  // namespace tenon::testing
