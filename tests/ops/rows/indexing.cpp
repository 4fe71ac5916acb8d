#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const Input indexed_image{{2, 17, 3, 5}};

/// Indices in [-count, count).
Input any_sign(const Shape& shape, double count, DType dtype = DType::i64) {
  return {shape, -count, count, dtype};
}

Input index(int64_t value) { return exactly(from_vector<int64_t>({0, value}, {2, 1})); }

/// The cases with each reduction, and large ones that add.
std::vector<Case> scatters(const std::vector<Case>& small, const std::vector<Case>& large) {
  std::vector<Case> cases;
  for (const char* reduction : {"none", "add", "multiply", "min", "max"}) {
    for (Case one : small) {
      one.attributes.emplace_back("reduction", reduction);
      cases.push_back(one);
    }
  }
  for (Case one : large) {
    one.attributes.emplace_back("reduction", "add");
    cases.push_back(one);
  }
  return cases;
}

const AddRows indexing_rows_added([] {
  const Input matrix{{3, 4}};
  const Input zero_factors{.shape = {6}, .values = from_vector<double>({0, 2, 0, 3, 0, 5})};
  return std::vector<Row>{
      {"gather",
       {{{indexed_image, any_sign({4, 2}, 17)}, {{"axis", 1}}},
        {{indexed_image, any_sign({7}, 5, DType::i32)}, {{"axis", -1}}},
        {{indexed_image, indices({}, 2)}},
        {{indexed_image, indices({0}, 2)}},
        {{{{50, 129}}, indices({3, 101}, 50)}},
        {{{{3, 50}}, indices({12001}, 50)}, {{"axis", 1}}}},
       {{{matrix, index(3)}, {}, "index 3 is out of range"},
        {{matrix, index(-5)}, {{"axis", 1}}, "index -5 is out of range"},
        {{matrix, matrix}, {}, "indices"},
        {{matrix, index(0)}, {{"axis", 2}}, "axis"}},
       all_dtypes},
      {"gather_backward",
       {{{{{2, 4, 2, 17}}, any_sign({4, 2}, 5)}, {{"axis", 1}, {"size", 5}}},
        {{{{3, 7}}, indices({7}, 4)}, {{"axis", -1}, {"size", 4}}},
        {{{{303, 129}}, indices({303}, 301)}, {{"size", 301}}}},
       {{{{{2, 1, 4}}, index(3)}, {{"size", 3}}, "out of range"},
        {{matrix, indices({2}, 3)}, {{"size", 3}}, "dy"}}},
      {"gather_elements",
       {{{indexed_image, any_sign({2, 20, 3, 5}, 17)}, {{"axis", 1}}},
        {{indexed_image, any_sign({1, 16, 2, 9}, 5, DType::i32)}, {{"axis", -1}}},
        {{{{100, 129}}, indices({301, 128}, 100)}}},
       {{{matrix, index(3)}, {}, "out of range"},
        {{matrix, indices({3}, 3)}, {}, "rank"},
        {{matrix, indices({3, 5}, 3)}, {}, "longer"}},
       all_dtypes},
      {"gather_nd",
       {{{indexed_image, any_sign({4, 3, 2}, 2)}},
        {{indexed_image, any_sign({2, 6, 3}, 3, DType::i32)}, {{"batch_axes", 1}}},
        {{indexed_image, indices({2, 17, 1}, 3)}, {{"batch_axes", 2}}},
        {{matrix, indices({2, 0}, 3)}},
        {{{{20, 20, 129}}, indices({301, 2}, 20)}}},
       {{{matrix, index(3)}, {}, "out of range"},
        {{matrix, indices({2, 3}, 3)}, {}, "names 3 axes"},
        {{matrix, index(0)}, {{"batch_axes", 1}}, "batch axes"},
        {{matrix, index(0)}, {{"batch_axes", -1}}, "batch axes"}},
       all_dtypes},
      {"scatter_elements",
       scatters({{{indexed_image, any_sign({2, 9, 2, 5}, 17), {{2, 9, 2, 5}}}, {{"axis", 1}}},
                 {{{{4}}, exactly(from_vector<int32_t>({0, 0, 1, 1, 1, 2})), zero_factors}}},
                {{{{{301, 129}}, indices({40, 129}, 301), {{40, 129}}}},
                 {{{{301, 129}}, indices({200, 40}, 129), {{200, 40}}}, {{"axis", 1}}}}),
       {{{matrix, index(3), {{2, 1}}}, {}, "out of range"},
        {{matrix, index(1), {{2, 2}}}, {}, "updates"}},
       all_dtypes},
      {"scatter_nd",
       scatters({{{indexed_image, any_sign({5, 2}, 2), {{5, 3, 5}}}},
                 {{matrix, indices({3, 5, 1}, 4), {{3, 5}}}, {{"batch_axes", 1}}}},
                {{{{{301, 129}}, indices({200, 1}, 301), {{200, 129}}}},
                 {{{{3, 101, 129}}, indices({3, 9, 1}, 101), {{3, 9, 129}}}, {{"batch_axes", 1}}}}),
       {{{matrix, index(-4), {{2, 4}}}, {}, "out of range"},
        {{matrix, index(1), {{2, 3}}}, {}, "updates"}},
       all_dtypes},
      {"one_hot",
       {{{{{3, 5}, -17, 17}}, {{"classes", 17}}},
        {{{{3, 5}, 0, 4}}, {{"classes", 4}, {"axis", 1}, {"dtype", DType::boolean}}},
        {{{{9}, -9, 9}}, {{"classes", 3}, {"allow_out_of_range", true}, {"dtype", DType::f16}}},
        {{{{}, 0, 3}}, {{"classes", 3}, {"axis", 0}}},
        {{{{40}, 0, 1000}}, {{"classes", 1000}}}},
       {{{index(3)}, {{"classes", 3}}, "out of range"}, {{index(0)}, {}, "positive"}},
       {DType::i64, DType::i32}},
      {"nonzero",
       {{{indexed_image}},
        {{{{2, 17, 3, 5}, 0, 2, DType::u8}}},
        {{exactly(from_vector<float>({0.0F, -0.0F, 1e-30F, -2}))}},
        {{{{}}}},
        {{{{3, 101, 129}, -1, 2, DType::i32}}}},
       {{{absent()}, {}, ""}},
       all_dtypes},
  };
});

}  // namespace
}  // namespace tenon::testing
