#include <cmath>

#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const Input sampled_image{{2, 17, 5, 6}};

/// With `backward`, each case also has the gradient of its result.
Row grid_row(const char* op, bool backward) {
  std::vector<Case> cases = {{{{{2, 3, 7}}, {{2, 9, 1}}}},
                             {{{{2, 33, 20, 21}}, {{2, 16, 17, 2}, -1, 1}}},
                             {{{{1, 40, 30, 31}}, {{1, 9, 9, 2}, -1, 1}}}};
  bool align = false;
  for (const char* mode : {"linear", "nearest", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      cases.push_back({{sampled_image, {{2, 3, 4, 2}, -3, 3}},
                       {{"mode", mode}, {"padding_mode", padding}, {"align_corners", align}}});
      align = !align;
    }
    cases.push_back(
        {{{{1, 2, 3, 1, 4}}, {{1, 2, 3, 2, 3}}}, {{"mode", mode}, {"padding_mode", "reflection"}}});
  }
  std::vector<BadCase> bad_cases = {{{sampled_image, {{2, 3, 4, 3}}}, {}, "2 coordinates"},
                                    {{sampled_image, {{1, 3, 4, 2}}}, {}, "2 images"},
                                    {{{{2, 17, 0, 6}}, {{2, 3, 4, 2}}}, {}, "no pixels"}};
  if (!backward) return {op, cases, bad_cases};

  for (Case& one : cases) {
    const Shape& grid = one.inputs[1].shape;
    one.inputs.insert(
        one.inputs.begin(),
        Input{one.inputs[0].shape.slice(0, 2).joined(grid.slice(1, grid.size() - 1))});
  }
  return {op, cases, {{{sampled_image, sampled_image, {{2, 3, 4, 2}}}, {}, "dy"}}};
}

Row roi_row(const char* op, bool backward) {
  const auto fixed = [](Input input) {
    input.differentiate = false;
    return input;
  };
  const Input regions = fixed({{6, 4}, -3, 9});
  const Input huge =
      fixed({.shape = {1, 4}, .values = from_vector<float>({-6e4, 1, 6e4, 4}, {1, 4})});
  std::vector<Case> cases = {{{sampled_image, huge, indices({1}, 2)}},
                             {{{{1, 70, 24, 25}}, fixed({{9, 4}, 0, 48}), indices({9}, 1)},
                              {{"spatial_scale", 0.5}, {"aligned", false}}}};
  for (const char* pooling : {"average", "max"}) {
    cases.push_back({{sampled_image, regions, indices({6}, 2)}, {{"pooling", pooling}}});
    cases.push_back({{{{2, 65, 3, 4}}, regions, {{6}, -2, 2, DType::i32}},
                     {{"pooling", pooling}, {"sampling_ratio", 5}, {"aligned", false}}});
  }
  for (Case& one : cases) {
    one.attributes.emplace_back("size", Dims{2, 3});
    if (backward)
      one.inputs.insert(one.inputs.begin(),
                        Input{{one.inputs[1].shape[0], one.inputs[0].shape[1], 2, 3}});
  }

  const Input not_finite{.shape = {1, 4}, .values = from_vector<float>({0, 0, NAN, 1}, {1, 4})};
  std::vector<BadCase> bad_cases = {
      {{sampled_image, {{1, 4}}, exactly(from_vector<int64_t>({2}))}, {}, "out of range"},
      {{sampled_image, not_finite, indices({1}, 2)}, {}, "not finite"},
      {{sampled_image, {{1, 5}}, indices({1}, 2)}, {}, "regions"},
      {{sampled_image, {{1, 4}}, indices({1}, 2)}, {{"size", {0, 1}}}, "size"}};
  for (BadCase& one : bad_cases) {
    if (backward) one.inputs.insert(one.inputs.begin(), Input{{1, 17, 1, 1}});
  }
  return {op, cases, bad_cases};
}

const AddRows sampling_rows_added([] {
  const Input boxes{{2, 33, 4}, 0, 4};
  const Input scores{{2, 3, 33}};
  return std::vector<Row>{
      grid_row("grid_sample", false),
      grid_row("grid_sample_backward", true),
      roi_row("roi_align", false),
      roi_row("roi_align_backward", true),
      {"non_max_suppression",
       {{{boxes, scores}},
        {{boxes, scores}, {{"iou_threshold", 0.1}, {"score_threshold", 0.25}}},
        {{boxes, scores}, {{"max_per_class", 4}, {"centered", true}}},
        {{boxes, scores}, {{"max_per_class", 0}}},
        {{{{1, 600, 4}}, {{1, 15, 600}}}, {{"iou_threshold", 0.2}, {"max_per_class", 20}}}},
       {{{boxes, {{2, 3, 32}}}, {}, "boxes"},
        {{boxes, scores}, {{"iou_threshold", 1.5}}, "between 0 and 1"},
        {{boxes, scores}, {{"max_per_class", -1}}, "negative"}}},
  };
});

}  // namespace
}  // namespace tenon::testing
