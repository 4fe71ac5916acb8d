#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// `last` says how to make x, or the y of a backward operator.
Row along_axis(const std::string& name, Input last) {
  Row row{name};
  const bool is_backward = name.ends_with("backward");
  const auto inputs = [&](const Shape& shape) {
    last.shape = shape;
    return is_backward ? std::vector<Input>{{shape}, last} : std::vector<Input>{last};
  };
  for (const Shape& shape : {Shape{3, 15}, Shape{16}, Shape{2, 1}, Shape{2, 67}, Shape{5, 4100}}) {
    // oneDNN has fast backward code for AVX-512 only, and is not offered log_softmax.
    row.cases.push_back({inputs(shape), {}, name == "softmax"});
  }
  for (const int axis : {0, 1, -2, 3}) {
    row.cases.push_back({inputs({2, 17, 3, 5}), {{"axis", axis}}, false});
  }
  row.cases.push_back({inputs({3, 16, 17, 19}), {{"axis", 1}}, false});
  row.bad_cases = {{inputs({2, 3}), {{"axis", 2}}, "axis 2"},
                   {std::vector(is_backward ? 2 : 1, indices({3}, 3)), {}, "i64"}};
  if (is_backward) row.bad_cases.push_back({{{{2, 1}}, {{2, 3}}}, {}, "[2, 1]"});
  return row;
}

const AddRows softmax_rows_added([] {
  return std::vector{along_axis("softmax", {{}, -6, 6}), along_axis("log_softmax", {{}, -6, 6}),
                     along_axis("softmax_backward", {{}, 0, 0.2}),
                     along_axis("log_softmax_backward", {{}, -8, -1})};
});

}  // namespace
}  // namespace tenon::testing
