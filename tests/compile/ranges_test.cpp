// Passes that move arithmetic leave it alone where the new order would leave the dtype's range.

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

struct Magnitudes {
  DType dtype;
  double x, weight, scale;
};

/// Each x * weight and each result is in range, but no weight * scale.
constexpr Magnitudes extremes[] = {
    {DType::f16, 1e-3, 100, 1000},     {DType::f16, 1000, 1e-3, 1e-4},
    {DType::bf16, 1e-30, 1e30, 1e10},  {DType::bf16, 1e30, 1e-30, 1e-20},
    {DType::f32, 1e-30, 1e30, 1e10},   {DType::f32, 1e30, 1e-30, 1e-20},
    {DType::f64, 1e-300, 1e300, 1e10}, {DType::f64, 1e300, 1e-300, 1e-30}};

TEST(Ranges, AHalfWeightDoesNotOverflow) {
  const NDArray weight = full({1, 1}, 100, DType::f16);
  const Compiled model = compile([&](const Arrays& in) { return linear(in[0], weight) * 1000; });
  EXPECT_TRUE(holds(model({full({1, 1}, 0.001, DType::f16)})[0], {100}, 0.1));
}

TEST(Ranges, ScalesStayOutOfWeightsThatCannotHoldThem) {
  for (const Magnitudes& each : extremes) {
    for (const int64_t filters : {2, 5000}) {
      SCOPED_TRACE(::testing::Message() << to_string(each.dtype) << each.scale << " " << filters);
      const NDArray x = full({1, 1, 1, 1}, each.x, each.dtype);
      const NDArray weight = full({filters, 1, 1, 1}, each.weight, each.dtype);
      const NDArray scale = full({filters}, each.scale, each.dtype);
      const NDArray unit = ones({filters}, each.dtype);
      const Function functions[] = {
          [&](const Arrays& in) { return linear(in[0], reshape(weight, {-1, 1})) * scale; },
          [&](const Arrays& in) { return conv(in[0], weight) / (1 / each.scale); },
          [&](const Arrays& in) { return deconv(in[0], swap_axes(weight, 0, 1)) * each.scale; },
          [&](const Arrays& in) {
            return batch_norm(conv(in[0], weight), scale, {}, unit - unit, unit);
          }};
      for (const Function& function : functions)
        EXPECT_TRUE(near(compile(function)({x})[0], function({x})));
    }
  }
}

TEST(Ranges, ABiasThatTheSumsCancelDoesNotOverflow) {
  const NDArray weight = ones({1, 1}, DType::f16);
  const NDArray bias = full({1}, 40000, DType::f16);
  const Arrays x = {full({1, 1}, -39968, DType::f16)};
  const Function scaled = [&](const Arrays& in) { return linear(in[0], weight, bias) * 4; };
  const Function shifted = [&](const Arrays& in) { return linear(in[0], weight, bias) + 40000; };
  EXPECT_TRUE(holds(compile(scaled)(x)[0], {128}));
  EXPECT_TRUE(holds(compile(shifted)(x)[0], {40032}));
}

TEST(Ranges, OrdinaryScalesAndDeadChannelsAreStillFolded) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    const NDArray weight = (seeded({80, 80}, 1) * 0.01).astype(dtype);
    const NDArray scale = seeded({80}, 2, dtype, 0.2, 3);
    const Function function = [&](const Arrays& in) { return linear(in[0], weight) * scale; };
    EXPECT_EQ(steps_of(function, {seeded({3, 80}, 3, dtype)}), "linear");
  }
  const NDArray weight = array_of({1, 2, 1e-25, -1e-25}, {2, 2});
  const NDArray scale = array_of({2, 1e-25});
  EXPECT_EQ(steps_of([&](const Arrays& in) { return linear(in[0], weight) * scale; },
                     {seeded({3, 2}, 1)}),
            "linear");
}

TEST(Ranges, AttentionDoesNotGatherFactorsThatLeaveTheRange) {
  const NDArray q = seeded({1, 4, 8}, 1);
  const NDArray k = seeded({1, 8, 4}, 2);
  const NDArray v = seeded({1, 4, 8}, 3);
  for (const double factor : {1e25, 1e-25}) {
    const Function both = [&](const Arrays& in) {
      return matmul(softmax(matmul(in[0] * factor, in[1] * factor)), in[2]);
    };
    const Arrays in = {q / factor, k / factor, v};
    EXPECT_TRUE(near(compile(both)(in)[0], both(in))) << factor;
  }
}

TEST(Ranges, AHalfAverageIsNotTakenBeforeTheWeights) {
  const NDArray weight = full({1, 1, 1, 1}, 1024, DType::f16);
  const Compiled model =
      compile([&](const Arrays& in) { return avg_pool(conv(in[0], weight), {.kernel = {2}}); });
  EXPECT_TRUE(holds(model({array_of({0x1p-24, 0, 0, 0}, {1, 1, 2, 2}, DType::f16)})[0], {0x1p-16}));
}

TEST(Ranges, AChainDoesNotMultiplyOutAHugeMean) {
  const NDArray mean = full({16}, 1e30);
  const NDArray scale = full({16}, 1e10);
  const NDArray unit = ones({16});
  const NDArray weight = seeded({16, 16, 1, 1}, 1);
  const Function function = [&](const Arrays& in) {
    return conv(batch_norm(in[0], scale, unit, mean, unit), weight);
  };
  const Arrays x = {full({1, 16, 4, 4}, 1e30)};
  EXPECT_TRUE(near(compile(function)(x)[0], function(x)));
}

}  // namespace
}  // namespace tenon::testing
