// The values that keep a layer from Winograd, since its noise would show, and those that do not.

#include <algorithm>
#include <cfloat>

#include "support/support.hpp"
#include "tenon/tenon.hpp"
#include "winograd/layer.hpp"

namespace tenon::testing {
namespace {

using Function = std::function<NDArray(const Arrays&)>;

const ConvOptions stem{.stride = {2}, .padding = {3}};
const ConvOptions same_size{.padding = {1}};

NDArray square(const NDArray& images, int64_t begin, int64_t end) {
  return slice(slice(images, 2, begin, end), 3, begin, end);
}

/// Ones, but for zeros in the middle half of each side.
NDArray mask_with_hole(const Shape& shape, DType dtype = DType::f32) {
  const NDArray mask = ones(shape, dtype);
  square(mask, shape[2] / 4, shape[2] * 3 / 4).fill(0);
  return mask;
}

int64_t winograd_calls(const std::function<void()>& action) {
  const Profiler profiler;
  action();
  return std::ranges::count_if(profiler.calls(), [](const CallReport& call) {
    return call.implementation.starts_with("winograd");
  });
}

/// Expects `function` to give, eagerly and compiled, what it does without Winograd.
void expect_as_direct(const Function& function, const Arrays& inputs) {
  const NDArray expected = [&] {
    const Scope direct({.winograd = false});
    return function(inputs);
  }();
  const Compiled compiled = compile(function);
  for (const NDArray& actual : {function(inputs), compiled(inputs)[0]}) {
    // The outputs that an outlier reaches would hide any error in the others.
    const NDArray is_far = less(abs(expected), full({}, 100));
    const NDArray zero = zeros({});
    EXPECT_TRUE(near(where(is_far, actual, zero), where(is_far, expected, zero)));
  }
}

TEST(WinogradValues, APartialConvolutionKeepsItsHole) {
  const NDArray counting = ones({64, 3, 7, 7});
  const Function ratio = [&](const Arrays& in) {
    const NDArray count = conv(in[0], in.size() > 1 ? in[1] : counting, stem);
    return 147 / (count + 1e-8) * clip(count, {0, 1});
  };
  const NDArray mask = mask_with_hole({1, 3, 128, 128});
  for (const NDArray& y :
       {ratio({mask}), compile(ratio)({mask})[0], compile(ratio)({mask, counting})[0]}) {
    EXPECT_TRUE(same(square(y, 18, 47), zeros({1, 64, 29, 29})));
  }
}

TEST(WinogradValues, OneFilterOfOneSignIsEnough) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    for (const Arrangement arrangement : arrangements) {
      SCOPED_TRACE(std::string(to_string(dtype)) + " " + std::string(name_of(arrangement)));
      const Scope native({.backend = Backend::native});
      const NDArray mask = mask_with_hole({1, 32, 28, 28}, dtype);
      const NDArray weight = seeded({32, 32, 3, 3}, 1, dtype);
      const auto run = [&] { return conv(mask, arranged(weight, arrangement), same_size); };
      EXPECT_EQ(winograd_calls(run), 1);
      select(weight, 0, 30).copy_from(seeded({32, 3, 3}, 2, dtype, -0.1, 0));
      const NDArray y = run();
      EXPECT_TRUE(mentions(to_string(last_call()), "a filter of one sign"));
      EXPECT_TRUE(same(square(y, 8, 20), zeros({1, 32, 12, 12}, dtype)));
    }
  }
}

TEST(WinogradValues, GradientsThroughWeightsOfOneSignKeepTheirZeros) {
  const NDArray dy = mask_with_hole({2, 32, 28, 28});
  const NDArray x = seeded(dy.shape(), 1);
  const NDArray hole = zeros({2, 32, 12, 12});
  const NDArray weight = seeded({32, 32, 3, 3}, 2);
  select(weight, 1, 5).fill(0.3);
  EXPECT_TRUE(same(square(conv_backward(dy, x, weight, same_size).x, 8, 20), hole));
  EXPECT_TRUE(same(square(deconv(dy, weight, {.padding = {1}}), 8, 20), hole));
  const NDArray swapped = swap_axes(weight, 0, 1);
  EXPECT_TRUE(same(square(deconv_backward(dy, x, swapped, {.padding = {1}}).x, 8, 20), hole));
}

