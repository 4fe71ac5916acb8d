// This program also runs with the instruction set capped below VNNI.

#include <sys/auxv.h>

#include <bit>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

constexpr DType u8 = DType::u8;
constexpr DType i8 = DType::i8;

NDArray bytes(const Shape& shape, uint64_t seed, DType dtype) {
  return seeded(shape, seed, dtype, dtype == u8 ? 0 : -128, dtype == u8 ? 256 : 128);
}

TEST(Int8, ExtremeProductsNeverSaturate) {
  struct Extreme {
    DType x_dtype;
    double x;
    DType weight_dtype;
    double weight;
  };
  for (const Extreme& e : {Extreme{u8, 255, i8, 127}, Extreme{u8, 255, i8, -128},
                           Extreme{i8, -128, i8, -128}, Extreme{u8, 255, u8, 255}}) {
    for (const int64_t terms : {4, 64}) {
      const NDArray x = full({32, terms}, e.x, e.x_dtype);
      const NDArray weight = full({32, terms}, e.weight, e.weight_dtype);
      const std::vector<double> sums(32 * 32, terms * e.x * e.weight);
      on_each_backend([&] {
        for (const Quantization& q : {Quantization{}, Quantization{.x_scale = ones({})}}) {
          EXPECT_TRUE(holds(quantized_linear(x, weight, q), sums));
          EXPECT_TRUE(holds(quantized_matmul(x, transpose(weight), q), sums));
          const Shape image{32, terms, 1, 1};
          EXPECT_TRUE(holds(quantized_conv(reshape(x, image), reshape(weight, image), q), sums));
        }
      });
    }
  }
}

// 255 times 128 is the most that 16 bits hold. Any two to four among eight terms get weights that
// add up to just that or to more, in one channel of otherwise small ones.
TEST(Int8, SumsAreExactAtTheEdgeOf16Bits) {
  constexpr int64_t terms = 19;
  constexpr int64_t channels = 24;
  const NDArray x = concat({full({1, terms}, 255, u8), bytes({6, terms}, 1, u8)}, 0);
  const Scope scope({.backend = Backend::native, .check = true});
  for (unsigned chosen = 1; chosen < 256; ++chosen) {
    const int count = std::popcount(chosen);
    if (count < 2 || count > 4) continue;
    for (const int total : {128, 129, -128, -129, 127 * count}) {
      NDArray weight = seeded({channels, terms}, chosen, i8, -3, 4);
      int8_t* const own =
          weight.mutable_data<int8_t>() + chosen % channels * terms + chosen % 3 * 4;
      int left = total;
      for (int term = 0, parts = count; term < 8; ++term) {
        own[term] = static_cast<int8_t>((chosen >> term & 1) != 0 ? left / parts-- : 0);
        left -= own[term];
      }
      ASSERT_NO_THROW(quantized_linear(x, weight, {})) << chosen << ", " << total;
    }
  }
}

// Weights as training leaves them: mostly small, so that kernels may take several kinds of step.
TEST(Int8, BellShapedWeightsGiveExactSums) {
  const Scope scope({.backend = Backend::native, .threads = 3, .check = true});
  for (const double spread : {8, 25, 45}) {
    for (const Shape& shape : {Shape{40, 3, 7, 7}, Shape{33, 22, 3, 3}, Shape{70, 131, 1, 1}}) {
      const NDArray weight = clip(randn(shape, 1) * spread, {-128, 127}).astype(i8);
      const NDArray x = seeded({2, shape[1], 11, 13}, 2, u8, 240, 256);
      EXPECT_NO_THROW(quantized_conv(x, weight, {}, {.stride = {2}, .padding = {shape[2] / 2}}));
    }
  }
}

#if defined(__aarch64__)
TEST(Int8, ArmTakesTheBestDotProductThatItHas) {
  const bool has_dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const bool has_i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  quantized_linear(bytes({8, 64}, 2, u8), bytes({32, 64}, 3, i8), {});
  EXPECT_EQ(last_call().implementation, has_i8mm      ? "int8_i8mm"
                                        : has_dotprod ? "int8_dotprod"
                                                      : "int8_widening");
  EXPECT_EQ(system_info().fast_int8, has_dotprod);
}
#endif

