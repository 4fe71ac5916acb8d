#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const std::vector<DType> integers = {DType::i32, DType::i64, DType::i8,  DType::u8,
                                     DType::i16, DType::u16, DType::u32, DType::u64};
const std::vector<DType> bits = {DType::i32, DType::i64, DType::i8,  DType::u8, DType::boolean,
                                 DType::i16, DType::u16, DType::u32, DType::u64};
const Shape image_shape = {2, 17, 3, 5};
const Shape large_shape = {1, 32, 33, 33};

struct Function {
  std::string name;
  std::vector<DType> dtypes = floats;
  double low = -4;
  double high = 4;
  /// Tried besides the defaults.
  std::vector<Attributes> variants = {};
  std::vector<BadCase> bad_cases = {};
};

Input of(DType dtype) { return {.shape = {3}, .dtype = dtype}; }

/// Inputs of a dtype that the function does not take, if there is one.
void add_wrong_dtype(Row& row, size_t inputs) {
  if (row.dtypes == all_dtypes) return;
  const DType wrong = is_floating(row.dtypes.front()) ? DType::boolean : DType::f32;
  row.bad_cases.push_back({std::vector(inputs, of(wrong)), {}, std::string(to_string(wrong))});
}

/// A function of one array, or a backward operator of two with one shape.
Row pointwise(const Function& function, size_t inputs = 1) {
  Row row{function.name, {}, function.bad_cases, function.dtypes};
  row.is_formula = inputs == 1;
  const auto arrays = [&](const Shape& shape) {
    return std::vector(inputs, Input{shape, function.low, function.high});
  };
  for (const Shape& shape : {image_shape, Shape{}, Shape{15}, Shape{3, 16, 2}, large_shape}) {
    // oneDNN's logarithm is too coarse for f32.
    row.cases.push_back({arrays(shape), {}, function.name != "log"});
  }
  for (const Attributes& attributes : function.variants) {
    // oneDNN's clip needs ordered bounds.
    row.cases.push_back({arrays(image_shape), attributes, !function.name.starts_with("clip")});
  }
  add_wrong_dtype(row, inputs);
  row.bad_cases.push_back({arrays({3}), {{"axis", 1}}, "axis"});
  if (inputs == 2) row.bad_cases.push_back({{{{1}}, {{3}}}, {}, "[3]"});
  return row;
}

Row broadcasting(const Function& function) {
  Row row{.op = function.name, .dtypes = function.dtypes, .is_formula = true};
  const auto add = [&](const Shape& a, const Shape& b, bool on_onednn) {
    row.cases.push_back(
        {{{a, function.low, function.high}, {b, function.low, function.high}}, {}, on_onednn});
  };
  add(image_shape, image_shape, true);
  add({}, {}, true);
  add(image_shape, {17, 1, 1}, false);
  add({2, 16, 3, 3}, {2, 16, 1, 1}, false);
  add(image_shape, {5}, false);
  add(image_shape, {}, false);
  add({}, image_shape, false);
  add({3, 1}, {2, 1, 131}, false);
  add(large_shape, {32, 1, 1}, false);
  add_wrong_dtype(row, 2);
  row.bad_cases.push_back({{{{2, 3}}, {{2}}}, {}, "[2, 3]"});
  row.bad_cases.push_back({{of(function.dtypes[0]), of(function.dtypes[1])}, {}, "dtype"});
  return row;
}

void add_activations(std::vector<Row>& rows) {
  const std::vector<Function> activations = {
      {"relu", numbers},
      {.name = "leaky_relu", .variants = {{{"slope", -0.3}}}},
      {.name = "elu", .variants = {{{"alpha", 0.4}}}},
      {.name = "celu", .variants = {{{"alpha", 2.5}}}},
      {.name = "softplus", .variants = {{{"beta", 2.5}}}},
      {.name = "hard_sigmoid", .variants = {{{"alpha", 0.2}, {"beta", 0.4}}}},
      {.name = "clip",
       .dtypes = numbers,
       .variants = {{{"min", -1}, {"max", 2}}, {{"max", 1}}, {{"min", 2}, {"max", 1}}}},
      {"selu"},
      {"gelu"},
      {"gelu_tanh"},
      {"silu"},
      {"sigmoid"},
      {"tanh"},
      {"softsign"},
      {"mish"},
      {"hard_swish"},
  };
  for (Function function : activations) {
    rows.push_back(pointwise(function));
    if (function.name == "celu")
      rows.back().bad_cases.push_back({{{{3}}}, {{"alpha", 0}}, "not be 0"});
    // These three are given their output, which has a narrower range.
    if (function.name == "relu" || function.name == "sigmoid") function.low = 0;
    if (function.name == "sigmoid" || function.name == "tanh") function.high = 1;
    if (function.name == "tanh") function.low = -1;
    function.name += "_backward";
    function.dtypes = floats;
    rows.push_back(pointwise(function, 2));
  }
}

