#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// A pooling, from which come a forward and a backward case.
struct Pooling {
  Shape x;
  Dims pooled;
  Attributes attributes;
  bool on_onednn = true;
  bool has_window_of_padding = false;

  Shape y() const { return x.slice(0, 2).joined(pooled); }
};

std::vector<Pooling> sliding() {
  const Attribute ceil_mode("ceil_mode", true);
  const Attribute uncounted("count_padding", false);
  return {
      {{2, 17, 7, 6}, {4, 3}, {{"kernel", {3}}, {"stride", {2}}, {"padding", {1}}}},
      {{1, 83, 4, 5}, {2, 2}, {{"kernel", {2, 2}}}},
      {{2, 15, 35}, {12}, {{"kernel", {4}}, {"stride", {3}}, ceil_mode, uncounted}},
      {{1, 16, 4, 5, 4},
       {2, 4, 2},
       {{"kernel", {2, 3, 2}}, {"stride", {2, 1, 2}}, {"padding_end", {0, 1, 0}}}},
      {{3, 1, 5, 37}, {4, 3}, {{"kernel", {2, 19}}, {"stride", {1, 9}}}},
      {{2, 3, 9, 8},
       {4, 6},
       {{"kernel", {3, 2}}, {"stride", {2, 1}}, {"padding", {1, 0}}, {"dilation", {2}}},
       false},
      {{2, 3, 4, 4},
       {3, 3},
       {{"kernel", {3}}, {"stride", {2}}, {"padding", {1}}, ceil_mode},
       false},
      {{1, 5, 3, 4},
       {8, 7},
       {{"kernel", {2}}, {"stride", {1}}, {"padding", {3, 2}}, uncounted},
       false,
       true},
      {{1, 3, 8, 8}, {3, 3}, {{"kernel", {1}}, {"stride", {3}}}, false},
      {{1, 33, 28, 40}, {14, 20}, {{"kernel", {3}}, {"stride", {2}}, {"padding", {1}}}},
  };
}

std::vector<Pooling> adaptive() {
  return {
      {{2, 17, 7, 7}, {1, 1}},
      {{1, 15, 6, 4}, {3, 2}},
      {{2, 3, 7, 5}, {3, 4}, {}, false},
      {{2, 16, 3}, {5}, {}, false},
      {{1, 2, 4, 3, 5}, {2, 2, 2}, {}, false},
      {{1, 130, 16, 17}, {1, 1}},
  };
}

enum class Pass : uint8_t { forward, max_backward, average_backward };

std::vector<Case> cases_of(const std::vector<Pooling>& poolings, Pass pass) {
  std::vector<Case> cases;
  for (const Pooling& pooling : poolings) {
    Case one{{{pass == Pass::forward ? pooling.x : pooling.y(), -9, 9}},
             pooling.attributes,
             pooling.on_onednn,
             pooling.has_window_of_padding};
    if (pass == Pass::max_backward) one.inputs.push_back({pooling.x});
    if (pass == Pass::average_backward) one.attributes.emplace_back("x_shape", pooling.x);
    if (pass == Pass::forward && pooling.attributes.empty())
      one.attributes.emplace_back("size", pooling.pooled);
    cases.push_back(one);
  }
  return cases;
}

std::vector<DType> pooled_dtypes() {
  std::vector<DType> dtypes = numbers;
  std::erase(dtypes, DType::u64);
  return dtypes;
}

const AddRows pool_rows_added([] {
  const Input x{{1, 2, 4, 4}};
  const Attribute x_shape("x_shape", x.shape);
  const Attribute two("kernel", {2});
  const std::vector<BadCase> bad_windows = {
      {{{{4, 4}}}, {two}, "spatial axes"},
      {{x}, {{"kernel", {5}}}, "window spans 5"},
      {{x}, {{"kernel", {0}}}, "kernel"},
      {{x}, {{"kernel", {2, 2, 2}}}, "kernel"},
      {{x}, {two, {"stride", {0}}}, "stride"},
      {{x}, {two, {"padding", {-1}}}, "padding"},
      {{x}, {two, {"padding", Dims{INT64_MAX}}}, "overflow"},
      {{{{1, 2, 0, 4}}}, {two}, "empty spatial axis"},
  };
  const std::vector<BadCase> bad_sizes = {{{x}, {{"size", {0}}}, "size"},
                                          {{x}, {{"size", {1, 1, 1}}}, "size"}};
  const Input other_channels{{1, 3, 2, 2}};
  return std::vector<Row>{
      {"max_pool", cases_of(sliding(), Pass::forward), bad_windows, pooled_dtypes()},
      {"max_pool_with_indices", cases_of(sliding(), Pass::forward), bad_windows, pooled_dtypes()},
      {"max_pool_backward", cases_of(sliding(), Pass::max_backward), {{{x, x}, {two}, "dy"}}},
      {"avg_pool", cases_of(sliding(), Pass::forward), bad_windows},
      {"avg_pool_backward",
       cases_of(sliding(), Pass::average_backward),
       {{{x}, {two, x_shape}, "dy"}}},
      {"adaptive_max_pool", cases_of(adaptive(), Pass::forward), bad_sizes, pooled_dtypes()},
      {"adaptive_max_pool_backward",
       cases_of(adaptive(), Pass::max_backward),
       {{{other_channels, x}, {}, "dy"}}},
      {"adaptive_avg_pool", cases_of(adaptive(), Pass::forward), bad_sizes},
      {"adaptive_avg_pool_backward",
       cases_of(adaptive(), Pass::average_backward),
       {{{other_channels}, {x_shape}, "dy"}}},
  };
});

}  // namespace
}  // namespace tenon::testing
