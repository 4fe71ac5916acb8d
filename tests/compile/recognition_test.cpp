#include <cmath>
#include <numbers>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

using std::numbers::sqrt2;

bool lacks(const std::string& steps, const std::string& op) {
  return steps.find(op) == std::string::npos;
}

std::string unary_steps(const std::function<NDArray(const NDArray&)>& function) {
  return steps_of([&](const Arrays& in) { return function(in[0]); }, {seeded({2, 5, 17}, 1)});
}

TEST(Recognition, GeluInAnyOrderOfFactors) {
  EXPECT_EQ(unary_steps([](const NDArray& x) { return x * (erf(x / sqrt2) + 1) * 0.5; }), "gelu");
  EXPECT_EQ(unary_steps([](const NDArray& x) { return 0.5 * x * (1 + erf(x * (1 / sqrt2))); }),
            "gelu");
  EXPECT_EQ(unary_steps([](const NDArray& x) { return x * ((1 + erf(x / sqrt2)) / 2); }), "gelu");
  EXPECT_EQ(unary_steps([](const NDArray& x) {
              return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * pow(x, 3))));
            }),
            "gelu_tanh");
  EXPECT_EQ(unary_steps([](const NDArray& x) { return sigmoid(x) * x; }), "silu");
  EXPECT_EQ(unary_steps([](const NDArray& x) { return x * hard_sigmoid(x); }), "hard_swish");
}

TEST(Recognition, OtherConstantsOrOperandsAreNoActivation) {
  EXPECT_TRUE(
      lacks(unary_steps([](const NDArray& x) { return x * (erf(x / 1.4) + 1) * 0.5; }), "gelu"));
  EXPECT_TRUE(
      lacks(unary_steps([](const NDArray& x) { return x * (erf(x / sqrt2) + 2) * 0.5; }), "gelu"));
  EXPECT_TRUE(
      lacks(unary_steps([](const NDArray& x) { return x * (erf(x / sqrt2) + 1) * 0.4; }), "gelu"));
  EXPECT_TRUE(lacks(
      unary_steps([](const NDArray& x) { return abs(x) * (erf(x / sqrt2) + 1) * 0.5; }), "gelu"));
  EXPECT_TRUE(lacks(unary_steps([](const NDArray& x) { return x * sigmoid(1.702 * x); }), "silu"));
  EXPECT_TRUE(lacks(
      unary_steps([](const NDArray& x) { return x * hard_sigmoid(x, {.alpha = 0.2}); }), "swish"));
}

// The softmax of x, or its logarithm, with the maximum and the sum along axes of their own.
std::string softmax_steps(int64_t max_axis, int64_t sum_axis, bool logarithm) {
  return unary_steps([=](const NDArray& x) {
    const NDArray shifted = x - max(x, {{max_axis}, true});
    const NDArray total = sum(exp(shifted), {{sum_axis}, true});
    return logarithm ? shifted - log(total) : exp(shifted) / total;
  });
}

TEST(Recognition, SoftmaxOnlyAlongOneAxis) {
  EXPECT_EQ(softmax_steps(1, -2, false), "softmax");
  EXPECT_EQ(softmax_steps(2, 2, true), "log_softmax");
  EXPECT_TRUE(lacks(softmax_steps(1, 2, false), "softmax"));
  EXPECT_TRUE(lacks(softmax_steps(1, 2, true), "softmax"));
}

TEST(Recognition, AChoiceGoesOnlyIfItIsAlwaysTheSame) {
  const auto steps = [](const std::vector<double>& flags) {
    const NDArray condition = array_of(flags, {2, 1, 1}, DType::boolean);
    return unary_steps([&](const NDArray& x) { return where(condition, exp(x), abs(x)); });
  };
  EXPECT_EQ(steps({1, 1}), "exp");
  EXPECT_EQ(steps({0, 0}), "abs");
  EXPECT_FALSE(lacks(steps({0, 1}), "where"));
}

NDArray standardized(const NDArray& x, const Dims& mean_axes, const Dims& variance_axes) {
  const NDArray centered = x - mean(x, {mean_axes, true});
  return centered / sqrt(mean(pow(centered, 2), {variance_axes, true}) + 1e-3);
}

TEST(Recognition, LayerAndRmsNorm) {
  const NDArray scale = seeded({17}, 2);
  const NDArray bias = seeded({1, 1, 17}, 3);
  EXPECT_EQ(
      unary_steps([&](const NDArray& x) { return standardized(x, {-1}, {2}) * scale + bias; }),
      "layer_norm");
  EXPECT_EQ(unary_steps([&](const NDArray& x) { return standardized(x + exp(x), {1, 2}, {2, 1}); }),
            "exp layer_norm");
  EXPECT_EQ(unary_steps([&](const NDArray& x) {
              return scale * (x * (1 / sqrt(mean(x * x, {{-1}, true}) + 1e-6)));
            }),
            "rms_norm");
}

TEST(Recognition, OtherAxesAreNoLayerNorm) {
  const NDArray scale = seeded({17}, 2);
  EXPECT_TRUE(
      lacks(unary_steps([](const NDArray& x) { return standardized(x, {1}, {1}); }), "norm"));
  EXPECT_TRUE(lacks(unary_steps([](const NDArray& x) { return standardized(x, {1, 2}, {2}); }),
                    "layer_norm"));
  EXPECT_EQ(
      unary_steps([&](const NDArray& x) { return (standardized(x, {2}, {2}) + scale) * scale; }),
      "layer_norm multiply");
  EXPECT_EQ(
      unary_steps([&](const NDArray& x) { return standardized(x, {2}, {2}) * seeded({5, 1}, 4); }),
      "layer_norm multiply");
}

