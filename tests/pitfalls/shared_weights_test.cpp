// A weight that meets several operators keeps a packed form for each, and none gets another's.

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

struct Use {
  std::string name;
  Shape x;
  std::function<NDArray(const NDArray& x, const NDArray& weight)> run;
};

/// Every pair of uses in both orders, eagerly and in one program, with the weight in each layout.
void expect_no_mixup(const NDArray& values, DType x_dtype, const std::vector<Use>& uses) {
  Arrays xs;
  Arrays expected;
  for (const Use& use : uses) {
    const Scope scope({.backend = Backend::reference});
    xs.push_back(seeded(use.x, xs.size(), x_dtype, 0, 9));
    expected.push_back(use.run(xs.back(), values));
  }
  const auto try_pair = [&](size_t a, size_t b, Arrangement arrangement) {
    SCOPED_TRACE(uses[a].name + ", then " + uses[b].name + ", " +
                 std::string(name_of(arrangement)));
    const NDArray weight = arranged(values, arrangement);
    const Compiled::Function both = [&](const Arrays& in) {
      return Arrays{uses[a].run(in[0], weight), uses[b].run(in[1], weight)};
    };
    for (const Arrays& results : {both({xs[a], xs[b]}), compile(both)({xs[a], xs[b]})}) {
      EXPECT_TRUE(near(results[0], expected[a]));
      EXPECT_TRUE(near(results[1], expected[b]));
    }
  };
  for (const Backend backend : fast_backends()) {
    SCOPED_TRACE(to_string(backend));
    const Scope scope({.backend = backend});
    for (size_t pair = 0; pair < uses.size() * uses.size(); ++pair) {
      for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::transposed})
        try_pair(pair / uses.size(), pair % uses.size(), arrangement);
    }
  }
}

TEST(SharedWeights, ATransposedMatrixIsPackedForEachProduct) {
  const Scope native({.backend = Backend::native});
  const NDArray weight = transpose(array_of({1, 2, 3, 4}, {2, 2}, DType::i8));
  const NDArray x = array_of({1, 0}, {1, 2}, DType::u8);
  EXPECT_TRUE(holds(quantized_linear(x, weight, {}), {1, 2}));
  EXPECT_TRUE(holds(quantized_matmul(x, weight, {}), {1, 3}));
}

TEST(SharedWeights, ByteMatrices) {
  const Quantization scaled{.x_scale = full({}, 0.5), .weight_scale = full({}, 0.25)};
  Quantization shifted = scaled;
  shifted.x_zero_point = full({}, 3, DType::u8);
  expect_no_mixup(
      seeded({17, 17}, 1, DType::i8, -99, 99), DType::u8,
      {{"linear", {3, 17}, [&](auto& x, auto& w) { return quantized_linear(x, w, scaled); }},
       {"shifted", {3, 17}, [&](auto& x, auto& w) { return quantized_linear(x, w, shifted); }},
       {"signed",
        {3, 17},
        [&](auto& x, auto& w) { return quantized_linear(x.astype(DType::i8), w, scaled); }},
       {"matmul", {2, 3, 17}, [&](auto& x, auto& w) { return quantized_matmul(x, w, {}); }}});
}

TEST(SharedWeights, ByteFilters) {
  const auto with = [](const ConvOptions& options) {
    return [=](const NDArray& x, const NDArray& weight) {
      return quantized_conv(x, weight, {.x_scale = ones({}), .weight_scale = ones({})}, options);
    };
  };
  expect_no_mixup(
      seeded({16, 8, 3, 3}, 1, DType::i8, -99, 99), DType::u8,
      {{"plain", {1, 8, 12, 12}, with({})},
       {"dilated", {1, 8, 12, 12}, with({.dilation = {2}})},
       {"grouped", {1, 16, 6, 6}, with({.groups = 2})},
       {"matmul", {16, 8, 2, 3}, [](auto& x, auto& w) { return quantized_matmul(x, w, {}); }}});
}

TEST(SharedWeights, FloatMatrices) {
  expect_no_mixup(seeded({32, 32}, 1), DType::f32,
                  {{"linear", {3, 32}, [](auto& x, auto& w) { return linear(x, w); }},
                   {"one row", {1, 32}, [](auto& x, auto& w) { return linear(x, w); }},
                   {"matmul", {3, 32}, [](auto& x, auto& w) { return matmul(x, w); }}});
}

TEST(SharedWeights, FloatFilters) {
  const Shape image{1, 16, 12, 12};
  expect_no_mixup(
      seeded({16, 16, 3, 3}, 1), DType::f32,
      {{"conv", image, [](auto& x, auto& w) { return conv(x, w, {.padding = {1}}); }},
       {"strided", image, [](auto& x, auto& w) { return conv(x, w, {.stride = {2}}); }},
       {"grouped", {1, 32, 6, 6}, [](auto& x, auto& w) { return conv(x, w, {.groups = 2}); }},
       {"deconv", image, [](auto& x, auto& w) { return deconv(x, w); }},
       {"gradient", image,
        [](auto& x, auto& w) { return conv_backward(x, x, w, {.padding = {1}}).x; }}});
}

TEST(SharedWeights, RecurrentGates) {
  // Twelve rows are the gates of three LSTM units, or of four GRU units.
  const NDArray for_lstm = seeded({1, 12, 3}, 2) * 0.1;
  const NDArray for_gru = seeded({1, 12, 4}, 3) * 0.1;
  expect_no_mixup(seeded({1, 12, 3}, 1) * 0.05, DType::f32,
                  {{"lstm", {4, 2, 3}, [&](auto& x, auto& w) { return lstm(x, {w, for_lstm}).y; }},
                   {"state", {4, 2, 3}, [&](auto& x, auto& w) { return lstm(x, {for_lstm, w}).y; }},
                   {"gru", {4, 2, 3}, [&](auto& x, auto& w) { return gru(x, {w, for_gru}).y; }}});
}

}  // namespace
}  // namespace tenon::testing
