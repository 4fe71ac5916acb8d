// Every variant and kind of schedule on every instruction set, whatever the cost model prefers.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "backends/native/conv/winograd/cost_model.hpp"
#include "core/buffer.hpp"
#include "core/errors.hpp"
#include "support/support.hpp"
#include "winograd/layer.hpp"

namespace tenon::native::winograd {
namespace {

using testing::Example;
using testing::Layer;

const std::vector<Layer> layers = {
    {1, 1, 1, 1, 1},
    {1, 15, 17, 5, 7},
    {2, 16, 32, 6, 12},
    {3, 17, 33, 13, 4},
    {1, 33, 15, 23, 25},
    {2, 147, 5, 9, 15},
    {1, 4, 65, 8, 9, 3, 1, {0, 0}},
    {2, 7, 9, 5, 6, 3, 1, {4, 0}, {1, 9}},
    {2, 5, 17, 13, 18, 3, 1, {2, 2}, {}, 2},
    {1, 3, 4, 3, 27, 3, 1, {5, 1}, {}, 5},
    {1, 2, 3, 17, 16, 5, 1, {0, 6}, {}, 3},
    {2, 5, 16, 9, 10, 4, 1, {1, 2}},
    {1, 9, 17, 11, 8, 5, 1, {2, 2}},
    {2, 3, 33, 21, 24, 7, 2, {3, 3}},
    {1, 17, 5, 12, 13, 5, 2, {2, 0}, {1, 3}},
    {1, 2, 7, 14, 9, 6, 2, {2, 7}},
    {1, 3, 8, 31, 38, 11, 4, {2, 2}},
    {1, 2, 3, 19, 20, 9, 2, {0, 0}},
};

template <class T>
Images<T> images(NDArray array) {
  const auto [data, strides] = array.mutable_strided_data();
  const auto element_bytes = static_cast<int64_t>(size_of(array.dtype()));
  return {data, element_bytes, strides[0], strides[2], strides[3], strides[1]};
}

Filters<const void> filters(NDArray array) {
  const auto [data, strides] = array.mutable_strided_data();
  return {data, strides[0], strides[1], strides[2], strides[3]};
}

/// Aligned floats that start as NaN, and that must not be overrun.
class Floats {
 public:
  explicit Floats(int64_t count) : count_(count), buffer_(allocate_buffer((count + guard) * 4)) {
    std::fill_n(data(), count, std::numeric_limits<float>::quiet_NaN());
    std::fill_n(data() + count, guard, 7.0F);
  }
  Floats(const Floats&) = delete;
  Floats& operator=(const Floats&) = delete;
  ~Floats() { EXPECT_EQ(std::count(data() + count_, data() + count_ + guard, 7.0F), guard); }

  float* data() const { return reinterpret_cast<float*>(buffer_.get()); }

