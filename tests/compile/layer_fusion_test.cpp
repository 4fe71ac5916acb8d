#include <cmath>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

class LayerFusion : public ::testing::Test {
 protected:
  NDArray convolve(const NDArray& input) const {
    return conv(input, weight, bias, {.padding = {1}});
  }
  NDArray normalize(const NDArray& input, int64_t axis = 1) const {
    return batch_norm(input, seeded({17}, 4), seeded({17}, 5), seeded({17}, 6),
                      seeded({17}, 7, DType::f32, 0.5, 2), {.axis = axis});
  }

  const NDArray x = seeded({2, 17, 17, 17}, 1);
  const NDArray weight = seeded({17, 17, 3, 3}, 2, DType::f32, -0.2, 0.2);
  const NDArray bias = seeded({17}, 3);
  const NDArray matrix = seeded({17, 17}, 8);
};

TEST_F(LayerFusion, ALayerOnHalvesKeepsItsActivation) {
  const NDArray halves = seeded({256, 256}, 9, DType::f16);
  const auto layer = [&](const char* activation) {
    return [&, activation](const Arrays& in) {
      return call("linear", {in[0], halves.astype(DType::f32)}, {{"activation", activation}})[0];
    };
  };
  EXPECT_EQ(steps_of(layer("none"), {seeded({2, 256}, 1)}), "block_linear");
  EXPECT_EQ(steps_of(layer("relu"), {seeded({2, 256}, 1)}), "linear");
}

TEST_F(LayerFusion, NormResidualAndActivationJoinTheConvolution) {
  const auto block = [&](const Arrays& in) { return relu(normalize(convolve(in[0])) + in[0]); };
  EXPECT_EQ(steps_of(block, {x}), "conv");
  EXPECT_EQ(steps_of(block, {x}, {.fuse = false}), "conv batch_norm add relu");
  EXPECT_EQ(steps_of(block, {x}, {.exact_nan = true}), "conv relu");
}

TEST_F(LayerFusion, EveryActivationFuses) {
  for (const char* name : {"relu", "leaky_relu", "elu", "gelu", "gelu_tanh", "silu", "sigmoid",
                           "tanh", "hard_sigmoid", "hard_swish", "clip"}) {
    SCOPED_TRACE(name);
    const Attributes bounds =
        name == std::string("clip") ? Attributes{{"min", -1.0}, {"max", 0.5}} : Attributes{};
    const auto activate = [&](const NDArray& y) { return call(name, {y}, bounds)[0]; };
    EXPECT_EQ(steps_of([&](const Arrays& in) { return activate(convolve(in[0])); }, {x}), "conv");
    EXPECT_EQ(steps_of([&](const Arrays& in) { return activate(deconv(in[0], weight)); }, {x}),
              "deconv");
    EXPECT_EQ(steps_of([&](const Arrays& in) { return activate(linear(in[0], matrix)); }, {x}),
              "linear");
    EXPECT_EQ(steps_of([&](const Arrays& in) { return activate(normalize(in[0])); }, {x}),
              "batch_norm");
  }
}

TEST_F(LayerFusion, ScalesAndShiftsPerChannelFold) {
  const NDArray channels = seeded({17, 1, 1}, 9, DType::f32, 1, 2);
  const auto scaled = [&](const NDArray& y) {
    return (channels * y - channels) / channels * 3 + 1;
  };
  EXPECT_EQ(steps_of([&](const Arrays& in) { return scaled(convolve(in[0])); }, {x}), "conv");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return scaled(deconv(in[0], weight)); }, {x}),
            "deconv");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return scaled(normalize(in[0])); }, {x}),
            "batch_norm");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return bias + matmul(in[0], matrix) * bias; }, {x}),
            "linear");
}

TEST_F(LayerFusion, AResultWithASecondUseStays) {
  const auto twice = [&](const std::function<NDArray(const NDArray&)>& after) {
    return steps_of(
        [&](const Arrays& in) {
          const NDArray y = convolve(in[0]);
          return after(y) - y;
        },
        {x});
  };
  EXPECT_EQ(twice([](const NDArray& y) { return relu(y); }), "conv [relu subtract]");
  EXPECT_EQ(twice([&](const NDArray& y) { return normalize(y); }), "conv batch_norm subtract");
  EXPECT_EQ(twice([](const NDArray& y) { return y + y; }), "conv [add subtract]");
}

TEST_F(LayerFusion, AResultThatIsAnOutputStays) {
  const Compiled both = compile([&](const Arrays& in) {
    const NDArray y = convolve(in[0]);
    return Arrays{y, relu(y)};
  });
  EXPECT_TRUE(near(both({x})[0], convolve(x)));
  EXPECT_TRUE(near(both({x})[1], relu(convolve(x))));
}

