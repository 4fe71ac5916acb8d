#include <cmath>

#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Row rotary_row() {
  Row row{"rotary_embedding"};
  for (const bool interleaved : {false, true}) {
    const Attributes order{{"interleaved", interleaved}};
    for (const int64_t pairs : {1, 3, 8, 15, 16, 17})
      row.cases.push_back({{{{2, 3, 2 * pairs}}, {{2, 1, pairs}}, {{2, 1, pairs}}}, order});
    row.cases.push_back({{{{2, 3, 5, 21}}, {{5, 7}}, {{5, 7}}}, order});
    row.cases.push_back({{{{6}}, {{3}}, {{3}}}, order});
  }
  row.cases.push_back({{{{90, 4, 64}}, {{90, 1, 32}}, {{90, 1, 32}}}});
  row.bad_cases = {{{{{2, 5}}, {{3}}, {{3}}}, {}, "more angles"},
                   {{{{2, 6}}, {{3, 3}}, {{3, 3}}}, {}, "broadcast"},
                   {{{{2, 6}}, {{3}}, {{2}}}, {}, "sin"}};
  return row;
}

Input cache_of(int64_t heads, int64_t head_size, int64_t pages, DType dtype) {
  return {{2, heads, pages, 16 * head_size}, -2, 2, dtype};
}

/// `spans` has each sequence's past and rows.
Case attention_over(const std::vector<int64_t>& spans, const Shape& heads, DType dtype,
                    Attributes attributes = {}) {
  const int64_t sequences = std::ssize(spans) / 2;
  int64_t rows = 0;
  for (int64_t i = 0; i < sequences; ++i) rows += spans[2 * i + 1];
  const Input key{{rows, heads[1], heads[2]}};
  Case made{{{{rows, heads[0], heads[2]}}, key, key, exactly(from_vector(spans, {sequences, 2}))},
            std::move(attributes)};
  for (int64_t i = 0; i < sequences; ++i)
    made.inputs.push_back(
        cache_of(heads[1], heads[2], std::max<int64_t>((spans[2 * i] + 15) / 16, 1), dtype));
  return made;
}

Row cached_attention_row() {
  Row row{.op = "cached_attention", .dtypes = {DType::f32, DType::bf16, DType::f16}};
  for (const DType dtype : {DType::f16, DType::f32}) {
    row.cases.push_back(attention_over({0, 1}, {1, 1, 1}, dtype));
    row.cases.push_back(attention_over({0, 19}, {4, 2, 17}, dtype, {{"scale", 0.5}}));
    row.cases.push_back(attention_over({16, 1}, {3, 1, 64}, dtype));
    row.cases.push_back(attention_over({127, 3}, {5, 1, 15}, dtype));
    row.cases.push_back(attention_over({5, 2, 33, 0, 140, 1}, {2, 2, 8}, dtype));
    row.cases.push_back(attention_over({250, 20}, {2, 1, 6}, dtype, {{"window", 130}}));
    row.cases.push_back(attention_over({120, 17}, {1, 1, 16}, dtype, {{"window", 2}}));
  }
  row.cases.push_back(attention_over({700, 1}, {8, 1, 80}, DType::f16));
  row.cases.push_back(attention_over({100, 150, 3, 20}, {6, 2, 32}, DType::f16));
  row.cases.push_back(attention_over({3, 2}, {50, 1, 4}, DType::f16));
  const auto changed = [](size_t input, const Input& to) {
    std::vector<Input> inputs = attention_over({5, 2}, {4, 2, 8}, DType::f16).inputs;
    inputs[input] = to;
    return inputs;
  };
  const auto spans = [](int64_t past, int64_t rows) {
    return exactly(from_vector<int64_t>({past, rows}, {1, 2}));
  };
  row.bad_cases = {{changed(3, spans(17, 2)), {}, "room for 16"},
                   {changed(3, spans(5, 1)), {}, "accounts for 1"},
                   {changed(0, {{2, 3, 8}}), {}, "multiple"},
                   {changed(4, cache_of(2, 8, 1, DType::bf16)), {}, "f16 or f32"},
                   {changed(4, cache_of(1, 8, 1, DType::f16)), {}, "shape"},
                   {changed(3, spans(5, 2)), {{"window", -1}}, "window"}};
  return row;
}

Row write_to_cache_row() {
  Row row{.op = "write_to_cache", .dtypes = {DType::f32, DType::bf16, DType::f16}};
  const auto writing = [](const Shape& rows, int64_t position, int64_t pages, DType dtype) {
    return std::vector<Input>{cache_of(rows[1], rows[2], pages, dtype),
                              {rows},
                              {rows},
                              exactly(full({}, position, DType::i64))};
  };
  for (const DType dtype : {DType::f32, DType::f16}) {
    row.cases.push_back({writing({1, 1, 1}, 15, 1, dtype)});
    row.cases.push_back({writing({19, 2, 17}, 13, 2, dtype)});
    row.cases.push_back({writing({200, 3, 32}, 5, 14, dtype)});
  }
  row.bad_cases = {{writing({2, 1, 4}, 15, 1, DType::f16), {}, "room for 16"},
                   {writing({2, 1, 4}, -1, 1, DType::f16), {}, "position -1"}};
  return row;
}

Row sample_row() {
  Row row{.op = "sample", .takes_non_finite = false};
  const Input draw = indices({}, 1000000);
  for (const int64_t size : {1, 15, 16, 17, 300}) {
    const Input logits{{9, size}, -4, 4};
    for (const Attributes& options : {Attributes{},
                                      {{"temperature", 0.0}},
                                      {{"temperature", 0.001}},
                                      {{"top_k", 16}, {"temperature", 2.0}},
                                      {{"top_p", 0.95}},
                                      {{"top_k", 5}, {"top_p", 0.7}}}) {
      row.cases.push_back({{logits, draw}, options});
    }
  }
  row.cases.push_back({{{{5}}, draw}});
  row.cases.push_back({{{{2, 3, 5000}}, draw}, {{"top_p", 0.9}}});
  row.bad_cases = {{{{{3}}, draw}, {{"temperature", -1.0}}, "temperature"},
                   {{{{3}}, draw}, {{"top_p", 0.0}}, "top_p"},
                   {{{{3}}, draw}, {{"top_k", -1}}, "top_k"},
                   {{exactly(from_vector<float>({1, NAN})), draw}, {}, "NaN"},
                   {{exactly(full({3}, -HUGE_VAL)), draw}, {}, "minus infinity"}};
  return row;
}

const AddRows decoding_rows_added([] {
  return std::vector<Row>{rotary_row(), cached_attention_row(), write_to_cache_row(), sample_row()};
});

}  // namespace
}  // namespace tenon::testing
