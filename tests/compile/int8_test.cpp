// Scales are powers of two, so that fused and spelled-out forms round alike.

#include <cmath>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

/// Quantises and dequantises.
NDArray snap(const NDArray& x, double step = 1.0 / 16, double zero = 120, DType dtype = DType::u8) {
  const NDArray scale = full({}, step);
  const NDArray zero_point = full({}, zero, dtype);
  return dequantize_affine(quantize_affine(x, scale, zero_point), scale, zero_point);
}

NDArray bytes(const Shape& shape, uint64_t seed = 1) {
  return seeded(shape, seed, DType::i8, -127, 128);
}

NDArray weight(const Shape& shape, int axis = 0, uint64_t seed = 1) {
  std::vector<double> scales(shape[axis]);
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = std::ldexp(1.0, -9 - i % 2);
  return dequantize_affine(bytes(shape, seed), array_of(scales), zeros({shape[axis]}, DType::i8),
                           {axis});
}

NDArray convolve(const NDArray& x) {
  return conv(x, weight({16, 16, 3, 3}), full({16}, 0.25), {.padding = {1}});
}

/// As ONNX Runtime's dynamic quantiser writes a linear layer.
NDArray dynamic_linear(const NDArray& x, uint64_t seed, const NDArray& scale = full({}, 0x1p-9)) {
  const auto [values, step, zero_point] = dynamic_quantize(x);
  const NDArray sums =
      quantized_linear(values, transpose(bytes({16, 16}, seed)),
                       {.x_zero_point = zero_point, .weight_zero_point = zeros({}, DType::i8)});
  return seeded({16}, seed) + sums.astype(DType::f32) * (step * scale);
}

/// The steps between a first quantise and a last dequantise, if it has these.
std::string inner_steps(const std::function<NDArray(const NDArray&)>& function,
                        const Shape& shape = {2, 16, 6, 6}) {
  std::string steps =
      steps_of([&](const Arrays& in) { return function(in[0]); }, {seeded(shape, 9)});
  for (size_t at = 0; (at = steps.find("_affine")) != std::string::npos;) steps.erase(at, 7);
  return steps;
}

using X = const NDArray&;

TEST(Int8Fusion, ResidualBlockStaysInBytes) {
  for (const DType dtype : {DType::u8, DType::i8}) {
    const auto q = [&](X x) { return snap(x, 1.0 / 8, 20, dtype); };
    EXPECT_EQ(inner_steps([&](X x) { return q(relu(convolve(q(x)) + q(x))); }),
              "quantize quantized_conv dequantize");
    // The rounding before the sum is part of the model.
    EXPECT_EQ(inner_steps([&](X x) { return q(relu(q(convolve(q(x))) + q(x))); }),
              "quantize quantized_conv dequantize");
    EXPECT_EQ(inner_steps([&](X x) { return q(q(x) + snap(convolve(q(x)), 0.5, 3, dtype)); }),
              "quantize quantized_conv dequantize");
  }
}

TEST(Int8Fusion, ASumStaysApartFromALayerThatCannotTakeIt) {
  const std::string apart = "quantize quantized_conv quantized_add dequantize";
  EXPECT_EQ(inner_steps([](X x) { return snap(snap(relu(convolve(snap(x)))) + snap(x)); }), apart);
  EXPECT_EQ(inner_steps([](X x) {
              const NDArray y = snap(convolve(snap(x)));
              return snap(y + y);
            }),
            apart);
  // The sum reads the bytes with another scale than they were written with.
  EXPECT_EQ(inner_steps([](X x) {
              const NDArray y = quantize_affine(convolve(snap(x)), full({}, 0.25));
              return snap(dequantize_affine(y, full({}, 0.5)) + snap(x));
            }),
            apart);
}

