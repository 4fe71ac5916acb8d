// Fast kernels have special paths for borders, tails and threads. Seeded random shapes reach those
// that no table thinks of, and check mode holds each call to the reference. For a longer search,
// pass --gtest_shuffle --gtest_repeat=N.

#include <random>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }
  int64_t one_of(const Dims& choices) { return choices[engine_() % choices.size()]; }
  bool heads() { return between(0, 1) == 1; }
  NDArray array(const Shape& shape, DType dtype) {
    const NDArray values = seeded(shape, engine_(), dtype);
    return arranged(values, arrangements[engine_() % arrangements.size()]);
  }

 private:
  std::mt19937_64 engine_;
};

void for_random_cases(int count, void (*test)(Dice&, DType)) {
  const bool shuffles = GTEST_FLAG_GET(shuffle);
  const uint64_t first = shuffles ? ::testing::UnitTest::GetInstance()->random_seed() * count : 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    for (const Backend backend : fast_backends()) {
      Dice dice(seed);
      const Scope scope({.backend = backend, .threads = 1 + seed % 3, .check = true});
      EXPECT_NO_THROW(test(dice, seed % 4 == 0 ? DType::bf16 : DType::f32)) << "seed " << seed;
    }
  }
}

void try_convolution(Dice& dice, DType dtype) {
  const int64_t axes = dice.one_of({1, 2, 2, 2, 3});
  ConvOptions options{.groups = dice.one_of({1, 1, 1, 1, 2, 3, 16, 17})};
  const Dims channels = options.groups > 3 ? Dims{1, 1, 1, 2, 4} : Dims{1, 3, 8, 16, 17, 32};
  Shape weight_shape{options.groups * dice.one_of(channels), dice.one_of(channels)};
  Shape x_shape{dice.between(1, 3), options.groups * weight_shape[1]};
  Dims output_padding;
  for (int64_t axis = 0; axis < axes; ++axis) {
    weight_shape.push_back(dice.between(1, 6 - axes));
    options.stride.push_back(dice.one_of({1, 1, 2, 2, 3}));
    options.dilation.push_back(dice.one_of({1, 1, 1, 2, 3}));
    options.padding.push_back(dice.one_of({0, 0, 1, 1, 2, 4}));
    options.padding_end.push_back(dice.one_of({0, 0, 1, 1, 2, 4}));
    const int64_t reach = (weight_shape.back() - 1) * options.dilation.back() + 1;
    const int64_t least = reach - options.padding.back() - options.padding_end.back();
    x_shape.push_back(std::max<int64_t>(least, 1) + dice.between(0, 36 / (axes * axes)));
    output_padding.push_back((x_shape.back() - least) % options.stride.back());
  }
  const NDArray x = dice.array(x_shape, dtype);
  const NDArray weight = dice.array(weight_shape, dtype);
  const NDArray y = conv(x, weight, dice.array({weight_shape[0]}, dtype), options);
  const NDArray dy = dice.array(y.shape(), dtype);
  conv_backward(dy, x, weight, options);
  const DeconvOptions inverse{options.stride, options.padding,  options.padding_end,
                              output_padding, options.dilation, options.groups};
  const NDArray bias = dice.heads() ? dice.array({x_shape[1]}, dtype) : NDArray();
  EXPECT_EQ(deconv(dy, weight, bias, inverse).shape(), x_shape);
}

void try_products(Dice& dice, DType dtype) {
  const Dims sizes{1, 2, 15, 16, 17, 33, 70};
  const auto operand = [&](int64_t rows, int64_t columns) {
    Shape shape{rows, columns};
    for (int64_t size = 2; size < 4 && dice.heads(); ++size)
      shape.insert(0, dice.one_of({1, size}));
    // Cuts the operand out of a larger array in any order of axes.
    Shape larger = shape;
    Dims order;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      larger[axis] += dice.one_of({0, 0, 3});
      order.insert(dice.heads() ? axis : dice.between(0, axis), axis);
    }
    NDArray view = seeded(larger, dice.between(0, 999), dtype);
    view = view.to_layout(Layout::ordered(larger, order));
    for (size_t axis = 0; axis < shape.size(); ++axis) view = slice(view, axis, 0, shape[axis]);
    return view;
  };
  const int64_t terms = dice.one_of(sizes);
  const NDArray a = operand(dice.one_of(sizes), terms);
  const NDArray b = operand(terms, dice.one_of(sizes));
  matmul(a, b, dice.array(matmul(a, b).shape(), dtype));
  const NDArray weight = dice.array({dice.one_of(sizes), terms}, dtype);
  linear_backward(linear(a, weight, dice.array({weight.size(0)}, dtype)), a, weight);
}

void try_attention(Dice& dice, DType dtype) {
  const Dims sizes{1, 4, 15, 16, 17, 48, 80};
  const Shape scores{dice.between(1, 2), dice.one_of({2, 4}), dice.between(1, 40),
                     dice.one_of({1, 15, 16, 17, 100, 256, 257})};
  const Shape keys{scores[0], dice.between(1, 2), scores[3]};
  const NDArray query = dice.array(scores.slice(0, 3).joined({dice.one_of(sizes)}), dtype);
  const NDArray key = dice.array(keys.joined({query.size(3)}), dtype);
  const NDArray value = dice.array(keys.joined({dice.one_of(sizes)}), dtype);
  Shape mask_shape = scores.slice(dice.between(0, 4));
  for (int64_t& size : mask_shape) size = dice.one_of({1, size});
  const NDArray mask =
      dice.heads() ? dice.array(mask_shape, dice.heads() ? DType::boolean : dtype) : NDArray();
  AttentionOptions options{.causal = dice.heads(), .soft_cap = dice.heads() ? 0.0 : 2.0};
  options.causal_offset = dice.between(-3, scores[3]);
  attention_backward(attention(query, key, value, mask, options), query, key, value, mask, options);
}

TEST(RandomGeometry, Convolutions) { for_random_cases(100, try_convolution); }
TEST(RandomGeometry, Products) { for_random_cases(100, try_products); }
TEST(RandomGeometry, Attention) { for_random_cases(30, try_attention); }

}  // namespace
}  // namespace tenon::testing
