#include "ops/table.hpp"

namespace tenon::testing {
namespace {

Row linear_row() {
  const Input x{{3, 17}};
  const Input weight{{15, 17}};
  Row row{"linear",
          {{{x, weight}},
           {{{{2, 5, 16}}, {{33, 16}}, {{33}}}},
           {{{{17}}, weight, {{15}}}},
           {{{{1, 1}}, {{1, 1}}}},
           {{{{4, 15}}, {{1, 15}}, {{1}}}},
           {{x, weight, absent(), {{3, 15}}}},
           {{{{2, 0}}, {{3, 0}}, {{3}}}},
           {{{{0, 17}}, weight}},
           {{{{25, 770}}, {{70, 770}}, {{70}}}},
           {{{{134, 4}}, {{330, 4}}, {{330}}, {{134, 330}}}, {{"activation", "silu"}}},
           {{{{7, 5}}, {{128, 5}}}},
           {{{{1, 400}}, {{401, 400}}, {{401}}}},
           {{{{130, 70}}, {{65, 70}}, {{65}}, {{130, 65}}}, {{"activation", "gelu"}}}},
          {{{{{3, 16}}, weight}, {}, "needs 17 input features"},
           {{x, {{17}}}, {}, "weight"},
           {{{{}}, weight}, {}, "x"},
           {{x, weight, {{17}}}, {}, "bias"},
           {{x, weight, absent(), {{15}}}, {}, "residual"},
           {{x, {.shape = {15, 17}, .dtype = DType::f64}}, {}, "f64"}}};
  for (const char* name : {"relu", "leaky_relu", "clip", "elu", "gelu", "gelu_tanh", "silu",
                           "sigmoid", "tanh", "hard_sigmoid", "hard_swish"}) {
    row.cases.push_back(
        {{x, weight, {{15}}, {{3, 15}}}, {{"activation", name}, {"alpha", 0.25}, {"beta", 0.75}}});
  }
  return row;
}

Row matmul_row() {
  return {"matmul",
          {{{{{15, 17}}, {{17, 16}}}},
           {{{{17}}, {{17}}}},
           {{{{17}}, {{2, 17, 5}}}},
           {{{{2, 3, 17}}, {{17}}}},
           {{{{2, 3, 4, 5}}, {{5, 17}}}},
           {{{{4, 5}}, {{2, 3, 5, 17}}}},
           {{{{2, 1, 4, 5}}, {{3, 5, 6}}}},
           {{{{2, 3, 4, 5}}, {{2, 1, 5, 6}}}},
           {{{{3, 4, 1}}, {{3, 1, 5}}}},
           {{{{2, 0}}, {{0, 3}}}},
           {{{{0, 2, 3}}, {{3, 4}}}},
           {{{{9000}}, {{9000}}}},
           {{{{1, 35}}, {{35, 1100}}}},
           {{{{70, 130}}, {{130, 1}}}},
           {{{{300, 3, 3}}, {{300, 3, 3}}}},
           {{{{90, 1}}, {{1, 130}}}},
           {{{{3, 40, 65}}, {{3, 65, 47}}}}},
          {{{{{2, 3}}, {{4, 5}}}, {}, "has 3 columns"},
           {{{{}}, {{4}}}, {}, "at least one axis"},
           {{{{2, 3, 4}}, {{3, 4, 5}}}, {}, "broadcast"},
           {{{{2, 3}}, indices({3, 4}, 5)}, {}, "i64"}},
          numbers};
}

Input seen(const Shape& shape) { return {shape, 0, 2, DType::boolean}; }

std::vector<Case> attention_cases() {
  const Input query{{2, 4, 5, 16}};
  const Input key{{2, 2, 17, 16}};
  const Input value{{2, 2, 17, 15}};
  const Input small{{1, 1, 1, 1}};
  const Input queries{{1, 2, 70, 8}};
  const Input keys{{1, 1, 530, 8}};
  const Input draw = indices({}, 1000000);
  return {{{query, query, query}},
          {{small, small, small}},
          {{query, key, value, seen({2, 1, 1, 17})}},
          {{query, key, value, seen({5, 1})}},
          {{query, key, value, {{2, 1, 5, 17}}}, {{"scale", 0.1}}},
          {{query, key, value, {{17}}}, {{"soft_cap", 1.5}, {"causal", true}}},
          {{query, key, value}, {{"causal", true}, {"causal_offset", 12}}},
          {{query, key, value}, {{"causal", true}, {"causal_offset", -2}}},
          {{{{1, 1, 33, 17}}, {{1, 1, 35, 17}}, {{1, 1, 35, 65}}}, {{"causal", true}}},
          {{query, {{2, 2, 0, 16}}, {{2, 2, 0, 3}}}},
          {{{{2, 4, 1, 16}}, key, value, seen({2, 1, 1, 17})}},
          {{{{1, 9, 3, 8}}, keys, keys, {{3, 530}}}, {{"causal", true}, {"causal_offset", 500}}},
          {{{{1, 2, 2, 70}}, {{1, 2, 9, 70}}, {{1, 2, 9, 131}}}, {{"soft_cap", 1.5}}},
          {{queries, keys, keys, seen({70, 530})}},
          {{queries, keys, keys}, {{"causal", true}, {"causal_offset", 220}}},
          {{query, key, value, absent(), draw}, {{"dropout", 0.3}}, false},
          {{small, small, small, absent(), draw}, {{"dropout", 1.0}}, false},
          {{query, key, value, {{5, 17}}, draw}, {{"dropout", 0.5}, {"soft_cap", 1.5}}, false},
          {{queries, keys, keys, absent(), draw},
           {{"dropout", 0.1}, {"causal", true}, {"causal_offset", 220}},
           false},
          {{{{1, 3, 103, 16}}, {{1, 3, 103, 16}}, {{1, 3, 103, 17}}}, {{"causal", true}}},
          {{{{2, 2, 100, 32}}, {{2, 2, 49, 32}}, {{2, 2, 49, 32}}}}};
}

Row attention_row() {
  const Input heads{{2, 4, 5, 8}};
  return {"attention",
          attention_cases(),
          {{{{{4, 5, 8}}, heads, heads}, {}, "4 axes"},
           {{heads, {{2, 4, 5, 7}}, heads}, {}, "head size"},
           {{heads, heads, {{2, 4, 6, 8}}}, {}, "length of key"},
           {{heads, {{2, 3, 5, 8}}, {{2, 3, 5, 8}}}, {}, "do not divide"},
           {{heads, heads, heads, {{5, 4}}}, {}, "does not broadcast"},
           {{heads, heads, heads, indices({5, 5}, 2)}, {}, "mask must be bool"},
           {{heads, heads, heads}, {{"dropout", 0.5}}, "needs the input 'draw'"},
           {{heads, heads, heads, absent(), indices({}, 9)}, {{"dropout", 1.5}}, "[0, 1]"},
           {{heads, heads, heads, absent(), indices({2}, 9)}, {{"dropout", 0.5}}, "draw"},
           {{heads, heads, heads}, {{"soft_cap", -1.0}}, "soft_cap"}}};
}

Row attention_backward_row() {
  std::vector<Case> cases = attention_cases();
  for (Case& one : cases) {
    Shape y = one.inputs[0].shape;
    y.back() = one.inputs[2].shape.back();
    one.inputs.insert(one.inputs.begin(), Input{y});
  }
  const Input heads{{2, 4, 5, 8}};
  return {"attention_backward", cases, {{{{{2, 4, 5, 7}}, heads, heads, heads}, {}, "dy"}}};
}

const AddRows linear_rows_added([] {
  return std::vector<Row>{linear_row(), matmul_row(), attention_row(), attention_backward_row()};
});

}  // namespace
}  // namespace tenon::testing