TEST(Int8Fusion, PoolsViewsAndConcatenationsStayInBytes) {
  EXPECT_EQ(inner_steps([](X x) { return snap(convolve(snap(max_pool(snap(x), {{2, 2}})))); }),
            "quantize max_pool quantized_conv dequantize");
  EXPECT_EQ(inner_steps([](X x) {
              const NDArray rows = reshape(snap(global_avg_pool(snap(x)), 1.0 / 64), {2, 16});
              return linear(snap(rows, 1.0 / 64), weight({8, 16}));
            }),
            "quantize quantized_avg_pool quantized_linear");
  EXPECT_EQ(
      inner_steps([](X x) { return snap(concat({snap(x), snap(convolve(snap(x)), 0.25)}, 1)); }),
      "quantize quantized_conv quantized_add dequantize");
}

TEST(Int8Fusion, WhatBytesCannotExpressStaysInFloats) {
  // Scales along the input channels.
  EXPECT_EQ(inner_steps([](X x) { return conv(snap(x), weight({16, 16, 1, 1}, 1)); }),
            "quantize dequantize conv");
  EXPECT_EQ(inner_steps(convolve), "conv");
  // A negative scale turns maxima into minima.
  EXPECT_EQ(inner_steps([](X x) { return max_pool(snap(x, -0.25), {{2, 2}}); }),
            "quantize dequantize max_pool");
  EXPECT_EQ(inner_steps([](X x) { return snap(snap(x), 1.0 / 16, 7); }),
            "quantize quantized_add dequantize");
  EXPECT_EQ(inner_steps([](X x) { return snap(snap(x) + snap(slice(x, 0, 0, 1))); }),
            "quantize dequantize quantize dequantize add quantize dequantize");
  EXPECT_EQ(inner_steps([](X x) { return linear(snap(x), weight({2, 40000})); }, {17, 40000}),
            "quantize dequantize linear");
}

TEST(Int8Fusion, AResultWithASecondUseIsKept) {
  EXPECT_EQ(inner_steps([](X x) {
              const NDArray y = convolve(snap(x));
              return snap(y) * y;
            }),
            "quantize quantized_conv quantize dequantize multiply");
}

TEST(Int8Fusion, NothingIsAddedAfterAnActivation) {
  EXPECT_EQ(inner_steps([](X x) { return relu(convolve(snap(x))) + x; }),
            "quantize quantized_conv add");
}

TEST(Int8Fusion, ProductsOfQuantisedValues) {
  EXPECT_EQ(inner_steps([](X x) { return matmul(snap(x), swap_axes(snap(x), 2, 3)); }),
            "quantize quantized_matmul");
  EXPECT_EQ(inner_steps([](X x) { return matmul(snap(x), transpose(weight({20, 6}))); }),
            "quantize quantized_linear");
}

TEST(Int8Fusion, OnlyFewRowsUseTheCompressedWeight) {
  const auto layer = [](X x) { return gelu(matmul(x, weight({16, 20}, 1)) + seeded({20}, 2)); };
  EXPECT_EQ(inner_steps(layer, {2, 16}), "quantized_linear");
  EXPECT_EQ(inner_steps(layer, {64, 16}), "linear");
}

TEST(Int8Fusion, DynamicLayersTakeTheirScaleBiasActivationAndResidual) {
  const Shape rows{1, 5, 16};
  EXPECT_EQ(inner_steps([](X x) { return gelu(dynamic_linear(x, 1) + x); }, rows),
            "dynamic_quantize quantized_linear");
  EXPECT_EQ(inner_steps(
                [](X x) {
                  const auto heads = [&](uint64_t seed) {
                    return swap_axes(reshape(dynamic_linear(x, seed), {1, 5, 2, 8}), 1, 2);
                  };
                  return attention(heads(1), heads(2), heads(3));
                },
                rows),
            "dynamic_quantize quantized_linear attention");
  // A scale per row is none of the layer's.
  const std::string steps =
      inner_steps([](X x) { return dynamic_linear(x, 1, seeded({5, 1}, 3)); }, rows);
  EXPECT_TRUE(mentions(steps, "multiply"));
}

}  // namespace
}  // namespace tenon::testing
