#include "ops/table.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Rows that rise and have ties, in the dtype that the suite tries.
Input rising(const Shape& shape) {
  return {.shape = shape, .values = sort(floor(rand(shape, 1) * 6))};
}

// A NaN in the middle of a row would leave it unsorted.
const AddRows search_sorted_rows_added([] {
  Row row{.op = "searchsorted", .dtypes = all_dtypes, .takes_non_finite = false};
  for (const char* side : {"left", "right"}) {
    for (const int64_t length : {1, 2, 15, 16, 17})
      row.cases.push_back({{rising({length}), {{3, 5}, 0, 7}}, {{"side", side}}});
    row.cases.push_back({{rising({2, 3, 9}), {{2, 3, 400}, 0, 7}}, {{"side", side}}});
  }
  row.cases.push_back({{rising({5}), {{}}}});
  row.bad_cases = {{{{{2, 3}}, {{3, 3}}}, {}, "a row for each"},
                   {{{{}}, {{3}}}, {}, "sorted"},
                   {{{{3}}, {.shape = {3}, .dtype = DType::i64}}, {}, "i64"}};
  return std::vector<Row>{row};
});

}  // namespace
}  // namespace tenon::testing
