#include <algorithm>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

const Shape image_shape = {2, 17, 3, 5};

TEST(ElementwisePitfalls, SoftmaxOfMaskedRowsAtEveryLength) {
  on_each_backend([] {
    for (int64_t length = 2; length <= 70; ++length) {
      SCOPED_TRACE(length);
      const std::vector<double> even(length, 1.0 / static_cast<double>(length));
      EXPECT_TRUE(holds(softmax(full({length}, -1e30)), even, 1e-7));
      EXPECT_TRUE(holds(softmax(full({length}, -HUGE_VAL)), std::vector<double>(length, NAN)));
      std::vector<double> masked(length, -HUGE_VAL);
      std::vector<double> last(length, 0);
      masked.back() = 0;
      last.back() = 1;
      EXPECT_TRUE(holds(softmax(array_of(masked)), last));
      EXPECT_TRUE(holds(log_softmax(array_of(masked)), masked));
    }
  });
}

TEST(ElementwisePitfalls, LogSoftmaxKeepsTheSmallValueOfANearlyCertainClass) {
  const double expected = -std::log1p(2 * std::exp(-10.0));
  on_each_backend([&] {
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      const NDArray y = log_softmax(array_of({10, 0, 0}).astype(dtype));
      EXPECT_TRUE(holds(slice(y, 0, 0, 1), {expected}, 4e-7)) << to_string(dtype);
    }
  });
}

TEST(ElementwisePitfalls, ActivationsKeepNanAndDoNotOverflow) {
  on_each_backend([] {
    EXPECT_TRUE(holds(relu(array_of({NAN, -1, 2})), {NAN, 0, 2}));
    EXPECT_TRUE(holds(clip(array_of({NAN, -1, 7}), {0, 6}), {NAN, 0, 6}));
    EXPECT_TRUE(holds(softplus(full({1}, 100)), {100}));
    EXPECT_TRUE(holds(sigmoid_backward(ones({1}), sigmoid(full({1}, 2))), {0.10499}, 1e-5));
  });
}

TEST(ElementwisePitfalls, FunctionsAreAccurateAtEveryMagnitude) {
  std::vector<double> values = {0, 1, -1, 88.7, 88.73, 89, -87.3, -88, -104, 1.5e38, -3e38};
  for (int i = -300; i <= 300; ++i) {
    for (const double size : {std::pow(1.3, i), std::pow(1.016, i)}) {
      values.insert(values.end(), {size, -size});
    }
  }
  for (const OperatorInfo& info : operators()) {
    const bool is_unary = info.inputs == std::vector<std::string>{"x"};
    const bool is_backward = info.inputs == std::vector<std::string>{"dy", "x"};
    const std::string name = info.name.substr(0, info.name.rfind("_backward"));
    static const std::string functions =
        " leaky_relu elu selu celu gelu gelu_tanh silu sigmoid tanh softplus softsign mish "
        "hard_sigmoid hard_swish exp log sqrt reciprocal erf floor ceil round sin cos tan asin "
        "acos "
        "atan sinh cosh asinh acosh atanh ";
    if (!(is_unary || is_backward) || functions.find(' ' + name + ' ') == std::string::npos)
      continue;
    on_each_backend([&] {
      for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
        // Beyond its range f16 would be infinite, which keeps the whole call from oneDNN.
        const double most = dtype == DType::f16 ? 65504 : HUGE_VAL;
        const NDArray x = clip(array_of(values), {-most, most}).astype(dtype);
        const Scope checked({.check = true});
        EXPECT_NO_THROW(call(info.name, is_unary ? Arrays{x} : Arrays{ones(x.shape(), dtype), x}));
      }
    });
  }
}

TEST(ElementwisePitfalls, CopiesKeepTheSignOfZero) {
  const auto is_negative = [](double value) { return std::signbit(value); };
  on_each_backend([&] {
    for (const DType from : {DType::f32, DType::bf16, DType::f16}) {
      for (const DType to : {DType::f32, DType::bf16, DType::f16}) {
        for (const Layout& layout :
             {Layout::row_major(image_shape), Layout::channels_last(image_shape),
              Layout::blocked(image_shape, 8), Layout::blocked(image_shape, 16)}) {
          const NDArray y = full(image_shape, -0.0, from).to_layout(layout).astype(to);
          EXPECT_TRUE(std::ranges::all_of(values_of(y), is_negative))
              << to_string(from) << " to " << to_string(to) << " in "
              << to_string(layout, image_shape);
        }
      }
    }
  });
}

TEST(ElementwisePitfalls, SumOfArraysIntoEachOfThem) {
  on_each_backend([] {
    for (size_t target = 0; target < 5; ++target) {
      Arrays arrays;
      for (int value = 1; value <= 5; ++value) arrays.push_back(full({1100}, value));
      add_n(arrays, arrays[target]);
      EXPECT_TRUE(same(arrays[target], full({1100}, 15))) << target;
    }
    const NDArray total = full({17}, 10);
    add_n(Arrays(5, ones({17})), {total, Request::add});
    EXPECT_TRUE(same(total, full({17}, 15)));
  });
}