TEST_F(LayerFusion, NothingPassesAnActivation) {
  EXPECT_EQ(steps_of([&](const Arrays& in) { return normalize(relu(convolve(in[0]))); }, {x}),
            "conv batch_norm");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return relu(convolve(in[0])) + in[0]; }, {x}),
            "conv add");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return tanh(relu(convolve(in[0]))); }, {x}),
            "conv tanh");
}

TEST_F(LayerFusion, OtherAxesDoNotFold) {
  EXPECT_EQ(steps_of([&](const Arrays& in) { return convolve(in[0]) * bias; }, {x}),
            "conv multiply");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return convolve(in[0]) + bias; }, {x}), "conv add");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return normalize(convolve(in[0]), 2); }, {x}),
            "conv batch_norm");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return normalize(linear(in[0], matrix)); }, {x}),
            "linear batch_norm");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return 2 - convolve(in[0]); }, {x}), "conv subtract");
}

TEST_F(LayerFusion, InputsAndInfinitiesDoNotFoldIntoWeights) {
  EXPECT_EQ(steps_of([&](const Arrays& in) { return convolve(in[0]) * in[1]; },
                     {x, seeded({17, 1, 1}, 9)}),
            "conv multiply");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return normalize(conv(in[0], in[1])); }, {x, weight}),
            "conv batch_norm");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return matmul(in[0], in[1]); }, {x, matrix}),
            "matmul");
  const NDArray positive = seeded({3, 17}, 9, DType::f32, 1, 2);
  EXPECT_EQ(
      steps_of([&](const Arrays& in) { return linear(in[0], matrix) * INFINITY; }, {positive}),
      "linear multiply");
}

TEST_F(LayerFusion, OnlyZeroPaddingOfSpatialAxesFolds) {
  const auto padded = [&](const PadOptions& options) {
    return steps_of([&](const Arrays& in) { return convolve(pad(in[0], options)); }, {x});
  };
  EXPECT_EQ(padded({.padding = {1, 0}, .padding_end = {2, 3}}), "conv");
  EXPECT_EQ(padded({.padding = {1, 1}, .value = 1}), "pad conv");
  EXPECT_EQ(padded({.padding = {1, 1}, .mode = PadMode::reflect}), "pad conv");
  EXPECT_EQ(padded({.padding = {-1, 1}, .padding_end = {1, 1}}), "pad conv");
  EXPECT_EQ(padded({.padding = {1, 0, 0, 0}}), "pad conv");
}

TEST_F(LayerFusion, ArithmeticAfterATransposeReachesTheLinearLayer) {
  const NDArray gamma = seeded({17, 1, 1}, 9);
  const auto block = [&](const Arrays& in) {
    return gamma * transpose(matmul(transpose(in[0], {0, 2, 3, 1}), matrix) + bias, {0, 3, 1, 2}) +
           in[0];
  };
  EXPECT_EQ(steps_of(block, {x}), "linear");
}

TEST_F(LayerFusion, AResultThatIsAViewDoesNotHoldItsLayer) {
  const auto corners = [&](const Arrays& in) {
    Arrays results;
    for (NDArray y = in[0]; results.size() < 10;)
      results.push_back(slice(y = convolve(y), 1, 0, 1));
    return results;
  };
  const Compiled compiled = compile(corners, {.settings = {.winograd = false}});
  EXPECT_TRUE(near(compiled({x})[4], corners({x})[4]));
  EXPECT_LT(compiled.prepare({x}).arena_bytes, 8 * x.size() * sizeof(float));
}

TEST_F(LayerFusion, NamesSurvive) {
  const Compiled compiled = compile([&](const Arrays& in) {
    const Scope block = Scope::named("block", "tag");
    const NDArray y = [&] {
      const Scope scope = Scope::named("conv");
      return convolve(in[0]);
    }();
    const Scope scope = Scope::named("relu");
    return relu(y);
  });
  const CallReport call = calls_of(compiled, {x}).at(0);
  EXPECT_EQ(call.name, "block/conv+block/relu");
  EXPECT_EQ(call.tag, "tag");
}

TEST_F(LayerFusion, ADeconvolutionAlongOneAxisBecomesAConvolution) {
  const auto steps = [](int64_t taps, const DeconvOptions& options) {
    const auto layer = [&](const Arrays& in) {
      return relu(deconv(in[0], seeded({5, 6, taps}, 2), seeded({6}, 3), options));
    };
    return steps_of(layer, {seeded({2, 5, 7}, 1)});
  };
  EXPECT_EQ(steps(16, {.stride = {8}, .padding = {4}}), "conv");
  EXPECT_EQ(steps(3, {.padding = {0}, .padding_end = {2}}), "conv");
  EXPECT_EQ(steps(3, {.stride = {3}, .padding = {2}, .output_padding = {2}}), "conv");
  EXPECT_EQ(steps(3, {.stride = {3}, .output_padding = {1}}), "deconv");
  EXPECT_EQ(steps(5, {.stride = {2}}), "deconv");
}

}  // namespace
}  // namespace tenon::testing
