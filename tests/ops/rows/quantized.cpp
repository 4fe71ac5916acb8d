// Scales are powers of two and addends are whole, so that kernels owe the reference's very bytes.

#include <cmath>

#include "ops/table.hpp"
#include "support/arrays.hpp"

namespace tenon::testing {
namespace {

constexpr DType u8 = DType::u8;
constexpr DType i8 = DType::i8;

Input bytes(const Shape& shape, DType dtype) {
  return {shape, dtype == u8 ? 0.0 : -128.0, dtype == u8 ? 256.0 : 128.0, dtype};
}

Input fixed(const NDArray& values) {
  Input input = exactly(values);
  input.differentiate = false;
  return input;
}

Input scale(int exponent, const Shape& shape = {}) {
  std::vector<double> values(shape.product());
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::ldexp(1.0, exponent - i % 3);
  return fixed(array_of(values, shape));
}

Input zero(double value, DType dtype) { return fixed(array_of({value}, {}, dtype)); }
Input whole(const Shape& shape) {
  return fixed(seeded(shape, 5, DType::i32, -40, 40).astype(DType::f32));
}

/// A layer in each way of quantising it.
void add_cases(Row& row, const Shape& x, const Shape& weight, const Shape& y, int64_t channels,
               const Attributes& attributes = {}) {
  const auto add = [&](std::vector<Input> inputs, const Attributes& more = {}) {
    Attributes all = attributes;
    all.insert(all.end(), more.begin(), more.end());
    // oneDNN declines all of them on a CPU without VNNI.
    row.cases.push_back({std::move(inputs), all, false});
  };
  const Input none = absent();
  const Input scales = scale(-7, {channels});
  add({bytes(x, u8), bytes(weight, i8), scale(-3), zero(7, u8), scales, none, whole({channels}),
       none, none, none, scale(0), zero(100, u8)},
      {{"activation", "relu"}});
  add({bytes(x, i8), bytes(weight, u8), none, zero(-3, i8), none, bytes({channels}, u8)});
  if (y.product() > 8192) return;
  add({bytes(x, i8), bytes(weight, i8), scale(-3), none, scale(-7), none, none, {y}},
      {{"activation", "gelu"}});
  add({bytes(x, u8), bytes(weight, u8), scale(-3), zero(120, u8), scales, zero(131, u8), none,
       bytes(y, i8), scale(-1), zero(5, i8), scale(1), zero(-6, i8)},
      {{"activation", "clip"}, {"alpha", -90.5}, {"beta", 60.0}});
  // The inner zero point is even, since oneDNN adds it before it rounds a tie.
  add({bytes(x, u8), bytes(weight, i8), scale(-3), zero(126, u8), scales, none, whole({channels}),
       bytes(y, u8), scale(-1), zero(90, u8), scale(0), zero(3, u8), scale(-1), zero(130, u8)},
      {{"activation", "relu"}});
}

Row layer_row(const std::string& op, const Shape& x, const Shape& weight) {
  const Input none = absent();
  const Input a = bytes(x, u8);
  const Input b = bytes(weight, i8);
  return {op,
          {},
          {{{a, {weight}}, {}, "weight must be u8 or i8"},
           {{a, b, scale(0, {2})}, {}, "x_scale must have one value"},
           {{a, b, scale(0), zero(0, i8)}, {}, "x_zero_point"},
           {{a, b, scale(0), none, scale(0, {7})}, {}, "weight_scale"},
           {{a, b, none, none, none, none, none, none, none, none, scale(0)}, {}, "i32 sums"},
           {{a, b, scale(0), none, none, none, {{7}}}, {}, "bias"},
           {{a, b, scale(0), none, none, none, none, none, scale(0)}, {}, "need a residual"},
           {{a, b, scale(0), none, none, none, none, none, none, none, scale(0), none, scale(0)},
            {},
            "inner_scale needs"}},
          {DType::f32},
          false};
}

Row quantized_conv_row() {
  Row row = layer_row("quantized_conv", {1, 4, 5, 5}, {6, 4, 3, 3});
  const auto add = [&](const Shape& x, const Shape& weight, const Shape& y, const Attributes& a) {
    add_cases(row, x, weight, y, y[1], a);
  };
  add({2, 17, 4, 5}, {15, 17, 3, 3}, {2, 15, 4, 5}, {{"padding", {1}}});
  add({1, 3, 12, 11}, {16, 3, 5, 5}, {1, 16, 6, 6}, {{"stride", {2}}, {"padding", {2}}});
  add({2, 16, 3, 5}, {81, 16, 1, 1}, {2, 81, 3, 5}, {});
  add({2, 8, 4, 5}, {33, 8, 1, 1}, {2, 33, 2, 3}, {{"stride", {2}}});
  add({2, 4, 19}, {6, 2, 3}, {2, 6, 6},
      {{"stride", {3}}, {"padding_end", {2}}, {"dilation", {2}}, {"groups", 2}});
  add({1, 2, 4, 5, 6}, {3, 2, 2, 3, 2}, {1, 3, 3, 3, 4},
      {{"stride", {1, 2, 1}}, {"padding", {0, 1, 0}}, {"dilation", {1, 1, 2}}});
  add({2, 70, 4, 5}, {70, 1, 3, 3}, {2, 70, 4, 5}, {{"padding", {1}}, {"groups", 70}});
  add({1, 2, 2, 3}, {2, 2, 2, 2}, {1, 2, 7, 8}, {{"padding", {3}}});
  add({1, 12, 25, 23}, {20, 12, 3, 3}, {1, 20, 25, 23}, {{"padding", {1}}});
  return row;
}

Row quantized_linear_row() {
  Row row = layer_row("quantized_linear", {2, 4}, {6, 4});
  add_cases(row, {2, 7, 17}, {15, 17}, {2, 7, 15}, 15);
  add_cases(row, {1}, {1, 1}, {1}, 1);
  add_cases(row, {27, 132}, {177, 132}, {27, 177}, 177);
  const Input none = absent();
  for (const int64_t rows : {1, 7}) {
    row.cases.push_back(
        {{{{rows, 35}}, bytes({67, 35}, i8), none, none, scale(-7, {67})}, {}, false});
    row.cases.push_back({{{{rows, 16}},
                          bytes({17, 16}, u8),
                          none,
                          none,
                          scale(-7),
                          bytes({17}, u8),
                          {{17}},
                          {{rows, 17}}},
                         {{"activation", "relu"}},
                         false});
  }
  row.bad_cases.push_back(
      {{bytes({1, 40000}, u8), bytes({1, 40000}, i8), scale(0)}, {}, "overflow"});
  return row;
}

Row quantized_matmul_row() {
  Row row = layer_row("quantized_matmul", {2, 4}, {4, 6});
  add_cases(row, {2, 1, 7, 17}, {3, 17, 15}, {2, 3, 7, 15}, 15);
  add_cases(row, {16}, {2, 16, 65}, {2, 65}, 65);
  add_cases(row, {3, 5}, {5}, {3}, 1);
  return row;
}

/// `quantizes` says on which side the integers are.
Row affine_row(const std::string& op, bool quantizes) {
  const auto x = [&](const Shape& shape, DType dtype) {
    return quantizes ? Input{shape, -40, 40} : bytes(shape, dtype);
  };
  const Input steps{{17}, 0.1, 0.3, DType::f32, {}, false, false};
  return {op,
          {{{x({2, 17, 3, 5}, u8), scale(-2), zero(121, u8)}},
           {{x({33000}, i8), scale(-2), zero(-5, i8)}},
           {{x({15}, u8), scale(-2)}},
           {{x({2, 17, 19}, i8), steps, bytes({17}, i8)}},
           {{x({3, 17}, u8), steps, bytes({17}, u8)}, {{"axis", -1}}},
           {{x({2, 17}, DType::i32), steps, bytes({17}, DType::i32)}},
           {{x({3, 37}, i8), scale(-1, {3, 3}), bytes({3, 3}, i8)}, {{"block_size", 16}}},
           {{x({2, 5, 3}, u8), scale(-1, {2, 3, 3})}, {{"block_size", 2}}}},
          {{{x({2, 3}, u8), scale(0, {2})}, {}, "needs one scale or [3]"},
           {{x({2, 3}, u8), scale(0, {3}), zero(0, u8)}, {}, "zero_point"},
           {{x({2, 3}, u8), scale(0, {3})}, {{"axis", 2}}, "axis"},
           {{x({2, 3}, u8), scale(0)}, {{"block_size", -1}}, "block_size"},
           {{x({2, 3}, DType::i64), scale(0), zero(0, DType::i64)}, {}, "u8, i8 or i32"}},
          {DType::f32}};
}

const AddRows quantized_rows_added([] {
  const Input none = absent();
  const Shape image{2, 17, 5, 7};
  return std::vector<Row>{
      quantized_conv_row(),
      quantized_linear_row(),
      quantized_matmul_row(),
      affine_row("quantize_affine", true),
      affine_row("dequantize_affine", false),
      {"dynamic_quantize",
       {{{{image}}}, {{{{15}, 1, 3}}}, {{{{16}, -3, -1}}}, {{{{3}, 0, 0}}}, {{{{40000}}}}},
       {{{bytes({3}, u8)}, {}, "f32"}},
       {DType::f32}},
      {"quantized_add",
       {{{bytes(image, u8), scale(-2), zero(9, u8), bytes(image, i8), scale(-1), zero(-4, i8),
          scale(-1), zero(31, u8)},
         {{"activation", "relu"}}},
        {{bytes({33000}, i8), scale(0), none, bytes({33000}, i8), scale(0), none, scale(1),
          zero(-3, i8)}},
        {{bytes({15}, u8), scale(0), zero(128, u8), none, none, none, scale(-1)}}},
       {{{bytes({3}, u8), scale(0), none, bytes({4}, u8)}, {}, "shape"},
        {{bytes({3}, u8), scale(0)}, {{"activation", "gelu"}}, "relu or clip"}},
       {DType::f32}},
      {"quantized_avg_pool",
       {{{bytes(image, u8), scale(-2), zero(9, u8), scale(-3), zero(-100, i8)}},
        {{bytes(image, i8), scale(0), none, scale(0), zero(127, u8)},
         {{"kernel", {3, 2}}, {"stride", {2}}, {"padding", {1}}}},
        {{bytes({1, 3, 4, 4, 4}, u8), scale(0), zero(50, u8)},
         {{"kernel", {2, 2, 2}}, {"padding", {1}}, {"count_padding", false}}}},
       {{{{image}, scale(0)}, {}, "u8 or i8"}},
       {DType::f32}},
  };
});

}  // namespace
}  // namespace tenon::testing
