#include "ops/table.hpp"
#include "support/arrays.hpp"
#include "tenon/block_formats.hpp"

namespace tenon::testing {
namespace {

const std::vector<DType> narrow_floats = {DType::f32, DType::bf16, DType::f16};

/// Seeded blocks in which every bit varies, but for those that would make an f16 field huge.
Input stored_blocks(BlockFormat format, int64_t rows, int64_t terms) {
  const auto [values, bytes] = block_size(format);
  const Shape shape{rows, terms / values * bytes};
  std::vector<uint8_t> data = seeded(shape, rows + terms, DType::u8, 0, 256).to_vector<uint8_t>();
  const bool has_two = format == BlockFormat::q4_1 || format == BlockFormat::q5_1 ||
                       format == BlockFormat::q4_k || format == BlockFormat::q5_k;
  for (size_t block = 0; block < data.size(); block += bytes) {
    uint8_t* const field = &data[block + (format == BlockFormat::q6_k ? bytes - 2 : 0)];
    for (int i = 0; i < (has_two ? 2 : 1); ++i) field[2 * i + 1] = (field[2 * i + 1] & 0x87) | 0x10;
  }
  return exactly(from_vector(data, shape));
}

Input any_bytes(const Shape& shape) { return {shape, 0, 256, DType::u8}; }

Attributes in_format(BlockFormat format) { return {{"format", std::string(to_string(format))}}; }

/// The arrays of a weight in bits4 or bits8: data, scales and zero points.
std::vector<std::pair<BlockFormat, std::vector<Input>>> weights_with_scales_apart() {
  return {{BlockFormat::bits4, {any_bytes({17, 3, 16}), {{17, 3}, -0.1, 0.1}, absent()}},
          {BlockFormat::bits4, {any_bytes({33, 5, 8}), {{33, 5}, -0.1, 0.1}, any_bytes({33, 3})}},
          {BlockFormat::bits4, {any_bytes({15, 3, 64}), {{15, 3}, -0.1, 0.1}, {{15, 3}, 5, 10}}},
          {BlockFormat::bits8, {any_bytes({16, 2, 32}), {{16, 2}, -0.01, 0.01}, absent()}},
          {BlockFormat::bits8,
           {any_bytes({17, 19, 16}), {{17, 19}, -0.01, 0.01}, any_bytes({17, 19})}}};
}

constexpr BlockFormat gguf_like[] = {BlockFormat::q4_0, BlockFormat::q4_1, BlockFormat::q5_0,
                                     BlockFormat::q5_1, BlockFormat::q8_0, BlockFormat::q4_k,
                                     BlockFormat::q5_k, BlockFormat::q6_k, BlockFormat::q4_z};

Row block_linear_row() {
  Row row{.op = "block_linear", .dtypes = narrow_floats};
  const auto unrounded = [](Attributes attributes) {
    attributes.emplace_back("round_x", false);
    return attributes;
  };
  for (const BlockFormat format : gguf_like) {
    const int64_t terms = block_size(format).values == 32 ? 288 : 512;
    row.cases.push_back({{{{terms}}, stored_blocks(format, 33, terms)}, in_format(format)});
    row.cases.push_back(
        {{{{7, terms}}, stored_blocks(format, 17, terms), {{17}}}, in_format(format)});
    row.cases.push_back(
        {{{{2, terms}}, stored_blocks(format, 15, terms)}, unrounded(in_format(format))});
  }
  for (const auto& [format, weight] : weights_with_scales_apart()) {
    const Shape& shape = weight[0].shape;
    const int64_t terms = shape[1] * shape[2] * (format == BlockFormat::bits4 ? 2 : 1);
    for (const Shape& x : {Shape{1, terms}, Shape{5, terms - 9}}) {
      const std::vector<Input> inputs{{x}, weight[0], absent(), absent(), weight[1], weight[2]};
      row.cases.push_back({inputs, in_format(format)});
      row.cases.push_back({inputs, unrounded(in_format(format))});
    }
  }
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 8, 17}) {
    row.cases.push_back({{{{rows, 19}}, {{35, 19}}, {{35}}, {{rows, 35}}}});
    row.cases.push_back(
        {{{{rows, 1, 64}}, stored_blocks(BlockFormat::q8_0, 35, 64), absent(), {{rows, 1, 35}}},
         in_format(BlockFormat::q8_0)});
  }
  row.cases.push_back({{{{3, 3}}, {{1, 3}, -2, 2, DType::bf16}}});
  row.cases.push_back(
      {{{{70, 256}}, stored_blocks(BlockFormat::q4_0, 130, 256)}, in_format(BlockFormat::q4_0)});
  const Input blocks = stored_blocks(BlockFormat::q4_0, 3, 64);
  const Attributes bits4 = in_format(BlockFormat::bits4);
  row.bad_cases = {
      {{{{2, 32}}, blocks}, in_format(BlockFormat::q4_0), "64 input features"},
      {{{{2, 64}}, blocks}, in_format(BlockFormat::q8_0), "34 bytes"},
      {{{{2, 64}}, blocks}, {}, "dense weight"},
      {{{{2, 64}, -2, 2, DType::f64}, blocks}, in_format(BlockFormat::q4_0), "f64"},
      {{{{2, 32}}, any_bytes({3, 1, 16})}, bits4, "needs scales"},
      {{{{2, 24}}, any_bytes({3, 1, 12}), absent(), absent(), {{3, 1}}}, bits4, "16, 32, 64"},
      {{{{2, 32}}, any_bytes({3, 2, 8}), absent(), absent(), {{3, 2}}, any_bytes({3, 2})},
       bits4,
       "zero_points"}};
  // Codes and offsets are summed apart, so an infinite scale gives NaN where it could give
  // infinity.
  for (Case& each : row.cases) {
    for (size_t i = 4; i < each.inputs.size(); ++i) each.inputs[i].differentiate = false;
    // Differences of a rounded x show its steps. Only a format, with no `round_x`, rounds it.
    each.inputs[0].differentiate = each.attributes.size() != 1;
  }
  return row;
}

