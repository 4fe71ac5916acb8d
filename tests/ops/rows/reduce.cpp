#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Row reduction(const std::string& name, const std::vector<DType>& dtypes, double low = -2,
              double high = 2) {
  Row row{name, {}, {}, dtypes};
  const auto add = [&](const Shape& shape, const Dims& axes, bool keep_dims = false) {
    // Which axes oneDNN has fast code for depends on the layout.
    row.cases.push_back({{{shape, low, high}}, {{"axes", axes}, {"keep_dims", keep_dims}}, false});
  };
  const Shape image = {2, 17, 3, 5};
  add(image, {});
  add(image, {1});
  add(image, {-1}, true);
  add(image, {2, 3}, true);
  add(image, {3, 0, 2});
  add({}, {});
  add({3, 1, 16}, {1});
  add({3, 131}, {1});
  add({131, 15}, {0});
  if (name != "prod") {
    add({40000}, {});
    add({4, 16, 25, 25}, {0, 2, 3});
    add({1, 31, 35, 35}, {1});
  }
  row.bad_cases = {{{{{2, 3}}}, {{"axes", {2}}}, "axis 2"},
                   {{{{2, 3}}}, {{"axes", {1, -1}}}, "-1"}};
  if (dtypes == floats) row.bad_cases.push_back({{indices({3}, 3)}, {}, "i64"});
  if (name.starts_with("arg")) {
    row.cases.push_back({{{{3, 131}, 0, 2}}, {{"axes", {1}}, {"last", true}}});
    row.cases.push_back({{{image, 0, 2}}, {{"axes", {1}}, {"last", true}}});
    row.bad_cases.push_back({{{{2, 0}}}, {{"axes", {1}}}, "no elements"});
  } else {
    add({2, 0, 3}, {1});
  }
  return row;
}

const AddRows reduce_rows_added([] {
  std::vector<Row> all = {reduction("mean", floats), reduction("logsumexp", floats),
                          reduction("l1_norm", floats), reduction("l2_norm", floats),
                          reduction("prod", all_dtypes, 0.6, 1.4)};
  for (const char* name : {"sum", "max", "min", "any", "all", "argmax", "argmin"}) {
    all.push_back(reduction(name, all_dtypes));
  }
  return all;
});

}  // namespace
}  // namespace tenon::testing
