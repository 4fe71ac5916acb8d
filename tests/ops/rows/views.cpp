#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Row copy_row() {
  // A copy's dtype is an attribute, so each target needs a case.
  std::vector<Case> cases = {
      {{{{2, 17, 3, 5}}}},
      {{{{2, 17, 3, 5}}}, {{"strides", {255, 1, 85, 17}}}},
      {{{{2, 17, 3, 5}}}, {{"strides", {360, 120, 40, 8}}, {"block_axis", 1}, {"block_size", 8}}},
      {{{{15, 33}}}, {{"strides", {1, 15}}}},
      {{{{}}}},
      {{{{0, 3}}}},
      {{{{2, 33, 40, 41}}}, {{"strides", {54120, 1, 1353, 33}}}},
  };
  for (const DType dtype : all_dtypes) {
    if (dtype != DType::f32) cases.push_back({{{{3, 17}, -100, 100}}, {{"dtype", dtype}}});
  }
  for (Case& one : cases) one.on_onednn = false;
  return {"copy", cases, {{{{{2, 3}}}, {{"strides", {1, 2, 3}}}, ""}}, all_dtypes};
}

const AddRows views_rows_added([] {
  const Input image{{2, 17, 3, 4}};
  return std::vector<Row>{
      copy_row(),
      {"reshape",
       {{{image}, {{"shape", {2, -1}}}},
        {{image}, {{"shape", {2, 17, 12}}}},
        {{image}, {{"shape", {34, 1, 2, 6}}}},
        {{{{1, 1}}}, {{"shape", Dims{}}}},
        {{{{0, 4}}}, {{"shape", {2, 0, 2}}}}},
       {{{image}, {{"shape", {5, -1}}}, "[5, -1]"}, {{image}, {{"shape", {-1, -1}}}, "-1"}},
       all_dtypes},
      {"transpose",
       {{{image}}, {{image}, {{"order", {0, 2, 3, 1}}}}, {{image}, {{"order", {-1, 0, 2, 1}}}}},
       {{{image}, {{"order", {0, 1}}}, "[0, 1]"}, {{image}, {{"order", {0, 1, 1, 2}}}, "1"}},
       all_dtypes},
      {"slice",
       {{{image}, {{"axis", 1}, {"start", 3}, {"stop", 16}}},
        {{image}, {{"axis", 1}, {"start", 8}, {"step", 3}}},
        {{image}, {{"axis", -1}, {"start", -3}, {"stop", -1}}},
        {{image}, {{"start", 1}}},
        {{image}, {{"axis", 2}, {"start", 2}, {"stop", 1}}}},
       {{{image}, {{"step", 0}}, "step"}, {{image}, {{"axis", 4}}, "axis"}},
       all_dtypes},
      {"broadcast_to",
       {{{{{2, 17, 1, 4}}}, {{"shape", {2, 17, 3, 4}}}},
        {{{{17, 1, 1}}}, {{"shape", {2, 17, 3, 4}}}},
        {{{{}}}, {{"shape", {15}}}},
        {{image}, {{"shape", image.shape}}}},
       {{{image}, {{"shape", {2, 16, 3, 4}}}, "[2, 16, 3, 4]"}},
       all_dtypes},
  };
});

}  // namespace
}  // namespace tenon::testing
