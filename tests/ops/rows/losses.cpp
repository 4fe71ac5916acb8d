#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Input whole_numbers(const std::vector<int64_t>& values, const Shape& shape) {
  return exactly(from_vector(values, shape));
}

Input whole_numbers(const std::vector<int64_t>& values) { return exactly(from_vector(values)); }

bool is_reduced(const Attributes& attributes) {
  return attributes.empty() || attributes[0].name() != "reduction" ||
         attributes[0].text() != "none";
}

Row nll_row() {
  const auto inputs = [](const Shape& shape, bool weighted = false) {
    const size_t axis = shape.size() == 1 ? 0 : 1;
    const Input weights{.shape = {shape[axis]}, .low = 0.5, .high = 2, .differentiate = false};
    return std::vector<Input>{
        {shape, -6, 0},
        indices(shape.slice(0, axis).joined(shape.slice(axis + 1)), shape[axis]),
        weighted ? weights : absent()};
  };
  Row row{"nll_loss"};
  for (const Shape& shape : {Shape{3, 15}, Shape{16}, Shape{2, 1}, Shape{40, 4100}})
    row.cases.push_back({inputs(shape)});
  for (const char* reduction : {"mean", "sum", "none"}) {
    row.cases.push_back({inputs({4, 17}, true), {{"reduction", reduction}}});
    row.cases.push_back(
        {inputs({2, 3, 2, 5}, true), {{"reduction", reduction}, {"ignore_index", 1}}});
  }
  row.cases.push_back({{{{3, 5}}, exactly(from_vector<int32_t>({4, -100, 0}))}});
  row.bad_cases = {{{{{2, 5}}, whole_numbers({0, 5})}, {}, "label 5 at position 1"},
                   {{{{2, 5}}, whole_numbers({-1, 0})}, {}, "label -1"},
                   {{{{2, 5}}, indices({3}, 5)}, {}, "labels of shape [2]"},
                   {{{{2, 5}}, {{2}}}, {}, "labels"},
                   {{{{2, 5}}, indices({2}, 5), {{4}}}, {}, "class_weights"}};
  return row;
}

Row nll_backward_row() {
  Row row{"nll_loss_backward", nll_row().cases};
  for (Case& one : row.cases) {
    const Shape shape = one.inputs[0].shape;
    one.inputs[0] = {is_reduced(one.attributes) ? Shape{} : one.inputs[1].shape};
    one.attributes.emplace_back("classes", shape[shape.size() == 1 ? 0 : 1]);
  }
  row.bad_cases = {{{{{}}, whole_numbers({0, 5})}, {{"classes", 5}}, "label 5 at position 1"},
                   {{{{2}}, indices({2}, 5)}, {{"classes", 5}}, "dy"},
                   {{{{}}, indices({2}, 5)}, {{"classes", -1}}, "classes"}};
  return row;
}

Row ctc_row() {
  const auto scores = [](const Shape& shape) { return Input{shape, -4, 0}; };
  // The second target repeats a label, and the third is empty. Padding may be anything.
  const Input padded = whole_numbers({1, 2, 3, 2, 2, -100, 9, 9, 9}, {3, 3});
  const Input lengths = whole_numbers({3, 2, 0});
  const std::vector<Input> batch{scores({6, 3, 4}), padded, whole_numbers({6, 3, 4}), lengths};
  const auto with = [&](size_t index, const Input& input) {
    std::vector<Input> inputs = batch;
    inputs[index] = input;
    return inputs;
  };
  Row row{"ctc_loss"};
  for (const char* name : {"mean", "sum", "none"}) {
    const Attribute reduction{"reduction", name};
    row.cases.push_back({batch, {reduction}});
    row.cases.push_back(
        {with(1, exactly(from_vector<int32_t>({0, 1, 0, 2, 2}))), {reduction, {"blank", 3}}});
    row.cases.push_back({with(2, whole_numbers({2, 2, 0})), {reduction, {"zero_infinity", true}}});
    row.cases.push_back(
        {{scores({5, 3}), whole_numbers({2, 1, 0}), whole_numbers({5}, {}), whole_numbers({2}, {})},
         {reduction}});
  }
  // From 7 to 17 states, and then enough for two threads.
  row.cases.push_back({{scores({18, 4, 17}),
                        {{4, 8}, 1, 17, DType::i64},
                        whole_numbers({18, 17, 16, 18}),
                        whole_numbers({3, 4, 7, 8})}});
  row.cases.push_back({{scores({60, 5, 30}),
                        {{5, 20}, 1, 30, DType::i32},
                        {{5}, 40, 61, DType::i32},
                        {{5}, 10, 21, DType::i32}}});
  row.bad_cases = {{with(2, whole_numbers({6, 7, 4})), {}, "input length 7 of item 1"},
                   {with(3, whole_numbers({3, -1, 0})), {}, "target length -1 of item 1"},
                   {with(3, whole_numbers({3, 3, 0})), {}, "label -100 at position 2 of item 1"},
                   {batch, {{"blank", 3}}, "label 3 at position 2 of item 0 is the blank"},
                   {batch, {{"blank", 4}}, "blank 4 is out of range"},
                   {with(1, whole_numbers({1, 2, 3, 1})), {}, "add up to 5"},
                   {with(1, indices({2, 3}, 4)), {}, "targets must have shape [3, 3]"},
                   {with(2, whole_numbers({6, 6})), {}, "input_lengths"},
                   {with(3, {{3}}), {}, "target_lengths"}};
  return row;
}

Row ctc_backward_row() {
  Row row = ctc_row();
  row.op += "_backward";
  const auto add_dy = [](auto& one) {
    one.inputs.insert(one.inputs.begin(),
                      {is_reduced(one.attributes) ? Shape{} : one.inputs[2].shape});
  };
  for (Case& one : row.cases) add_dy(one);
  for (BadCase& one : row.bad_cases) add_dy(one);
  row.bad_cases.push_back({row.cases[0].inputs, {{"reduction", "none"}}, "dy"});
  return row;
}

const AddRows loss_rows_added([] {
  return std::vector{nll_row(), nll_backward_row(), ctc_row(), ctc_backward_row()};
});

}  // namespace
}  // namespace tenon::testing