class SpelledAttention : public ::testing::Test {
 protected:
  /// Takes the scores to the weights of the values.
  using Weigh = std::function<NDArray(const NDArray& scores, const Arrays& in)>;

  std::string steps(const Weigh& weigh, const CompileOptions& options = {}) const {
    const auto function = [&](const Arrays& in) {
      return matmul(weigh(matmul(in[0], swap_axes(in[1], -1, -2)), in), in[2]);
    };
    return steps_of(function, inputs, options);
  }

  Arrays inputs = {seeded({2, 3, 9, 8}, 1), seeded({2, 3, 9, 8}, 2), seeded({2, 3, 9, 5}, 3),
                   seeded({2, 1, 1, 9}, 4), tril(ones({9, 9}, DType::boolean))};
};

TEST_F(SpelledAttention, FusesWithEachKindOfMask) {
  EXPECT_EQ(steps([](const NDArray& s, const Arrays&) { return softmax(s); }), "attention");
  EXPECT_EQ(steps([](const NDArray& s, const Arrays& in) { return softmax(in[3] + s / 3); }),
            "attention");
  EXPECT_EQ(steps([](const NDArray& s, const Arrays& in) {
              return softmax(where(in[4], s * 0.3, -INFINITY));
            }),
            "attention");
  EXPECT_EQ(steps([](const NDArray& s, const Arrays& in) {
              const NDArray weights = softmax(s + in[3]);
              return where(is_nan(weights), 0, weights);
            }),
            "attention");
}

TEST_F(SpelledAttention, ARowMaskedByTheLowestFloatStaysUniform) {
  inputs[3] = full({2, 1, 1, 9}, -3.4028234663852886e38);
  EXPECT_EQ(steps([](const NDArray& s, const Arrays& in) { return softmax(s + in[3]); }),
            "attention");
}

TEST_F(SpelledAttention, FusesWithAFiniteScoreForWhatIsHidden) {
  EXPECT_EQ(steps([](const NDArray& s, const Arrays& in) { return softmax(where(in[4], s, -1)); }),
            "masked_attention");
}

TEST_F(SpelledAttention, FusesWithValuesThatTheBatchShares) {
  inputs[2] = select(inputs[2], 0, 0);
  EXPECT_EQ(steps([](const NDArray& s, const Arrays&) { return softmax(s); }), "attention");
}

TEST_F(SpelledAttention, FusesWithThreeAxes) {
  for (size_t i = 0; i < 3; ++i) inputs[i] = select(inputs[i], 0, 1);
  EXPECT_EQ(steps([](const NDArray& s, const Arrays&) { return softmax(s * 0.5); }), "attention");
}

TEST_F(SpelledAttention, FusesWithDropoutAndKeepsItsMask) {
  inputs.push_back(full({}, 12345, DType::i64));
  const auto dropped = [](const NDArray& weights, const Arrays& in) {
    return call("dropout", {weights, in[5]}, {{"probability", 0.4}})[0];
  };
  const Weigh plain = [&](const NDArray& s, const Arrays& in) { return dropped(softmax(s), in); };
  EXPECT_EQ(steps(plain), "attention");
  EXPECT_EQ(steps([&](const NDArray& s, const Arrays& in) {
              return dropped(softmax(where(in[4], s, -1) + in[3]), in);
            }),
            "masked_attention");
  // Both items of the batch now take the same weights, with the same ones dropped.
  for (size_t i = 0; i < 2; ++i) inputs[i] = select(inputs[i], 0, 1);
  EXPECT_TRUE(lacks(steps(plain), "attention"));
  inputs[2] = select(inputs[2], 0, 1);
  EXPECT_EQ(steps(plain), "attention");
}

TEST_F(SpelledAttention, LeavesWhatDiffers) {
  EXPECT_TRUE(
      lacks(steps([](const NDArray& s, const Arrays&) { return softmax(s, 2); }), "attention"));
  EXPECT_TRUE(lacks(steps([](const NDArray& s, const Arrays& in) { return softmax(s * in[3]); }),
                    "attention"));
  EXPECT_TRUE(lacks(
      steps([](const NDArray& s, const Arrays& in) { return softmax(where(in[4], s, in[3])); }),
      "attention"));
  EXPECT_TRUE(
      lacks(steps([](const NDArray& s, const Arrays&) { return softmax(s); }, {.exact_nan = true}),
            "attention"));
}

TEST(Recognition, ProjectionsOfOneInputMerge) {
  const auto project = [](const NDArray& x, uint64_t seed) {
    const NDArray product = matmul(x, seeded({24, 24}, seed, DType::f32, -0.2, 0.2));
    return transpose(reshape(seed == 2 ? product : product + seeded({24}, seed), {2, -1, 3, 8}),
                     {0, 2, 1, 3});
  };
  const auto attend = [&](const NDArray& q, const NDArray& k, const NDArray& v) {
    return reshape(transpose(attention(project(q, 1), project(k, 2), project(v, 3)), {0, 2, 1, 3}),
                   {2, -1, 24});
  };
  const Arrays inputs = {seeded({2, 7, 24}, 4), seeded({2, 7, 24}, 5), seeded({2, 7, 24}, 6)};
  EXPECT_EQ(steps_of([&](const Arrays& in) { return attend(in[0], in[0], in[0]); }, inputs),
            "linear attention");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return attend(in[0], in[1], in[1]); }, inputs),
            "linear linear attention");
  EXPECT_EQ(steps_of([&](const Arrays& in) { return attend(in[0], in[1], in[2]); }, inputs),
            "linear linear linear attention");
}

}  // namespace
}  // namespace tenon::testing