Row block_linear_backward_row() {
  Row row{.op = "block_linear_backward", .dtypes = narrow_floats};
  for (const BlockFormat format : gguf_like) {
    const int64_t terms = block_size(format).values == 32 ? 288 : 768;
    row.cases.push_back({{{{9, 17}}, stored_blocks(format, 17, terms)}, in_format(format)});
  }
  for (const auto& [format, weight] : weights_with_scales_apart()) {
    const Shape& shape = weight[0].shape;
    Attributes attributes = in_format(format);
    attributes.emplace_back("features",
                            shape[1] * shape[2] * (format == BlockFormat::bits4 ? 2 : 1) - 9);
    row.cases.push_back({{{{3, shape[0]}}, weight[0], weight[1], weight[2]}, attributes});
  }
  row.cases.push_back({{{{35}}, {{35, 19}}}});
  row.cases.push_back({{{{2, 3, 1}}, {{1, 33}, -2, 2, DType::bf16}}});
  row.cases.push_back({{{{17, 273}}, {{273, 70}}}});
  row.cases.push_back({{{{515, 16}}, {{16, 32}}}});
  row.cases.push_back(
      {{{{20, 260}}, stored_blocks(BlockFormat::q4_k, 260, 256)}, in_format(BlockFormat::q4_k)});
  row.bad_cases = {{{{{2, 4}}, {{3, 8}}}, {}, "has 3 rows"},
                   {{{{2, 3}}, {{3, 8}}}, {{"features", 7}}, "features is 7"}};
  return row;
}

Row block_gather_row() {
  Row row{.op = "block_gather", .dtypes = narrow_floats, .takes_non_finite = false};
  const Input some = {{2, 3}, -15, 15, DType::i64};
  for (const BlockFormat format : gguf_like) {
    const int64_t terms = block_size(format).values == 32 ? 288 : 512;
    row.cases.push_back({{some, stored_blocks(format, 17, terms)}, in_format(format)});
  }
  for (const auto& [format, weight] : weights_with_scales_apart())
    row.cases.push_back({{some, weight[0], weight[1], weight[2]}, in_format(format)});
  row.cases.push_back({{{{}, 0, 35, DType::i32}, {{35, 19}}}});
  row.cases.push_back({{indices({300}, 40), {{40, 64}}}});
  row.bad_cases = {{{{{2}, 5, 6, DType::i64}, {{5, 4}}}, {}, "out of range"},
                   {{{{2}}, {{5, 4}}}, {}, "indices"}};
  return row;
}

Row quantize_blocks_row() {
  Row row{.op = "quantize_blocks", .dtypes = narrow_floats, .takes_non_finite = false};
  for (const BlockFormat format :
       {BlockFormat::q8_0, BlockFormat::q6_k, BlockFormat::q4_0, BlockFormat::q4_z}) {
    row.cases.push_back({{{{3, 512}}}, in_format(format)});
    row.cases.push_back({{{{256}, 0, 0}}, in_format(format)});
  }
  row.cases.push_back({{{{2, 150, 64}}}});
  row.bad_cases = {{{{{2, 33}}}, {}, "no multiple"},
                   {{{{2, 256}}}, in_format(BlockFormat::q4_k), "q4_k"},
                   {{{{32}, 1e7, 2e7}}, {}, "holds none above"}};
  return row;
}

const AddRows block_rows_added([] {
  return std::vector<Row>{block_linear_row(), block_linear_backward_row(), block_gather_row(),
                          quantize_blocks_row()};
});

}  // namespace
}  // namespace tenon::testing
