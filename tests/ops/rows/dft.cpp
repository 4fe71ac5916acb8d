#include "ops/table.hpp"

namespace tenon::testing {
namespace {

// A NaN or an infinity reaches other frequencies in a fast transform than in the definition.
const AddRows dft_rows_added([] {
  Row row{.op = "dft", .takes_non_finite = false};
  const Attribute inverse{"inverse", true};
  const Attribute onesided{"onesided", true};
  // Each radix, and primes that have none.
  for (const int64_t length : {1, 2, 3, 8, 20, 31, 37, 77, 120, 134}) {
    row.cases.push_back({{{{2, length, 2}}}, {{"inverse", length % 2 == 0}}});
    row.cases.push_back({{{{length, 3, 1}}}, {{"axis", 0}, onesided}});
  }
  row.cases.push_back({{{{17, 6, 1}}}});
  row.cases.push_back({{{{3, 5, 2, 1}}}, {{"axis", 1}, inverse, {"length", 9}}});
  row.cases.push_back({{{{3, 12, 2}}}, {{"length", 7}}});
  row.cases.push_back({{{{3, 0, 2}}}, {{"length", 4}}});
  for (const int64_t length : {0, 5, 8, 15, 41})
    row.cases.push_back({{{{3, 6, 2}}}, {inverse, onesided, {"length", length}}});
  row.cases.push_back({{{{70, 128, 1}}}, {onesided}});
  row.bad_cases = {{{{{4, 3}}}, {}, "size 1 or 2"},
                   {{{{4, 2}}}, {{"axis", 1}}, "cannot be transformed"},
                   {{{{4, 2}}}, {onesided}, "needs a real"},
                   {{{{4, 1}}}, {onesided, inverse}, "needs a complex"},
                   {{{{4, 1}}}, {{"length", -1}}, "positive"}};
  return std::vector<Row>{row};
});

}  // namespace
}  // namespace tenon::testing