void add_unary(std::vector<Row>& rows) {
  for (const char* name : {"exp", "expm1", "erf", "sin", "cos", "atan", "sinh", "cosh", "asinh"}) {
    rows.push_back(pointwise({name}));
  }
  for (const char* name : {"log", "log2", "log10", "sqrt", "rsqrt", "reciprocal"}) {
    rows.push_back(pointwise({name, floats, 0.1, 9}));
  }
  for (const char* name : {"tan", "asin", "acos", "atanh"}) {
    rows.push_back(pointwise({name, floats, -0.95, 0.95}));
  }
  rows.push_back(pointwise({"log1p", floats, -0.9, 9}));
  rows.push_back(pointwise({"acosh", floats, 1.1, 9}));
  for (const char* name :
       {"negative", "abs", "sign", "floor", "ceil", "round", "trunc", "square"}) {
    rows.push_back(pointwise({name, numbers}));
  }
  for (const char* name : {"is_nan", "is_inf", "isfinite", "logical_not"}) {
    rows.push_back(pointwise({name, all_dtypes}));
  }
  rows.push_back(pointwise({"bitwise_not", bits}));
}

void add_binary(std::vector<Row>& rows) {
  for (const char* name : {"add", "subtract", "multiply"}) {
    rows.push_back(broadcasting({name, numbers}));
  }
  for (const char* name : {"divide", "pow", "remainder", "fmod"}) {
    rows.push_back(broadcasting({name, numbers, 0.5, 4}));
  }
  for (const char* name : {"prelu", "hypot", "logaddexp", "copysign", "atan2"}) {
    rows.push_back(broadcasting({name}));
  }
  rows.push_back(broadcasting({"floor_divide", numbers, 0.5, 9}));
  rows.push_back(broadcasting({"replace_non_finite"}));
  rows.back().cases.push_back({{{image_shape}, {{}}}, {{"posinf", 7.5}, {"neginf", -3}}, false});
  for (const char* name :
       {"minimum", "maximum", "equal", "not_equal", "less", "less_equal", "greater",
        "greater_equal", "logical_and", "logical_or", "logical_xor"}) {
    rows.push_back(broadcasting({name, all_dtypes}));
  }
  for (const char* name : {"bitwise_and", "bitwise_or", "bitwise_xor"}) {
    rows.push_back(broadcasting({name, bits}));
  }
  for (const char* name : {"shift_left", "shift_right"}) {
    rows.push_back(broadcasting({name, integers, -9, 70}));
  }
}

Input mask(const Shape& shape) { return {shape, 0, 2, DType::boolean}; }

const AddRows elementwise_rows_added([] {
  std::vector<Row> all = {
      {"where",
       {{{mask(image_shape), {image_shape}, {image_shape}}},
        {{mask({2, 1, 1, 5}), {image_shape}, {{}}}},
        {{mask({}), {{3, 1}}, {{17}}}},
        {{mask({33, 33}), {{}}, {large_shape}}}},
       {{{of(DType::f32), {{3}}, {{3}}}, {}, "bool"}, {{mask({2}), {{3}}, {{3}}}, {}, "[2]"}},
       all_dtypes},
      {"add_n",
       {{{{image_shape}, {image_shape}}},
        {{{image_shape}}},
        {std::vector(5, Input{{15}})},
        {std::vector(19, Input{{2, 3}}), {}, false},
        {std::vector(3, Input{large_shape})}},
       {{{{{3}}, {{1}}}, {}, "[1]"}, {{of(DType::f32), of(DType::f64)}, {}, "f64"}},
       numbers},
  };
  add_activations(all);
  add_unary(all);
  add_binary(all);
  return all;
});

}  // namespace
}  // namespace tenon::testing
