#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Input fixed(Input input) {
  input.differentiate = false;
  return input;
}

/// The calls of a backward operator: those of the loss, after a dy of its shape.
Row backward_of(Row row, size_t shaped_like) {
  row.op += "_backward";
  const auto add_dy = [&](auto& one) {
    const bool is_reduced = one.attributes.empty() || one.attributes[0].name() != "reduction" ||
                            one.attributes[0].text() != "none";
    one.inputs.insert(one.inputs.begin(), {is_reduced ? Shape{} : one.inputs[shaped_like].shape});
  };
  for (Case& one : row.cases) add_dy(one);
  for (BadCase& one : row.bad_cases) add_dy(one);
  row.bad_cases.push_back({row.cases[0].inputs, {}, "dy"});
  row.bad_cases.back().inputs[0].shape = {7};
  return row;
}

Row cross_entropy_row() {
  const auto inputs = [](const Shape& shape, bool weighted = false) {
    const size_t axis = shape.size() == 1 ? 0 : 1;
    return std::vector<Input>{
        {shape, -6, 6},
        indices(shape.slice(0, axis).joined(shape.slice(axis + 1)), shape[axis]),
        weighted ? fixed({{shape[axis]}, 0.5, 2}) : absent()};
  };
  Row row{"cross_entropy"};
  for (const Shape& shape : {Shape{3, 15}, Shape{16}, Shape{2, 1}, Shape{5, 4100}}) {
    row.cases.push_back({inputs(shape)});
  }
  for (const char* reduction : {"mean", "sum", "none"}) {
    row.cases.push_back({inputs({4, 17}, true), {{"reduction", reduction}}});
    row.cases.push_back(
        {inputs({2, 3, 2, 5}, true),
         {{"reduction", reduction}, {"ignore_index", 1}, {"label_smoothing", 0.2}}});
  }
  row.cases.push_back({inputs({2, 33, 3}), {{"label_smoothing", 1.0}}});
  row.cases.push_back({{{{3, 5}}, exactly(from_vector<int32_t>({4, -100, 0}))}});
  row.bad_cases = {{{{{2, 5}}, exactly(from_vector<int64_t>({0, 5}))}, {}, "label 5 at position 1"},
                   {{{{2, 5}}, exactly(from_vector<int64_t>({-1, 0}))}, {}, "label -1"},
                   {{{{2, 5}}, indices({3}, 5)}, {}, "labels of shape [2]"},
                   {{{{2, 5}}, {{2}}}, {}, "labels"},
                   {{{{}}, indices({}, 1)}, {}, "classes"},
                   {{{{2, 5}}, indices({2}, 5), {{4}}}, {}, "class_weights"},
                   {inputs({2, 5}), {{"label_smoothing", 1.5}}, "label_smoothing"}};
  return row;
}

const std::vector<Shape> flat_shapes = {{15}, {}, {2, 17, 3, 2}, {3, 16, 30, 31}};

Row mse_row() {
  Row row{"mse_loss"};
  for (const char* reduction : {"mean", "sum", "none"}) {
    for (const Shape& shape : flat_shapes) {
      row.cases.push_back({{{shape, -0.5, 0.5}, {shape, -0.5, 0.5}}, {{"reduction", reduction}}});
    }
  }
  row.bad_cases = {{{{{3, 1}}, {{3}}}, {}, "target"},
                   {{indices({3}, 3), indices({3}, 3)}, {}, "i64"}};
  return row;
}

Row squared_norm_row() {
  Row row{"squared_norm", {}, {{{indices({3}, 3)}, {}, "i64"}}};
  for (const Shape& shape : flat_shapes) row.cases.push_back({{{shape}}});
  return row;
}

// State is f32 beside bf16 and f16, which a row cannot say; tests/training has those.
const std::vector<DType> wide_floats = {DType::f32, DType::f64};
const Input rate = fixed({{}, 0.01, 0.1});
const Input negative_rate = fixed({{}, -2, -1});

Row sgd_row() {
  Row row{.op = "sgd_update", .dtypes = wide_floats};
  for (const Shape& shape : flat_shapes) {
    const Input x{shape};
    row.cases.push_back({{x, x, absent(), rate}});
    row.cases.push_back({{x, x, x, rate}, {{"momentum", 0.9}, {"weight_decay", 0.1}}});
    row.cases.push_back({{x, x, x, rate}, {{"momentum", 0.5}, {"nesterov", true}}});
    row.cases.push_back({{x, x, x, rate, {{}, 0.1, 0.9}}, {{"momentum", 0.9}}});
  }
  const Input x{{3}};
  row.bad_cases = {{{x, {{4}}, x, rate}, {}, "gradient"},
                   {{x, x, {{4}}, rate}, {}, "velocity"},
                   {{x, x, absent(), rate}, {{"momentum", 0.9}}, "needs a velocity"},
                   {{x, x, x, rate}, {{"nesterov", true}}, "nesterov"},
                   {{x, x, x, x}, {}, "learning_rate"},
                   {{x, x, x, negative_rate}, {}, "learning rate"}};
  return row;
}

Row adamw_row() {
  Row row{.op = "adamw_update", .dtypes = wide_floats};
  const Input step{{}, 1, 20, DType::i64};
  for (const Shape& shape : flat_shapes) {
    const Input x{shape};
    const std::vector<Input> inputs{x, x, x, {shape, 0.1, 2}, rate, step};
    row.cases.push_back({inputs});
    row.cases.push_back({{x, x, x, {shape, 0.1, 2}, rate, step, {{}, 0.1, 0.9}}});
    row.cases.push_back(
        {inputs, {{"beta1", 0.5}, {"beta2", 0.9}, {"epsilon", 0.1}, {"weight_decay", 0.0}}});
  }
  const Input x{{3}};
  row.bad_cases = {{{x, x, x, {{4}}, rate, step}, {}, "second_moment"},
                   {{x, x, x, x, rate, indices({}, 1)}, {}, "counts from 1"},
                   {{x, x, x, x, negative_rate, step}, {}, "learning rate"},
                   {{x, x, x, x, rate, step}, {{"beta2", 1.0}}, "beta2"}};
  return row;
}

const AddRows training_rows_added([] {
  return std::vector{cross_entropy_row(), backward_of(cross_entropy_row(), 1),
                     mse_row(),           backward_of(mse_row(), 0),
                     squared_norm_row(),  sgd_row(),
                     adamw_row()};
});

}  // namespace
}  // namespace tenon::testing