TEST(Int8, OneDnnRunsLayersOnlyWithVnni) {
  if (system_info().onednn.empty()) GTEST_SKIP() << "oneDNN is not part of this build";
  const Scope scope({.backend = Backend::onednn, .check = true});
  const Backend expected = system_info().fast_int8 ? Backend::onednn : Backend::native;
  const Quantization q{.x_scale = full({}, 0.02),
                       .x_zero_point = full({}, 9, u8),
                       .weight_scale = seeded({32}, 1, DType::f32, 0.001, 0.002),
                       .y_scale = full({}, 0.05),
                       .y_zero_point = full({}, 101, u8)};
  quantized_conv(bytes({1, 16, 8, 8}, 2, u8), bytes({32, 16, 3, 3}, 3, i8), q, {.padding = {1}});
  EXPECT_TRUE(last_call().backend == expected) << to_string(last_call());
  quantized_linear(bytes({8, 64}, 2, u8), bytes({32, 64}, 3, i8), q);
  EXPECT_TRUE(last_call().backend == expected) << to_string(last_call());
}

// One weight meets several kinds of x, each of which may need another packing.
TEST(Int8, LayersAgreeWithTheReferenceOnAnyScales) {
  struct Layer {
    Shape x;
    Shape weight;
    ConvOptions options;
  };
  for (const Layer& layer :
       {Layer{{3, 20, 9, 7}, {72, 20, 3, 3}, {.padding = {1}}},
        Layer{{1, 3, 61, 40}, {17, 3, 7, 7}, {.stride = {2}, .padding = {3}}},
        Layer{{1, 96, 5, 5}, {200, 96, 1, 1}},
        // oneDNN is wrong on these two.
        Layer{{1, 2, 5, 6}, {88, 1, 1, 3}, {.stride = {2}, .groups = 2}},
        Layer{{2, 38, 5, 1}, {52, 19, 2, 1}, {{1, 3}, {0, 2}, {3, 0}, {2, 2}, 2}},
        Layer{{1, 24, 6, 6}, {24, 4, 3, 3}, {.padding = {1}, .groups = 6}},
        Layer{{1, 40, 30, 31}, {40, 1, 3, 3}, {.padding = {1}, .groups = 40}}}) {
    const NDArray weight = bytes(layer.weight, 1, i8);
    for (const int variant : {0, 1, 2, 3}) {
      const DType dtype = variant < 2 ? u8 : i8;
      Quantization q{.x_scale = full({}, 0.013),
                     .weight_scale = seeded({layer.weight[0]}, 2, DType::f32, 0.0005, 0.002),
                     .bias = seeded({layer.weight[0]}, 3)};
      if (variant % 2 == 1) {
        q.x_zero_point = q.y_zero_point = full({}, 77, dtype);
        q.y_scale = full({}, 0.031);
      }
      for (const Backend backend : fast_backends()) {
        const Scope scope({.backend = backend, .threads = 1 + variant, .check = true});
        EXPECT_NO_THROW(quantized_conv(bytes(layer.x, 4, dtype), weight, q, layer.options));
        EXPECT_TRUE(last_call().backend != Backend::reference);
      }
    }
  }
}

bool ran_winograd() { return last_call().implementation == "int8_winograd"; }

/// Arm's dot products take only bytes, and outrun it.
bool has_use_for_winograd() { return system_info().simd != "NEON" || !system_info().fast_int8; }

