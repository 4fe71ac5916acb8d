// This program also runs with the instruction set capped below VNNI.

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// The operators that a warm run calls, without the copies.
std::string operators_of(const Compiled& compiled, const Arrays& inputs) {
  compiled.prepare(inputs);
  const Profiler profiler;
  compiled(inputs);
  std::string names;
  for (const CallReport& report : profiler.calls()) {
    if (report.op != "copy") names += (names.empty() ? "" : " ") + report.op;
  }
  return names;
}

TEST(Int8Compiled, ExtremeProductsNeverSaturate) {
  using Layer = NDArray (*)(const NDArray& x, const NDArray& weight);
  struct Model {
    Shape shape;
    Layer layer;
    std::string op;
  };
  for (const Model& model : {Model{{32, 4},
                                   [](const NDArray& x, const NDArray& w) { return linear(x, w); },
                                   "quantized_linear"},
                             Model{{32, 4, 1, 1},
                                   [](const NDArray& x, const NDArray& w) { return conv(x, w); },
                                   "quantized_conv"}}) {
    const NDArray weight = full(model.shape, 127, DType::i8);
    const Compiled compiled = compile([&](const Arrays& in) {
      const NDArray one = ones({});
      return model.layer(dequantize_affine(quantize_affine(in[0], one), one),
                         dequantize_affine(weight, one));
    });
    const Arrays inputs = {full(model.shape, 255)};
    on_each_backend([&] {
      EXPECT_TRUE(holds(compiled(inputs)[0], std::vector<double>(32 * 32, 129540)));
      EXPECT_EQ(operators_of(compiled, inputs), "quantize_affine " + model.op);
    });
  }
}

// Scales are no powers of two, so that another order of operations would show.
TEST(Int8Compiled, AFusedSumGivesTheBytesOfASeparateOne) {
  struct Block {
    Shape weight;
    DType dtype;
    double y_scale;
  };
  for (const Block& block :
       {Block{{147, 32, 1, 1}, DType::u8, 0.07}, Block{{147, 32, 1, 1}, DType::i8, 0.07},
        Block{{64, 32, 1, 1}, DType::u8, 0.003}, Block{{83, 64, 3, 3}, DType::u8, 0.07}}) {
    const int64_t channels = block.weight[0];
    const double low = block.dtype == DType::u8 ? 0 : -128;
    const Quantization q{.x_scale = full({}, 0.013),
                         .x_zero_point = full({}, 121, DType::u8),
                         .weight_scale = seeded({channels}, 1, DType::f32, 0.001, 0.004),
                         .bias = seeded({channels}, 2),
                         .y_scale = full({}, 0.05),
                         .y_zero_point = full({}, low + 117, block.dtype)};
    const NDArray weight = seeded(block.weight, 3, DType::i8, -128, 128);
    const auto function = [&](const Arrays& in) {
      const NDArray inner = quantized_conv(in[0], weight, q, {.padding = {block.weight[2] / 2}});
      return quantized_add(inner, q.y_scale, q.y_zero_point, in[1], full({}, 0.03),
                           full({}, low + 50, block.dtype), full({}, block.y_scale),
                           full({}, low + 99, block.dtype));
    };
    const Arrays inputs = {seeded({2, block.weight[1], 23, 22}, 4, DType::u8, 0, 256),
                           seeded({2, channels, 23, 22}, 5, block.dtype, low, low + 256)};
    const Compiled compiled = compile(function);
    for (const Backend backend : fast_backends()) {
      const Scope scope({.backend = backend});
      EXPECT_EQ(operators_of(compiled, inputs), "quantized_conv");
      EXPECT_TRUE(
          holds(compiled(inputs)[0], function(inputs).astype(DType::f64).to_vector<double>()));
    }
  }
}

}  // namespace
}  // namespace tenon::testing