TEST(ElementwisePitfalls, PaddingLanesStayZero) {
  on_each_backend([] {
    const NDArray x = arranged(seeded(image_shape, 1), Arrangement::blocked_16);
    const NDArray weight = seeded({17, 17, 1, 1}, 2);
    // Each of these turns a zero into NaN or infinity, which a convolution would then read.
    for (const NDArray& y : {x / x, reciprocal(x), log(abs(x)), 1 / x}) {
      EXPECT_TRUE(near(conv(y, weight), conv(y.copy(), weight)));
    }
  });
}

TEST(ElementwisePitfalls, ResultsKeepTheLayoutOfTheFullSizedInput) {
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    const NDArray x = arranged(seeded(image_shape, 1), Arrangement::channels_last);
    for (const NDArray& y : {gelu(x), seeded({17, 1, 1}, 2) - x, x * 2, softmax(x, 1)}) {
      EXPECT_TRUE(y.has_layout(x.layout()));
    }
    const NDArray blocked = arranged(x, Arrangement::blocked_8);
    EXPECT_TRUE(sigmoid(blocked).has_layout(blocked.layout()));
  }
}

TEST(ElementwisePitfalls, IntegerDivisionNeverTraps) {
  on_each_backend([] {
    const NDArray a = from_vector<int64_t>({INT64_MIN, 7, -7});
    const NDArray b = from_vector<int64_t>({-1, 0, 2});
    EXPECT_TRUE(same(a / b, from_vector<int64_t>({INT64_MIN, 0, -3})));
    EXPECT_TRUE(holds(remainder(a, b), {0, 0, 1}));
    EXPECT_TRUE(holds(fmod(a, b), {0, 0, -1}));
  });
}

TEST(ElementwisePitfalls, NumbersAreRunTimeOperands) {
  NDArray x = array_of({1, 2});
  const NDArray alias = x;
  x *= 2;
  const uint64_t misses = cache_stats().misses;
  x *= 3;
  EXPECT_EQ(cache_stats().misses, misses);
  EXPECT_TRUE(holds(alias, {6, 12}));
  EXPECT_TRUE(holds(1 - -x / 2 + x, {10, 19}));
  EXPECT_TRUE(throws([] { ones({2}, DType::i32) * 0.5; }, "multiply", "0.5"));
  EXPECT_TRUE(throws([] { ones({2}, DType::f16) * 1e5; }, "multiply", "f16"));
  EXPECT_TRUE(throws([] { less(ones({2}, DType::u8), -1); }, "less", "u8"));
}

TEST(ElementwisePitfalls, LongSumsDoNotDrift) {
  constexpr int64_t count = 1 << 20;
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    const NDArray x = full({count, 2}, 0.1);
    EXPECT_TRUE(holds(mean(x), {0.1}, 2e-7));
    EXPECT_TRUE(holds(mean(x, {.axes = {0}}), {0.1, 0.1}, 2e-7));
  }
}

TEST(ElementwisePitfalls, BroadcastViewsReadAsTheirCopies) {
  on_each_backend([] {
    for (const Shape& shape : {Shape{}, Shape{17, 1, 1}, Shape{2, 1, 1, 5}}) {
      const NDArray view = broadcast_to(seeded(shape, 1), image_shape);
      const NDArray copy = view.copy();
      EXPECT_TRUE(near(view * exp(view), copy * exp(copy)));
      EXPECT_TRUE(near(softmax(view, 1), softmax(copy, 1)));
      for (const Dims& axes : {Dims{}, Dims{1}, Dims{0, 2, 3}}) {
        EXPECT_TRUE(near(sum(view, {axes, true}), sum(copy, {axes, true})));
        EXPECT_TRUE(same(argmax(view, {axes}), argmax(copy, {axes})));
      }
    }
  });
}

TEST(ElementwisePitfalls, EmptyReductionsGiveTheirIdentity) {
  EXPECT_TRUE(holds(max(zeros({0})), {-HUGE_VAL}));
  EXPECT_TRUE(holds(min(zeros({0}, DType::i8)), {127}));
  EXPECT_TRUE(holds(max(zeros({0}, DType::boolean)), {0}));
}

TEST(ElementwisePitfalls, SumToUndoesABroadcast) {
  EXPECT_TRUE(same(sum_to(ones({2, 3, 4}), {3, 1}), full({3, 1}, 8)));
  EXPECT_TRUE(same(sum_to(ones({1, 3}), {3}), ones({3})));
  EXPECT_TRUE(throws([] { sum_to(ones({2, 3}), {2}); }, "sum_to", "[2]"));
}

}  // namespace
}  // namespace tenon::testing