// Check mode allows i32 sums no error.
TEST(Int8, WinogradGivesExactSums) {
  struct Layer {
    Shape x;
    int64_t channels;
    ConvOptions options;
  };
  int threads = 0;
  for (const Layer& layer :
       {Layer{{2, 65, 23, 22}, 33, {.padding = {1}}}, Layer{{1, 64, 22, 26}, 81, {}},
        Layer{{1, 64, 1, 100}, 32, {.padding = {4, 0}, .padding_end = {1, 3}}},
        Layer{{1, 227, 23, 19}, 17, {.padding = {1}}}}) {
    const Shape shape{layer.channels, layer.x[1], 3, 3};
    // The ends of each range alone stretch the transforms most.
    const auto ends = [](const Shape& sizes, DType dtype) {
      const NDArray bits = seeded(sizes, 3, DType::i32, 0, 2).astype(DType::f32);
      return (bits * 255 - (dtype == u8 ? 0 : 128)).astype(dtype);
    };
    const Scope scope({.backend = Backend::native, .threads = ++threads, .check = true});
    quantized_conv(bytes(layer.x, 1, i8), bytes(shape, 2, i8), {.x_zero_point = full({}, -7, i8)},
                   layer.options);
    EXPECT_EQ(ran_winograd(), has_use_for_winograd()) << layer.x;
    quantized_conv(ends(layer.x, u8), ends(shape, i8), {}, layer.options);
  }
}

// Without a zero point, taps in the padding are left out.
TEST(Int8, PaddingOfZerosGivesExactSums) {
  struct Layer {
    Shape x;
    Shape weight;
    ConvOptions options;
  };
  for (const Layer& layer :
       {Layer{{2, 5, 7, 7}, {70, 5, 3, 3}, {.padding = {1}}},
        Layer{{1, 6, 5, 13}, {8, 3, 4, 2}, {{2, 1}, {9, 0}, {11, 2}, {2, 3}, 2}},
        Layer{{1, 20, 6, 9}, {20, 1, 5, 5}, {.padding = {2}, .groups = 20}},
        Layer{{2, 3, 3, 2, 7}, {9, 3, 3, 2, 2}, {.padding = {2, 1, 0}}}}) {
    const Scope scope({.backend = Backend::native, .threads = 3, .check = true});
    for (const DType dtype : {i8, u8}) {
      EXPECT_NO_THROW(
          quantized_conv(bytes(layer.x, 1, u8), bytes(layer.weight, 2, dtype), {}, layer.options));
    }
  }
}

TEST(Int8, WinogradHoldsTheLargestSums) {
  const Scope scope({.backend = Backend::native});
  for (const int64_t channels : {224, 225, 448, 673}) {
    for (const auto& [x, weight] : {std::pair{0, -128}, {0, 127}, {255, -128}, {255, 127}}) {
      const NDArray y =
          quantized_conv(full({1, channels, 26, 26}, x, u8), full({32, channels, 3, 3}, weight, i8),
                         {.x_zero_point = full({}, 255 - x, u8)});
      EXPECT_EQ(ran_winograd(), has_use_for_winograd());
      EXPECT_TRUE(holds(y, std::vector<double>(y.size(), 9.0 * channels * (2 * x - 255) * weight)));
    }
  }
}

TEST(Int8, MaxPoolOfBytesIsNative) {
  for (const DType dtype : {u8, i8}) {
    const Scope scope({.check = true});
    max_pool(bytes({2, 70, 9, 8}, 1, dtype), {.kernel = {3, 3}, .stride = {2}, .padding = {1}});
    EXPECT_TRUE(last_call().backend == Backend::native);
  }
}

TEST(Int8, TiesRoundToEvenBeforeTheZeroPointIsAdded) {
  const NDArray x = array_of({-1e30, -2.5, -0.5, 0.5, 1.5, 2.5, 1e30, NAN});
  on_each_backend([&] {
    EXPECT_TRUE(holds(quantize_affine(x, ones({}), full({}, 3, u8)), {0, 1, 3, 3, 5, 5, 255, 0}));
  });
}

TEST(Int8, DynamicScaleOfZerosIsOneAndOfNanIsNan) {
  on_each_backend([&] {
    EXPECT_TRUE(holds(dynamic_quantize(zeros({40})).scale, {1}));
    EXPECT_TRUE(holds(dynamic_quantize(array_of({1, NAN, 2})).scale, {NAN}));
  });
}

}  // namespace
}  // namespace tenon::testing
