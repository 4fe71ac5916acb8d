// Programs in f16 and bf16 on a CPU that cannot multiply them.

#include <cmath>

#include "runtime/dispatch/cpu.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

Cpu without_half_products() {
  Cpu machine = cpu();
  machine.bf16 = machine.f16 = machine.amx = machine.amx_f16 = false;
  return machine;
}

class Halves : public ::testing::TestWithParam<DType> {
 protected:
  /// A block of a mobile network, whose weights have the values of halves in any dtype.
  static NDArray block(const Arrays& in) {
    const auto weight = [&](const Shape& shape, uint64_t seed, double low = -0.3) {
      return seeded(shape, seed, GetParam(), low, 0.3).astype(in[0].dtype());
    };
    NDArray y = conv(in[0], weight({16, 16, 3, 3}, 1), {.padding = {1}});
    y = batch_norm(y, weight({16}, 2), weight({16}, 3), weight({16}, 4), weight({16}, 5, 0.1));
    y = mean(relu(y + in[0]), {.axes = {2, 3}});
    return softmax(linear(y, weight({10, 16}, 6)));
  }

  /// The operators of one run, copies included.
  static std::vector<std::string> steps(const Compiled& compiled, const NDArray& input) {
    compiled.prepare({input});
    const Profiler profiler;
    compiled({input});
    std::vector<std::string> names;
    for (const CallReport& call : profiler.calls()) names.push_back(call.op);
    return names;
  }

  const PretendedCpu machine{without_half_products()};
  const NDArray x = seeded({2, 16, 9, 9}, 7, GetParam());
};

TEST_P(Halves, RunTheStepsOfF32AndRoundOnce) {
  const Compiled narrow = compile(block);
  const Compiled wide = compile(block);
  const NDArray wide_x = x.astype(DType::f32);
  EXPECT_TRUE(same(narrow({x})[0], wide({wide_x})[0].astype(GetParam())));

  std::vector<std::string> narrow_steps = steps(narrow, x);
  std::vector<std::string> wide_steps = steps(wide, wide_x);
  EXPECT_LE(narrow_steps.size(), wide_steps.size() + 2);
  std::erase(narrow_steps, "copy");
  std::erase(wide_steps, "copy");
  EXPECT_EQ(narrow_steps, wide_steps);
}

TEST_P(Halves, RoundAfterEveryStepWithoutFusion) {
  const auto function = [](const Arrays& in) { return (in[0] + 4096) - 4096; };
  const NDArray one = ones({3}, GetParam());
  EXPECT_TRUE(holds(function({one}), {0, 0, 0}));
  EXPECT_TRUE(holds(compile(function, {.fuse = false})({one})[0], {0, 0, 0}));
  EXPECT_TRUE(holds(compile(function)({one})[0], {1, 1, 1}));
}

TEST_P(Halves, CastsComparisonsAndJumpsSeeRoundedValues) {
  const NDArray one = ones({3}, GetParam());
  const NDArray large = full({3}, 4096, GetParam());
  const auto compares = [&](const Arrays& in) { return equal(in[0] + large, large); };
  EXPECT_TRUE(holds(compile(compares)({one})[0], {1, 1, 1}));
  const auto jumps = [&](const Arrays& in) { return fmod(in[0] + large, one + one); };
  EXPECT_TRUE(holds(compile(jumps)({one})[0], {0, 0, 0}));
  const auto rounds = [&](const Arrays& in) { return (in[0] + 4096).astype(GetParam()) - large; };
  EXPECT_TRUE(holds(compile(rounds)({ones({3})})[0], {0, 0, 0}));
}

TEST_P(Halves, AGuardAndWhatItGuardsSeeOneValue) {
  // The square of the step is lost in rounding, so the product is below 1 only before that.
  const double step = GetParam() == DType::f16 ? 0x1p-10 : 0x1p-7;
  const Arrays in{full({2, 3}, 1 + step, GetParam()), full({2, 3}, 1 - step, GetParam())};
  const auto guarded = [](const Arrays& factors) {
    const NDArray product = factors[0] * factors[1];
    const NDArray one = ones({6}, GetParam());
    return where(greater_equal(reshape(product, {6}), one), reshape(sqrt(product - 1), {6}), one);
  };
  EXPECT_TRUE(holds(compile(guarded)(in)[0], {0, 0, 0, 0, 0, 0}));
}

TEST_P(Halves, ReachAUsersOperatorAsTheyAre) {
  const DType dtype = GetParam();
  const std::string name = "needs_" + std::string(to_string(dtype));
  register_operator({.name = name,
                     .inputs = {"x"},
                     .outputs = {"y"},
                     .infer = [](const auto& in, const auto& /*attributes*/) { return in; },
                     .kernel =
                         [dtype](const auto& in, auto& out, const auto& /*attributes*/) {
                           EXPECT_EQ(in[0].dtype(), dtype);
                           out[0] = -in[0];
                         }});
  const auto function = [&](const Arrays& in) { return call(name, {relu(in[0])})[0]; };
  EXPECT_TRUE(same(compile(function)({x})[0], -relu(x)));
}

TEST_P(Halves, AreMovedAsTheyAre) {
  const NDArray table = seeded({1000, 64}, 1, GetParam());
  const NDArray rows = array_of({3, 999}, {2}, DType::i64);
  const auto function = [&](const Arrays& in) { return relu(gather(table, in[0])); };
  const Compiled compiled = compile(function);
  EXPECT_TRUE(same(compiled({rows})[0], function({rows})));
  const Profiler profiler;
  compiled({rows});
  EXPECT_TRUE(mentions(profiler.calls().front().inputs, "16[1000, 64]"));
}

INSTANTIATE_TEST_SUITE_P(Both, Halves, ::testing::Values(DType::f16, DType::bf16),
                         [](const auto& test) { return std::string(to_string(test.param)); });

}  // namespace
}  // namespace tenon::testing
