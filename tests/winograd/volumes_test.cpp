#include <gtest/gtest.h>

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"
#include "winograd/layer.hpp"

namespace tenon::testing {
namespace {

struct VolumeLayer {
  Shape x, weight;
  ConvOptions options;
  const char* kernel;  ///< That a compiled function runs it on.
};

TEST(Volumes, MatchTheReferenceForAnyWindowAlongTheDepth) {
  const std::vector<VolumeLayer> layers = {
      {{1, 16, 4, 17, 19}, {32, 16, 3, 3, 3}, {.padding = {1}}, "winograd"},
      {{2, 33, 3, 16, 18}, {31, 33, 1, 3, 3}, {.padding = {0, 1, 1}}, "winograd"},
      {{2, 17, 7, 18, 18},
       {32, 17, 2, 3, 3},
       {.stride = {2, 1, 1}, .dilation = {3, 1, 1}},
       "winograd"},
      {{1, 3, 7, 9, 11}, {20, 3, 3, 3, 3}, {.stride = {2}, .padding = {1}}, "direct"},
      {{2, 9, 5, 6, 7}, {18, 9, 1, 1, 1}, {.stride = {2}}, "direct"},
      {{3, 9, 4, 6, 1}, {18, 9, 1, 1, 1}, {}, "direct"},
      {{2, 5, 7, 6, 7},
       {7, 5, 1, 2, 3},
       {.padding = {1, 0, 1}, .padding_end = {0, 1, 0}},
       "direct"},
      // As many slices as it is given, but other ones.
      {{1, 5, 4, 6, 7}, {7, 5, 2, 2, 1}, {.padding = {0}, .padding_end = {1, 0, 0}}, "direct"},
      // Several slabs, of which the last overlaps.
      {{1, 16, 37, 40, 40},
       {2, 16, 3, 1, 2},
       {.stride = {1, 4, 4}, .padding = {1, 0, 0}},
       "direct"}};
  for (const VolumeLayer& layer : layers) {
    SCOPED_TRACE(to_string(layer.x));
    const NDArray x = seeded(layer.x, 1);
    const NDArray weight = seeded(layer.weight, 2, DType::f32, -0.2, 0.2);
    const NDArray bias = seeded({layer.weight[0]}, 3);
    const NDArray expected = on_reference([&] { return conv(x, weight, bias, layer.options); });
    const NDArray other = seeded(layer.weight, 4, DType::f32, -0.2, 0.2);
    // The second layer writes a slice of channels, or over its residual.
    const auto network = [&](const NDArray& input, bool keeps_residual) {
      const NDArray first = conv(input, weight, bias, layer.options);
      const NDArray second = relu(conv(input, other, layer.options) + first);
      return keeps_residual ? concat({first, second}, 1) : sum(second, 1);
    };
    for (const bool keeps_residual : {true, false}) {
      const NDArray result = on_reference([&] { return network(x, keeps_residual); });
      for (const int threads : {1, 3}) {
        const Scope scope({.threads = threads});
        EXPECT_TRUE(near(conv(x, weight, bias, layer.options), expected, winograd_tolerance));
        const Compiled fused =
            compile([&](const Arrays& in) { return network(in[0], keeps_residual); });
        const Profiler profiler;
        EXPECT_TRUE(near(fused({x})[0], result, winograd_tolerance));
        EXPECT_TRUE(mentions(profiler.table(), layer.kernel));
      }
    }
  }
}

TEST(Volumes, TakeEveryLayout) {
  for (const int64_t depth : {1, 2}) {
    expect_in_every_layout(seeded({2, 32, 3, 18, 18}, 1), seeded({32, 32, depth, 3, 3}, 2),
                           "winograd", winograd_tolerance);
  }
}

TEST(Volumes, KeepAnInfiniteWeightFromTheSlicesThatItsTapMisses) {
  const NDArray weight = seeded({2, 2, 3, 2, 2}, 2);
  slice(weight, 2, 0, 1).fill(HUGE_VAL);
  const NDArray x = seeded({1, 2, 4, 3, 3}, 1);
  const ConvOptions options{.padding = {1, 0, 0}};
  const NDArray expected = on_reference([&] { return conv(x, weight, options); });
  EXPECT_TRUE(near(slice(conv(x, weight, options), 2, 0, 1), slice(expected, 2, 0, 1)));
}

TEST(Volumes, LeaveWinogradForOutliersAndShallowInputs) {
  const NDArray weight = seeded({32, 16, 3, 3, 3}, 2);
  const NDArray x = seeded({1, 16, 4, 18, 18}, 1);
  const ConvOptions options{.padding = {1}};
  conv(x, weight, options);
  EXPECT_TRUE(ran_winograd());
  conv(slice(x, 2, 0, 2), weight, options);
  EXPECT_TRUE(mentions(to_string(last_call()), "slices of padding"));
  slice(x, 2, 0, 1).fill(1e12);
  conv(x, weight, options);
  EXPECT_FALSE(ran_winograd());
}

}  // namespace
}  // namespace tenon::testing