 private:
  static constexpr int64_t guard = 64;
  int64_t count_;
  Buffer buffer_;
};

/// A copy with adjacent channels, in which reading past them gives NaN.
NDArray among_nans(const NDArray& array) {
  NDArray whole;
  NDArray result = testing::inner_channels(array.shape(), whole, array.dtype());
  result.copy_from(array);
  return result;
}

struct Trial {
  const Example& example;
  NDArray x, dy;
  Geometry geometry;
  Variant variant;
  const Routines& routines;
};

std::vector<const Routines*> routines_of_each_target() {
  std::vector<const Routines*> result;
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    if (result.empty() || result.back() != &best_routines()) result.push_back(&best_routines());
  }
  hwy::SetSupportedTargetsForTest(0);
  return result;
}

void for_each_trial(const std::function<void(const Trial&)>& test) {
  for (const Layer& layer : layers) {
    const Example example(layer);
    const Geometry geometry{layer.batch,       layer.in_channels, layer.out_channels,
                            layer.height,      layer.width,       example.y.size(2),
                            example.y.size(3), layer.padding[0],  layer.padding[1],
                            layer.kernel,      layer.stride,      layer.dilation};
    ASSERT_TRUE(has_variant(geometry));
    for (const Routines* routines : routines_of_each_target()) {
      for (const Variant variant : variants) {
        if (variant.taps != geometry.taps()) continue;
        SCOPED_TRACE(text(layer.name(), ", tile ", variant.tile, ", lanes ", routines->lanes));
        test(
            {example, among_nans(example.x), among_nans(example.dy), geometry, variant, *routines});
      }
    }
  }
}

NDArray convolve(const Geometry& geometry, Schedule schedule, const Routines& routines,
                 Operands operands) {
  schedule.blocks = std::min(schedule.blocks, Tiling(geometry, schedule.variant.tile).count());
  const Convolution convolution(geometry, schedule, routines);
  const Floats packed(convolution.filter_transform().floats());
  if (schedule.weights == WeightTiming::ahead) {
    convolution.filter_transform().all_panels(operands.weights, packed.data(), schedule.threads);
    operands.weights = {packed.data()};
  }
  NDArray whole;
  NDArray y = testing::inner_channels(
      {geometry.batch, geometry.out_channels, geometry.out_height, geometry.out_width}, whole,
      geometry.dtype);
  operands.output = images<void>(y);
  convolution.run(operands, Floats(convolution.scratch_floats()).data());
  const std::vector<double> all = testing::values_of(whole);
  EXPECT_EQ(std::ranges::count_if(all, [](double value) { return value == value; }), y.size());
  return y;
}

TEST(WinogradSchedules, AllGiveTheSameBitsAndMatchTheReference) {
  for_each_trial([](const Trial& trial) {
    const auto run = [&](const Schedule& schedule) {
      return convolve(trial.geometry, schedule, trial.routines,
                      {.input = images<const void>(trial.x),
                       .weights = filters(trial.example.weight),
                       .bias = trial.example.bias.data<float>()});
    };
    const NDArray y = run({trial.variant});
    EXPECT_TRUE(testing::near(y, trial.example.y, testing::winograd_tolerance));
    EXPECT_TRUE(testing::same(run({trial.variant, 5, 2, WeightTiming::per_call}), y));
    EXPECT_TRUE(testing::same(run({trial.variant, 2, 3, WeightTiming::per_panel}), y));
  });
}

TEST(WinogradSchedules, FlippedWeightsGiveTheInputGradient) {
  for_each_trial([](const Trial& trial) {
    if (trial.geometry.stride > 1) return;
    const NDArray dx = convolve(
        transposed(trial.geometry), {trial.variant, 3, 2, WeightTiming::per_call}, trial.routines,
        {.input = images<const void>(trial.dy),
         .weights = flipped_and_transposed(filters(trial.example.weight), trial.geometry)});
    EXPECT_TRUE(testing::near(dx, trial.example.gradients.x, testing::winograd_tolerance));
  });
}

TEST(WinogradSchedules, EveryGridGivesTheWeightAndBiasGradients) {
  for_each_trial([](const Trial& trial) {
    const LayerGradients& expected = trial.example.gradients;
    const int most = static_cast<int>(Tiling(trial.geometry, trial.variant.tile).count());
    for (const GradientSchedule& schedule : {GradientSchedule{trial.variant, 64, 1, 1},
                                             {trial.variant, 3, std::min(most, 3), 1},
                                             {trial.variant, 5, std::min(most, 2), 2}}) {
      const WeightGradient gradient(trial.geometry, schedule, trial.routines);
      NDArray weight = testing::dirty(expected.weight.shape());
      NDArray bias = testing::dirty(expected.bias.shape());
      gradient.run(images<const void>(trial.x), images<const void>(trial.dy),
                   weight.mutable_data<float>(), bias.mutable_data<float>(),
                   Floats(gradient.scratch_floats()).data());
      EXPECT_TRUE(testing::near(weight, expected.weight, testing::winograd_tolerance));
      EXPECT_TRUE(testing::near(bias, expected.bias));
    }
  });
}

/// The output with an addend and a ReLU, and the gradients of the weights, the bias and the input.
Arrays all_passes(const Trial& trial, DType dtype) {
  const auto rounded = [&](const NDArray& array) {
    return array.astype(DType::bf16).astype(dtype);
  };
  const NDArray x = among_nans(rounded(trial.x));
  const NDArray dy = among_nans(rounded(trial.dy));
  const NDArray weight = rounded(trial.example.weight);
  Geometry geometry = trial.geometry;
  geometry.dtype = dtype;
  const Schedule schedule{trial.variant, 2, 2, WeightTiming::per_panel};

  Arrays results{convolve(geometry, schedule, trial.routines,
                          {.input = images<const void>(x),
                           .weights = filters(weight),
                           .bias = trial.example.bias.data<float>(),
                           .addend = images<const void>(dy),
                           .activation = {Activation::Kind::relu}}),
                 testing::dirty(weight.shape(), dtype), testing::dirty({weight.size(0)})};
  const WeightGradient gradient(geometry, {trial.variant, 3}, trial.routines);
  gradient.run(images<const void>(x), images<const void>(dy),
               results[1].mutable_strided_data().data, results[2].mutable_data<float>(),
               Floats(gradient.scratch_floats()).data());
  if (geometry.stride > 1) return results;
  results.push_back(convolve(transposed(geometry), schedule, trial.routines,
                             {.input = images<const void>(dy),
                              .weights = flipped_and_transposed(filters(weight), geometry)}));
  return results;
}

TEST(WinogradSchedules, Bf16ResultsAreThoseOfF32RoundedOnce) {
  for_each_trial([](const Trial& trial) {
    const Arrays expected = all_passes(trial, DType::f32);
    const Arrays actual = all_passes(trial, DType::bf16);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(testing::same(actual[i], expected[i].astype(actual[i].dtype()))) << i;
    }
  });
}

TEST(WinogradCostModel, KeepsTheLargestTileForBf16) {
  Geometry geometry{16, 128, 128, 21, 21, 21, 21, 1, 1};
  for (const DType dtype : {DType::f32, DType::bf16}) {
    geometry.dtype = dtype;
    const Routines& routines = best_routines();
    EXPECT_EQ(choose_schedule(geometry, routines, 2, false).schedule.variant.tile == 7,
              dtype == DType::bf16);
    EXPECT_EQ(choose_gradient_schedule(geometry, routines, 2).schedule.variant.tile == 7,
              dtype == DType::bf16);
  }
}

TEST(WinogradCostModel, TakesSmallerTilesAsWeightsOutweighPixels) {
  const auto choose = [](int64_t batch, int64_t channels, int64_t side, bool constant) {
    return choose_schedule({batch, channels, channels, side, side, side, side, 1, 1},
                           best_routines(), 2, constant);
  };
  EXPECT_EQ(choose(1, 64, 120, true).schedule.variant.tile, 6);
  EXPECT_EQ(choose(1, 256, 120, true).schedule.variant.tile, 4);
  EXPECT_EQ(choose(1, 512, 6, true).schedule.variant.tile, 2);
  EXPECT_EQ(choose(32, 512, 8, true).schedule.variant.tile, 4);
  EXPECT_LT(choose(1, 512, 2, true).speedup, least_speedup);
  EXPECT_LT(choose(1, 512, 6, false).speedup, least_speedup);
}

}  // namespace
}  // namespace tenon::native::winograd
