// The other suites reach operators by name. These hold the public functions to them, which shows a
// function that passes on the wrong name, array or option.

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// The gradient of x that `grad` finds through `forward`.
NDArray gradient_of(const std::function<NDArray(const NDArray&)>& forward, const NDArray& x,
                    const NDArray& dy) {
  const NDArray input = x.copy().set_requires_grad();
  return grad(forward(input), {input}, {.output_gradient = dy})[0];
}

NDArray named(const char* op, const Arrays& inputs, const Attributes& attributes = {}) {
  return call(op, inputs, attributes)[0];
}

TEST(Functions, ActivationsAndTheirBackwardFunctions) {
  const NDArray x = seeded({2, 17}, 1, DType::f32, -4, 4);
  const NDArray dy = seeded({2, 17}, 2);
  const struct {
    const char* op;
    Attributes attributes;
    NDArray y;
    NDArray dx;
  } rows[] = {
      {"relu", {}, relu(x), relu_backward(dy, relu(x))},
      {"leaky_relu", {}, leaky_relu(x), leaky_relu_backward(dy, x)},
      {"leaky_relu", {{"slope", 0.3}}, leaky_relu(x, 0.3), leaky_relu_backward(dy, x, 0.3)},
      {"elu", {{"alpha", 2}}, elu(x, 2), elu_backward(dy, x, 2)},
      {"selu", {}, selu(x), selu_backward(dy, x)},
      {"celu", {{"alpha", 2}}, celu(x, 2), celu_backward(dy, x, 2)},
      {"gelu", {}, gelu(x), gelu_backward(dy, x)},
      {"gelu_tanh", {}, gelu_tanh(x), gelu_tanh_backward(dy, x)},
      {"silu", {}, silu(x), silu_backward(dy, x)},
      {"sigmoid", {}, sigmoid(x), sigmoid_backward(dy, sigmoid(x))},
      {"tanh", {}, tanh(x), tanh_backward(dy, tanh(x))},
      {"softplus", {{"beta", 2}}, softplus(x, 2), softplus_backward(dy, x, 2)},
      {"softsign", {}, softsign(x), softsign_backward(dy, x)},
      {"mish", {}, mish(x), mish_backward(dy, x)},
      {"hard_sigmoid", {}, hard_sigmoid(x), hard_sigmoid_backward(dy, x)},
      {"hard_sigmoid",
       {{"alpha", 0.2}, {"beta", 0.4}},
       hard_sigmoid(x, {0.2, 0.4}),
       hard_sigmoid_backward(dy, x, {0.2, 0.4})},
      {"hard_swish", {}, hard_swish(x), hard_swish_backward(dy, x)},
      {"clip", {{"min", -1}, {"max", 2}}, clip(x, {-1, 2}), clip_backward(dy, x, {-1, 2})},
      {"softmax", {{"axis", 0}}, softmax(x, 0), softmax_backward(dy, softmax(x, 0), 0)},
      {"log_softmax", {}, log_softmax(x), log_softmax_backward(dy, log_softmax(x))},
  };
  for (const auto& row : rows) {
    const auto forward = [&](const NDArray& in) { return named(row.op, {in}, row.attributes); };
    EXPECT_TRUE(same(row.y, forward(x))) << row.op;
    EXPECT_TRUE(near(row.dx, gradient_of(forward, x, dy), 1e-6)) << row.op;
  }
}

TEST(Functions, OtherBackwardFunctionsAgreeWithGrad) {
  const NDArray x = seeded({2, 4, 6, 6}, 1);
  const NDArray dy = seeded(x.shape(), 2);
  const NDArray small = seeded({2, 4, 3, 3}, 3);
  const NDArray channels = seeded({4}, 4, DType::f32, 0.5, 2);
  const NDArray variance = channels * 3;
  const NDArray row = seeded({6}, 5);
  const NDArray loss = full({}, 3);
  using In = const NDArray&;
  const struct {
    std::function<NDArray(In)> forward;
    NDArray dy;
    NDArray dx;
  } rows[] = {
      {[](In in) { return avg_pool(in, {{2}}); }, small,
       avg_pool_backward(small, x.shape(), {{2}})},
      {[](In in) { return adaptive_max_pool(in, {3, 3}); }, small,
       adaptive_max_pool_backward(small, x)},
      {[](In in) { return resize(in, {{3}}); }, small, resize_backward(small, x.shape(), {{3}})},
      {[&](In in) { return batch_norm(in, channels, {}, -channels, variance); }, dy,
       batch_norm_backward(dy, x, channels, -channels, variance).x},
      {[&](In in) { return group_norm(in, channels, {}, {2}); }, dy,
       group_norm_backward(dy, x, channels, {2}).x},
      {[&](In in) { return layer_norm(in, row, {}); }, dy, layer_norm_backward(dy, x, row).x},
      {[&](In in) { return rms_norm(in, row); }, dy, rms_norm_backward(dy, x, row).x},
      {[&](In in) { return mse_loss(in, dy); }, loss, mse_loss_backward(loss, x, dy)},
  };
  for (const auto& each : rows) {
    EXPECT_TRUE(near(each.dx, gradient_of(each.forward, x, each.dy))) << "row " << &each - rows;
  }
}

TEST(Functions, GlobalMaxPoolTakesEachChannelsLargest) {
  for (const Shape& shape : {Shape{2, 17, 5}, Shape{2, 17, 5, 3}, Shape{1, 3, 2, 3, 4}}) {
    const NDArray x = seeded(shape, 1);
    const ReduceOptions spatial{Dims{2, 3, 4}.slice(0, shape.size() - 2), true};
    const NDArray expected = max(x, spatial);
    const NDArray dy = seeded(expected.shape(), 2);
    const auto pool = [](const NDArray& in) { return global_max_pool(in); };
    on_each_backend([&] {
      for (const NDArray& input : {x, arranged(x, Arrangement::channels_last)}) {
        EXPECT_TRUE(same(pool(input), expected)) << shape;
      }
      EXPECT_TRUE(same(gradient_of(pool, x, dy), where(equal(x, expected), dy, 0))) << shape;
      EXPECT_TRUE(holds(pool(array_of({1, NAN, -3, -2}, {1, 2, 2})), {NAN, -2}));
    });
  }
  EXPECT_TRUE(throws([] { global_max_pool(ones({3})); }, "max_pool", "[3]"));
}

TEST(Functions, BinaryOnesCallTheirOperator) {
  const NDArray a = array_of({0, 5, -6, 3, 0, 7}, {6}, DType::i32);
  const NDArray b = array_of({0, 2, 4, 3, 1, 0}, {6}, DType::i32);
  const std::pair<const char*, decltype(&add)> rows[] = {{"subtract", subtract},
                                                         {"divide", divide},
                                                         {"minimum", minimum},
                                                         {"less_equal", less_equal},
                                                         {"greater_equal", greater_equal},
                                                         {"logical_and", logical_and},
                                                         {"logical_or", logical_or},
                                                         {"logical_xor", logical_xor},
                                                         {"bitwise_and", bitwise_and},
                                                         {"bitwise_or", bitwise_or},
                                                         {"bitwise_xor", bitwise_xor},
                                                         {"shift_left", shift_left},
                                                         {"shift_right", shift_right}};
  for (const auto& [op, function] : rows) {
    EXPECT_TRUE(same(function(a, b, {}), named(op, {a, b}))) << op;
  }
}

}  // namespace
}  // namespace tenon::testing
