#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const Input moved_image{{2, 17, 3, 5}};
const Input large_image{{2, 33, 26, 30}};

Row concat_row() {
  return {"concat",
          {{{moved_image, {{2, 15, 3, 5}}, {{2, 1, 3, 5}}}, {{"axis", 1}}, false},
           {{{{2, 16, 3, 5}}, {{2, 32, 3, 5}}}, {{"axis", -3}}},
           {{moved_image, moved_image}},
           {{moved_image, {{2, 17, 3, 1}}}, {{"axis", -1}}, false},
           {{moved_image, {{2, 17, 0, 5}}, {{2, 17, 2, 5}}}, {{"axis", 2}}},
           {{{{5, 1}}, {{5, 1}}, {{5, 1}}}, {{"axis", 1}}, false},
           {{{{1, 1}}}, {}, false},
           {{{{15}}, {{17}}}},
           {{large_image, {{2, 7, 26, 30}}}, {{"axis", 1}}}},
          {{{moved_image, {{2, 17, 4, 5}}}, {{"axis", 1}}, "part 1 has shape [2, 17, 4, 5]"},
           {{moved_image, {{2, 17}}}, {{"axis", 3}}, "part 1 has shape [2, 17]"},
           {{moved_image, indices({2, 17, 3, 5}, 3)}, {}, "i64"},
           {{moved_image, moved_image}, {{"axis", 4}}, "axis"}},
          all_dtypes};
}

Row pad_row() {
  std::vector<Case> cases = {
      {{moved_image}, {{"padding", {1, 2}}, {"value", 3.0}}},
      {{moved_image}, {{"padding", {0, 1, 0, 0}}, {"padding_end", {1, -3, 0, 0}}}},
      {{{{2, 1, 3, 5}}}, {{"padding", {2, 0, 0}}, {"value", -300.5}}},
      {{{{3, 4}}}, {{"padding", {-4}}, {"padding_end", {2}}, {"value", 1.0}}},
      {{{{0, 4}}}, {{"padding", {1, 1}}, {"value", 2.0}}},
      {{moved_image}},
      {{{{}}}},
      {{large_image}, {{"padding", {1, 1}}}},
      {{large_image}, {{"padding", {3, 3}}, {"mode", "reflect"}}},
  };
  for (const char* mode : {"reflect", "edge", "wrap"}) {
    cases.push_back(
        {{moved_image}, {{"padding", {2, 1}}, {"padding_end", {0, 4}}, {"mode", mode}}});
    cases.push_back(
        {{{{3, 1, 6}}}, {{"padding", {8, 2, -2}}, {"padding_end", {-1, 1, 11}}, {"mode", mode}}});
    cases.push_back({{{{3, 1}}}, {{"padding", {3}}, {"mode", mode}}});
  }
  return {"pad",
          cases,
          {{{{{3}}}, {{"padding", {1, 1}}}, "more values"},
           {{{{3}}}, {{"padding", {-2}}}, "removes more"},
           {{{{3}}}, {{"padding", Dims{INT64_MIN}}}, "removes more"},
           {{{{3}}}, {{"padding", Dims{INT64_MAX}}}, ""},
           {{{{0}}}, {{"padding", {1}}, {"mode", "edge"}}, "no element left"}},
          all_dtypes};
}

Row blocks_row(const char* op, const Shape& by_two, const Shape& by_nine, const Shape& big) {
  std::vector<Case> cases = {{{{by_two}}}, {{{big}}, {{"block_size", 2}}}};
  for (const char* order : {"blocks_first", "channels_first"}) {
    cases.push_back({{{by_two}}, {{"block_size", 2}, {"order", order}}});
    cases.push_back({{{by_nine}}, {{"block_size", 9}, {"order", order}}});
  }
  return {op,
          cases,
          {{{moved_image}, {{"block_size", 2}}, "do not divide"},
           {{moved_image}, {{"block_size", 0}}, "positive"},
           {{{{4, 4}}}, {{"block_size", 2}}, "rank"}},
          all_dtypes};
}

