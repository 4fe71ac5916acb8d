#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// A resize, from which come a forward and a backward case.
struct Resizing {
  Shape x;
  Shape y;
  Attributes attributes;
  bool on_onednn = false;
};

std::vector<Resizing> resizings() {
  const Attribute linear("mode", "linear");
  const Attribute cubic("mode", "cubic");
  return {
      {{2, 17, 3, 4}, {2, 17, 6, 8}, {{"scale", {2.0}}}, true},
      {{2, 15, 5, 4}, {2, 15, 7, 9}, {{"size", {7, 9}}, linear}, true},
      {{1, 83, 7}, {1, 83, 3}, {{"size", {3}}, linear}, true},
      {{1, 16, 2, 3, 4}, {1, 16, 3, 4, 6}, {{"scale", {1.5}}, linear}},
      {{2, 3, 5, 7},
       {2, 3, 8, 4},
       {{"size", {8, 4}}, {"coordinates", "half_pixel"}, {"rounding", "half_down"}}},
      {{1, 3, 4, 17}, {1, 3, 7, 20}, {{"size", {7, 20}}, cubic, {"coordinates", "align_corners"}}},
      {{1, 2, 9, 33}, {1, 2, 3, 13}, {{"scale", {0.4}}, cubic, {"antialias", true}}},
      {{4, 5, 6}, {6, 3, 6}, {{"size", {3, 6}}, {"axes", {1, 0}}, linear}},
      {{2, 3, 4, 4}, {2, 3, 4, 4}, {{"scale", {1.0}}}},
      {{1, 3, 4, 5},
       {1, 3, 5, 6},
       {{"size", {5, 6}},
        linear,
        {"coordinates", "crop"},
        {"crop_start", {0.3, -0.2}},
        {"crop_end", {1.4, 0.9}},
        {"crop_fill", 7.0}}},
      {{1, 17, 16, 17}, {1, 17, 32, 34}, {{"scale", {2.0}}, linear}, true},
  };
}

const AddRows resize_rows_added([] {
  const Input x{{1, 2, 4, 4}};
  Row forward{"resize",
              {},
              {{{x}, {}, "a size or a scale"},
               {{x}, {{"scale", {0.0}}}, "positive"},
               {{x}, {{"scale", {1e30}}}, "too large"},
               {{x}, {{"size", {-1}}}, "size"},
               {{x}, {{"size", {2, 2, 2}}}, "size"},
               {{x}, {{"size", {2}}, {"scale", {3.0}}}, "disagrees"},
               {{x}, {{"size", {2}}, {"axes", {4}}}, "axis"},
               {{x}, {{"size", {2}}, {"coordinates", "crop"}}, "a start and an end"},
               {{{{1, 2, 0}}}, {{"size", {2}}}, "empty"},
               {{indices({1, 2, 4}, 9)}, {{"size", {2}}, {"mode", "linear"}}, "x"}}};
  Row backward{"resize_backward", {}, {{{x}, {{"x_shape", x.shape}, {"scale", {2.0}}}, "dy"}}};
  for (Resizing& one : resizings()) {
    forward.cases.push_back({{{one.x}}, one.attributes, one.on_onednn});
    one.attributes.emplace_back("x_shape", one.x);
    backward.cases.push_back({{{one.y}}, one.attributes, one.on_onednn});
  }
  return std::vector<Row>{forward, backward};
});

}  // namespace
}  // namespace tenon::testing
