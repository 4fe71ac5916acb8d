#include <cmath>
#include <thread>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray variable(const std::vector<double>& values) {
  return array_of(values).set_requires_grad(true);
}

TEST(Grad, AddsUpEveryPathToAnInput) {
  on_each_backend([] {
    const NDArray x = variable({1, 2, 3});
    const NDArray square = x * x;
    const NDArray unused = variable({5});
    const Arrays gradients = grad(sum(square * x + square + x), {x, square, unused, x});
    EXPECT_TRUE(holds(gradients[0], {6, 17, 34}));
    EXPECT_TRUE(holds(gradients[1], {2, 3, 4}));
    EXPECT_TRUE(holds(gradients[2], {0}));
    EXPECT_TRUE(holds(gradients[3], {6, 17, 34}));
    EXPECT_FALSE(gradients[0].requires_grad());
  });
}

TEST(Grad, GivesEachInputAWritableArrayOfItsOwn) {
  const NDArray a = variable({1, 2});
  const NDArray b = variable({3, 4});
  const NDArray arriving = array_of({5, 6});
  Arrays gradients = grad(a + b, {a, b}, {.output_gradient = arriving});
  gradients[0].fill(0);
  EXPECT_TRUE(holds(gradients[1], {5, 6}));
  EXPECT_TRUE(holds(arriving, {5, 6}));
  EXPECT_TRUE(holds(grad(a + b + a + a, {a}, {.output_gradient = arriving})[0], {15, 18}));
  EXPECT_TRUE(holds(arriving, {5, 6}));
  EXPECT_NO_THROW(grad(sum(a), {a})[0].fill(0));
}

TEST(Grad, FlowsThroughViewsAndCasts) {
  const NDArray x = variable({1, 2, 3, 4, 5, 6});
  const Arrays rows = split_evenly(transpose(reshape(x, {3, 2})), 2);
  const NDArray y = broadcast_to(rows[0], {2, 3}) * rows[1];
  EXPECT_TRUE(holds(grad(sum(y.astype(DType::f64)), {x})[0], {4, 2, 8, 6, 12, 10}));
}

TEST(Grad, AccumulatesIntoGivenArrays) {
  const NDArray x = variable({1, 2});
  const NDArray total = array_of({10, 20});
  for (int turn = 0; turn < 2; ++turn) grad(sum(x * x), {x}, {.accumulate_into = {total}});
  EXPECT_TRUE(holds(total, {14, 28}));

  const NDArray other = variable({1});
  const GradOptions misfit{.accumulate_into = {total, zeros({3})}};
  EXPECT_TRUE(throws([&] { grad(sum(x * other), {x, other}, misfit); }, "[3]"));
  EXPECT_TRUE(holds(total, {14, 28}));
}

TEST(Grad, StopsAtDetachAndInsideNoGrad) {
  const NDArray x = variable({3});
  EXPECT_TRUE(holds(grad(x * x.detach(), {x})[0], {3}));
  {
    const NoGrad outer;
    {
      const NoGrad inner;
    }
    EXPECT_FALSE((x * x).requires_grad());
    std::thread([&] { EXPECT_TRUE((x * x).requires_grad()); }).join();
  }
  EXPECT_TRUE((x * x).requires_grad());
  EXPECT_FALSE(argmax(x).requires_grad());
}

TEST(Grad, WalksAgainOnlyIfTheGraphWasKept) {
  const NDArray x = variable({3});
  const NDArray y = x * x;
  EXPECT_TRUE(holds(grad(y, {x}, {.keep_graph = true})[0], {6}));
  EXPECT_TRUE(holds(grad(y, {x})[0], {6}));
  EXPECT_TRUE(throws([&] { grad(y, {x}); }, "keep_graph"));
}

TEST(Grad, RefusesWhatItCannotDifferentiate) {
  const NDArray x = variable({1, 2});
  EXPECT_TRUE(throws([&] { grad(x * x, {x}); }, "output_gradient"));
  EXPECT_TRUE(throws([&] { grad(x * x, {x}, {.output_gradient = ones({3})}); }, "[2]", "[3]"));
  EXPECT_TRUE(throws([&] { grad(sum(x), {ones({2})}); }, "require"));
  EXPECT_TRUE(throws([&] { grad(sum(ones({2})), {x}); }, "require"));
  EXPECT_TRUE(throws([] { ones({2}, DType::i32).set_requires_grad(true); }, "i32"));
}

