#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// The first `given` inputs of a layer on x, leaving out the lengths unless they are passed.
std::vector<Input> layer(int64_t gates, const Shape& x, int64_t passes, int64_t units, size_t given,
                         const Input& lengths = absent()) {
  const Input state{{passes, x[1], units}, -1, 1};
  std::vector<Input> inputs = {{x},
                               {{passes, gates * units, x[2]}, -0.5, 0.5},
                               {{passes, gates * units, units}, -0.3, 0.3},
                               {{passes, 2 * gates * units}, -0.5, 0.5},
                               lengths,
                               state,
                               state,
                               {{passes, 3 * units}, -0.5, 0.5}};
  inputs.resize(given);
  return inputs;
}

// oneDNN has fast recurrent kernels only for some instruction sets, so no case insists on it.
Row layer_row(const char* op, int64_t gates, size_t all, const char* variant) {
  const Input lengths = exactly(from_vector<int32_t>({4, 0, 2}));
  const Attribute both{"direction", "bidirectional"};
  const Shape x{4, 3, 5};
  std::vector<Case> cases = {
      {layer(gates, x, 1, 17, 3)},
      {layer(gates, x, 1, 15, 4), {{"direction", "reverse"}}},
      {layer(gates, x, 2, 16, all), {both}},
      {layer(gates, x, 2, 3, all), {both, {variant, true}}},
      {layer(gates, x, 2, 3, all, lengths), {both}},
      {layer(gates, x, 1, 3, all, lengths), {{"clip", 0.7}, {variant, true}}},
      {layer(gates, x, 2, 5, all, lengths), {both, {"clip", 0.7}}},
      {layer(gates, {1, 1, 1}, 1, 1, 6)},
      {layer(gates, {0, 3, 5}, 1, 3, all)},
      {layer(gates, {5, 7, 33}, 2, 40, 4), {both}},
  };
  for (Case& one : cases) one.on_onednn = false;
  return {op,
          cases,
          {{layer(gates, x, 1, 3, 3), {both}, "weight"},
           {layer(gates + 1, x, 1, 3, 3), {}, "weight"},
           {layer(gates, {3, 3, 5}, 1, 3, 5, lengths), {}, "length 4 is out of range"},
           {layer(gates, x, 1, 3, 3), {{"clip", 0.0}}, "positive"}}};
}

std::vector<Input> block_layer(const Shape& steps, int64_t passes, int64_t units, size_t given,
                               const Input& lengths = absent()) {
  std::vector<Input> inputs =
      layer(4, steps.joined({4 * passes * units}), passes, units, 8, lengths);
  const Shape grid{4 * passes * units, (units + 31) / 32};
  inputs[1] = {grid.joined({32}), 0, 256, DType::u8};
  inputs[2] = {.shape = grid, .low = 0.001, .high = 0.003, .differentiate = false};
  inputs[3] = {grid, 100, 150, DType::u8};
  inputs.resize(given);
  return inputs;
}

Row block_lstm_row() {
  const Input lengths = exactly(from_vector<int32_t>({4, 0, 2}));
  const Attribute both{"direction", "bidirectional"};
  return {"block_lstm",
          {{block_layer({4, 1}, 1, 17, 3)},
           {block_layer({4, 3}, 1, 16, 4), {{"direction", "reverse"}}},
           {block_layer({4, 3}, 2, 3, 8, lengths), {both, {"clip", 0.7}, {"couple_gates", true}}},
           {block_layer({2, 11}, 2, 33, 7), {both}}},
          {{block_layer({4, 1}, 1, 3, 3), {both}, "four gates"},
           {block_layer({3, 3}, 1, 3, 5, lengths), {}, "length 4 is out of range"}},
          {DType::f32},
          /*takes_non_finite=*/false};
}

const AddRows recurrent_rows_added([] {
  return std::vector<Row>{layer_row("lstm", 4, 8, "couple_gates"),
                          layer_row("gru", 3, 6, "linear_before_reset"), block_lstm_row()};
});

}  // namespace
}  // namespace tenon::testing
