#include <algorithm>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Fills y with factor * x, and then lets `spoil` change it.
CustomOperator::Kernel scaling(void (*spoil)(float* y) = nullptr) {
  return [=](const Arrays& inputs, Arrays& outputs, const Attributes& attributes) {
    const auto factor = static_cast<float>(find_attribute(attributes, "factor").real());
    const auto* x = inputs[0].data<float>();
    auto* y = outputs[0].mutable_data<float>();
    for (int64_t i = 0; i < inputs[0].size(); ++i) y[i] = factor * x[i];
    if (spoil != nullptr) spoil(y);
  };
}

CustomOperator scale_operator(const std::string& name, void (*spoil)(float* y) = nullptr) {
  return {.name = name,
          .inputs = {"x"},
          .outputs = {"y"},
          .attributes = {{"factor", 2.0}},
          .infer =
              [](const std::vector<ArraySpec>& inputs, const Attributes&) {
                if (inputs[0].dtype != DType::f32) throw InvalidArgument("x must be f32");
                return inputs;
              },
          .kernel = scaling(spoil),
          .reference = scaling(),
          .gradient =
              [](const Arrays&, const Arrays&, const Arrays& arriving, const Attributes& given) {
                return Arrays{arriving[0] * find_attribute(given, "factor").real()};
              }};
}

/// Registers the operator unless a repeated run of the tests has done so.
void provide(const std::string& name, void (*spoil)(float* y) = nullptr) {
  if (std::ranges::count(operators(), name, &OperatorInfo::name) == 0) {
    register_operator(scale_operator(name, spoil));
  }
}

TEST(Registry, DescribesItsOperators) {
  EXPECT_TRUE(std::ranges::is_sorted(operators(), {}, &OperatorInfo::name));
  const OperatorInfo info = operator_info("conv");
  EXPECT_EQ(info.inputs.at(1), "weight");
  EXPECT_EQ(info.inputs.at(2), "bias?");
  EXPECT_EQ(info.outputs, std::vector<std::string>{"y"});
  EXPECT_EQ(find_attribute(info.attributes, "groups").integer(), 1);
  EXPECT_TRUE(info.differentiable && info.backends == all_backends());
  EXPECT_TRUE(operator_info("reshape").backends.empty());
}

TEST(Registry, CallsByName) {
  const NDArray x = seeded({1, 2, 5, 5}, 1);
  const NDArray weight = seeded({3, 2, 3, 3}, 2);
  EXPECT_TRUE(same(call("conv", {x, weight, {}}, {{"stride", {2, 1}}}).at(0),
                   conv(x, weight, {.stride = {2, 1}})));
  // The defaults that it lists are valid attributes.
  EXPECT_TRUE(
      same(call("conv", {x, weight}, operator_info("conv").attributes)[0], conv(x, weight)));

  EXPECT_TRUE(throws([&] { call("convolve", {x}); }, "convolve"));
  EXPECT_TRUE(throws([&] { call("conv", {x}); }, "conv", "weight"));
  EXPECT_TRUE(throws([&] { call("conv", {{}, weight}); }, "conv", "x"));
  EXPECT_TRUE(throws([&] { call("relu", {x, x}); }, "relu"));
  EXPECT_TRUE(throws([&] { call("relu", {x}, {}, {x.copy(), x.copy()}); }, "relu"));
  EXPECT_TRUE(throws([&] { call("conv", {x, weight}, {{"strides", 1}}); }, "conv", "strides"));
  EXPECT_TRUE(throws([&] { call("conv", {x, weight}, {{"groups", 1.5}}); }, "groups", "1.5"));
  EXPECT_TRUE(throws([&] { call("conv", {x, weight}, {{"activation", "no"}}); }, "relu"));
}

TEST(Requests, ThatCannotBeServedAreRefused) {
  const NDArray x = ones({2, 3});
  EXPECT_TRUE(throws([&] { relu(x, Request::add); }, "relu", "add"));
  EXPECT_TRUE(throws([&] { relu(x, ones({2, 3}, DType::f64)); }, "relu", "f64"));
  EXPECT_TRUE(throws([&] { sum(x, {}, Request::in_place); }, "sum"));
  EXPECT_TRUE(throws([&] { add(x, ones({2, 3}, DType::f64)); }, "f32", "f64"));
  EXPECT_FALSE(relu(x, Request::skip).defined());
  EXPECT_TRUE(holds(x, {1, 1, 1, 1, 1, 1}));
}

TEST(CustomOperator, IsCachedServesRequestsAndHasGradients) {
  provide("scale");
  clear_cache();
  const NDArray x = seeded({2, 17, 3}, 1);
  for (const Arrangement arrangement : arrangements) {
    EXPECT_TRUE(same(call("scale", {arranged(x, arrangement)})[0], x * 2)) << name_of(arrangement);
  }
  EXPECT_TRUE(same(call("scale", {x}, {{"factor", 4}})[0], x * 4));
  call("scale", {x});
  EXPECT_TRUE(last_call().cache_hit && last_call().backend == Backend::native);

  NDArray total = x.copy();
  call("scale", {total}, {}, {{total, Request::add}});
  EXPECT_TRUE(near(total, x * 3));

  total.set_requires_grad(true);
  EXPECT_TRUE(same(grad(sum(call("scale", {total})[0]), {total})[0], full(x.shape(), 2)));

  EXPECT_TRUE(throws([] { call("scale", {ones({1}, DType::i8)}); }, "scale", "must be f32"));
  EXPECT_TRUE(throws([&] { call("scale", {x}, {{"shift", 1}}); }, "shift"));
  EXPECT_TRUE(throws([] { register_operator(scale_operator("relu")); }, "relu"));
  EXPECT_TRUE(throws([] { register_operator({.name = "hollow"}); }, "hollow"));
}

TEST(CheckMode, CatchesAWrongKernel) {
  provide("slightly_wrong", [](float* y) { y[5] += 0.001F; });
  provide("invents_nan", [](float* y) { y[0] = NAN; });
  provide("hides_nan", [](float* y) { y[0] = 0; });
  const NDArray x = array_of({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto run = [&] { call("slightly_wrong", {x}, {{"factor", 3.0}}); };

  const Scope unchecked({.backend = Backend::automatic, .check = false});
  EXPECT_NO_THROW(run());
  const Scope checked({.check = true});
  EXPECT_THROW(run(), CheckFailure);
  for (const char* detail : {"slightly_wrong", "factor=3", "[1, 2]", "18.00", "18"}) {
    EXPECT_TRUE(throws(run, detail));
  }
  EXPECT_THROW(call("invents_nan", {x}), CheckFailure);
  EXPECT_THROW(call("hides_nan", {array_of({NAN, 1})}), CheckFailure);
  EXPECT_THROW(call("slightly_wrong", {x}, {}, {{x.copy(), Request::add}}), CheckFailure);
}

TEST(CheckMode, AcceptsLongSumsAndCallsInPlace) {
  const Scope checked({.check = true});
  on_each_backend([] {
    EXPECT_NO_THROW(linear(seeded({2, 50'000}, 1), seeded({3, 50'000}, 2)));
    EXPECT_TRUE(holds(exp(zeros({2}), Request::in_place), {1, 1}));
  });
}

}  // namespace
}  // namespace tenon::testing