TEST(Grad, NoticesThatASavedArrayWasOverwritten) {
  const std::vector<void (*)(NDArray&)> writes = {
      [](NDArray& array) { array.fill(0); }, [](NDArray& array) { slice(array, 0, 0, 1).fill(0); },
      [](NDArray& array) { relu(array, Request::in_place); },
      [](NDArray& array) { array.mutable_data<float>()[0] = 0; }};
  for (const auto write : writes) {
    const NDArray x = variable({1, 2});
    NDArray factor = array_of({3, 4});
    const NDArray y = sum(x * factor);
    write(factor);
    EXPECT_TRUE(throws([&] { grad(y, {x}); }, "multiply", "overwritten"));
  }
}

TEST(Grad, FollowsAResultThatWasUpdatedInPlace) {
  const NDArray x = variable({-1, 2});
  NDArray y = x * 3;
  y += x;
  y = relu(y, Request::in_place);
  EXPECT_TRUE(holds(grad(sum(y), {x})[0], {0, 4}));
}

TEST(Grad, IsRightOrRefusedAfterAWriteThroughAView) {
  const NDArray x = variable({1, 2});
  const NDArray y = x * 3;
  try {
    slice(y, 0, 0, 1).fill(0);
    EXPECT_TRUE(holds(grad(sum(y), {x})[0], {0, 3}));
  } catch (const Error& error) {
    EXPECT_TRUE(mentions(error.what(), "writ"));
  }
}

TEST(Grad, LetsParametersChangeOnlyInsideNoGrad) {
  NDArray x = variable({4});
  EXPECT_TRUE(throws([&] { x -= 1; }, "NoGrad"));
  for (int step = 0; step < 2; ++step) {
    const NDArray gradient = grad(x * x, {x})[0];
    const NoGrad scope;
    x -= gradient * 0.25;
  }
  EXPECT_TRUE(holds(x, {1}));
}

constexpr int64_t elements = 1 << 16;
constexpr size_t array_bytes = elements * sizeof(float);

TEST(Grad, SavesOnlyWhatItNeedsAndFreesItDuringTheWalk) {
  const NDArray x = seeded({elements}, 1).set_requires_grad(true);
  const size_t before = memory_stats().live_bytes;
  const auto held = [&] { return (memory_stats().live_bytes - before) / array_bytes; };
  NDArray y = x;
  for (int layer = 0; layer < 16; ++layer) y = tanh(y + x);
  y = sum(y);
  EXPECT_EQ(held(), 16U);

  size_t at_last_layer = 0;
  const Monitor monitor([&](const CallReport& report, const NamedArrays&, const NamedArrays&) {
    if (report.op.starts_with("tanh")) at_last_layer = held();
  });
  grad(y, {x});
  EXPECT_TRUE(at_last_layer > 0 && at_last_layer <= 5) << at_last_layer;
  EXPECT_EQ(held(), 0U);
}

TEST(Grad, FreesAGraphThatIsNeverWalked) {
  const NDArray x = seeded({elements}, 1).set_requires_grad(true);
  const size_t before = memory_stats().live_bytes;
  sigmoid(tanh(x));
  EXPECT_LT(memory_stats().live_bytes - before, array_bytes);
}

TEST(Grad, WalksAndDestroysLongChainsWithoutRecursion) {
  const NDArray x = variable({1});
  for (const bool walk : {true, false}) {
    NDArray y = x;
    for (int link = 0; link < 100'000; ++link) y = y + x;
    if (!walk) continue;
    EXPECT_TRUE(holds(grad(y, {x})[0], {100'001}));
  }
}

TEST(Grad, VisitsEachCallOnceHoweverManyPathsLeadToIt) {
  const NDArray x = variable({1});
  NDArray y = x;
  for (int link = 0; link < 100; ++link) y = y + y;
  EXPECT_TRUE(holds(grad(y, {x})[0], {std::ldexp(1, 100)}));
}

}  // namespace
}  // namespace tenon::testing