TEST(WinogradValues, Int8SumsAreExact) {
  const NDArray y = quantized_conv(mask_with_hole({1, 64, 28, 28}, DType::u8),
                                   ones({64, 64, 3, 3}, DType::i8), {}, same_size);
  EXPECT_TRUE(same(square(y, 8, 20), zeros({1, 64, 12, 12}, DType::i32)));
}

TEST(WinogradValues, AnOutlierLeavesOtherOutputsAlone) {
  const NDArray first = seeded({64, 3, 7, 7}, 1) * 0.05;
  const NDArray small = seeded({32, 3, 3, 3}, 2) * 0.1;
  const NDArray second = seeded({32, 32, 3, 3}, 3) * 0.03;
  const Function functions[] = {
      [&](const Arrays& in) { return conv(in[0], first, stem); },
      [&](const Arrays& in) {
        const NDArray normal = swap_axes((in[0] - 0.5) / 2, 2, 3);
        return conv(pad(normal, {.padding = {0, 0, 3, 3}, .mode = PadMode::reflect}), first,
                    {.stride = {2}});
      },
      [&](const Arrays& in) {
        const NDArray features = conv(in[0], small, same_size);
        return conv(features, second, same_size) + features;
      }};
  for (const double value : {1e20, -1e9, -1e37}) {
    for (const int64_t extent : {1, 60}) {
      SCOPED_TRACE(::testing::Message() << value << " over " << extent);
      const NDArray x = seeded({1, 3, 72, 72}, 4);
      square(x, 9, 9 + extent).fill(value);
      for (const Function& function : functions) expect_as_direct(function, {x});
    }
  }
}

TEST(WinogradValues, AProgramLooksAtEachRunsData) {
  const NDArray weight = seeded({64, 3, 7, 7}, 1);
  const Compiled model = compile([&](const Arrays& in) { return conv(in[0], weight, stem); });
  const NDArray x = seeded({1, 3, 72, 72}, 2);
  for (const double value : {1.0, -9999.0, double{-FLT_MAX}, 50.0}) {
    square(x, 9, 10).fill(value);
    EXPECT_EQ(winograd_calls([&] { model({x}); }), value > 0 ? 1 : 0) << value;
  }
}

TEST(WinogradValues, AnOutlierStaysOutOfGradients) {
  const NDArray weight = seeded({32, 32, 3, 3}, 1) * 0.03;
  const NDArray plain = seeded({2, 32, 28, 28}, 2);
  const NDArray spoilt = plain.copy();
  square(spoilt, 8, 9).fill(1e20);
  expect_as_direct(
      [&](const Arrays& in) { return conv_backward(in[0], in[1], weight, same_size).x; },
      {spoilt, plain});
  // A loss that leaves out the pixels without data.
  const NDArray masked = plain * mask_with_hole(plain.shape()) * 0.1;
  expect_as_direct(
      [&](const Arrays& in) { return conv_backward(in[0], in[1], weight, same_size).weight; },
      {masked, spoilt});
}

TEST(WinogradValues, OrdinaryDataKeepsWinograd) {
  const Shape shape{2, 32, 28, 28};
  const NDArray normal = randn(shape, 1);
  const NDArray weight = seeded({32, 32, 3, 3}, 2);
  select(weight, 0, 3).fill(0);
  select(weight, 0, 4).fill(-1e-8);
  const NDArray half_dead = normal.copy();
  slice(half_dead, 1, 0, 16).fill(1e-9);
  for (const NDArray& x : {normal, normal * 1e-20, normal * 1e20, relu(normal - 2), exp(normal),
                           silu(normal * 8), half_dead, mask_with_hole(shape), zeros(shape)}) {
    EXPECT_EQ(winograd_calls([&] { conv(x, weight, same_size); }), 1);
  }
  // The gradients of the examples that are already learnt are tiny.
  const NDArray dy = randn({8, 32, 14, 14}, 3);
  slice(dy, 0, 1, 8).copy_from(slice(dy, 0, 1, 8) * 1e-9);
  EXPECT_EQ(winograd_calls([&] { conv_backward(dy, randn(dy.shape(), 4), weight, same_size); }), 2);
}

}  // namespace
}  // namespace tenon::testing
