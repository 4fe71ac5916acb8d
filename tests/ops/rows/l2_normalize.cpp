#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const AddRows l2_normalize_rows_added([] {
  Row row{"l2_normalize"};
  for (const int64_t size : {1, 15, 16, 17, 4100}) row.cases.push_back({{{{5, size}}}});
  for (const int axis : {0, 1, -2}) row.cases.push_back({{{{2, 17, 3, 5}}}, {{"axis", axis}}});
  row.cases.push_back({{{{9, 3}}}, {{"epsilon", 2.0}}});
  row.bad_cases = {{{{{2, 3}}}, {{"axis", 2}}, "axis 2"},
                   {{{{2, 3}}}, {{"epsilon", -1.0}}, "epsilon"},
                   {{indices({3}, 3)}, {}, "i64"}};
  return std::vector{row};
});

}  // namespace
}  // namespace tenon::testing