Row triangle_row() {
  std::vector<Case> cases = {{{large_image}}};
  for (const bool upper : {true, false}) {
    for (const int64_t diagonal : Dims{0, 2, -1, INT64_MAX, INT64_MIN}) {
      cases.push_back({{{{2, 4, 5}}}, {{"diagonal", diagonal}, {"upper", upper}}});
    }
  }
  return {"triangle", cases, {{{{{3}}}, {}, "rank"}}, all_dtypes};
}

Row totals_row(const char* op, const std::vector<DType>& dtypes, const Input& long_lines) {
  return {op,
          {{{moved_image}, {{"axis", 1}}},
           {{moved_image}, {{"axis", -1}, {"exclusive", true}}},
           {{moved_image}, {{"reverse", true}}},
           {{long_lines}, {{"exclusive", true}, {"reverse", true}}},
           {{{{1}}}},
           {{large_image}, {{"axis", 2}}}},
          {{{moved_image}, {{"axis", 4}}, "axis"}, {{{{3}, 0, 2, DType::boolean}}, {}, "bool"}},
          dtypes};
}

const AddRows movement_rows_added([] {
  return std::vector<Row>{
      concat_row(),
      pad_row(),
      {"flip",
       {{{moved_image}},
        {{moved_image}, {{"axes", {1}}}},
        {{moved_image}, {{"axes", {-1, 0}}}},
        {{{{1, 2, 1}}}},
        {{large_image}, {{"axes", {3}}}}},
       {{{moved_image}, {{"axes", {4}}}, "axis"}, {{moved_image}, {{"axes", {1, -3}}}, ""}},
       all_dtypes},
      blocks_row("depth_to_space", {2, 20, 3, 2}, {1, 162, 1, 2}, {2, 32, 26, 30}),
      blocks_row("space_to_depth", {2, 5, 6, 4}, {1, 2, 9, 18}, large_image.shape),
      triangle_row(),
      totals_row("cumsum", numbers, {{3, 300}, -100, 100}),
      totals_row("cumprod", numbers, {{3, 300}, 0.9, 1.1}),
      totals_row("logcumsumexp", floats, {{3, 300}, -100, 100}),
      {"bitcast",
       {{{{moved_image.shape, 1, 9, DType::f32}}, {{"dtype", "i32"}}},
        {{{large_image.shape, 0, 1e9, DType::u32}}, {{"dtype", "f32"}}},
        {{{{17}, -9, 9, DType::bf16}}, {{"dtype", "i16"}}},
        {{{{17}, 0, 30000, DType::u16}}, {{"dtype", "f16"}}},
        {{{{3, 5}, -9, 9, DType::i64}}, {{"dtype", "u64"}}},
        {{{{}, 0, 2, DType::boolean}}, {{"dtype", "i8"}}}},
       {{{moved_image}, {{"dtype", "i64"}}, "size differs"},
        {{{{3}, 0, 2, DType::u8}}, {{"dtype", "bool"}}, "must not be bool"}},
       {DType::f32},
       /*takes_non_finite=*/false},
      {"top_k",
       {{{moved_image}, {{"k", 3}, {"axis", 1}}},
        {{moved_image}, {{"k", 5}, {"largest", false}}},
        {{{{3, 300}}}, {{"k", 4}}},
        {{{{300, 2}}}, {{"k", 1}, {"axis", 0}, {"largest", false}}},
        {{moved_image}, {{"k", 0}}},
        {{{{3, 90}}}, {{"k", 90}}},
        {{{{2, 3000}, -100, 100}}, {{"k", 3000}, {"largest", false}}},
        {{{{70, 2}, -100, 100}}, {{"k", 33}, {"axis", 0}, {"largest", false}}},
        {{{{2, 64}, -1000, 1000}}, {{"k", 40}}},
        {{{{16, 1000}}}, {{"k", 20}}}},
       {{{moved_image}, {{"k", 6}}, "k is 6"}, {{moved_image}, {{"k", -1}}, "k is -1"}},
       all_dtypes},
  };
});

}  // namespace
}  // namespace tenon::testing
