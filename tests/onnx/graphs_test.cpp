#include <cmath>

#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray integers(const std::vector<double>& values) {
  return array_of(values, {std::ssize(values)}, DType::i64);
}

int compiled_segments(const std::string& bytes, const NamedShapes& shapes) {
  const std::string graphs = load_bytes(bytes).graphviz(shapes);
  int count = 0;
  for (size_t at = 0; (at = graphs.find("digraph", at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST(Graphs, WhatFollowsFromShapesStaysInOneSegment) {
  const std::string bytes = model_file(R"(
    g (float[n, m] x) => (y) <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}> {
      e = Neg(x)
      shape = Shape(e)
      rows = Gather(shape, zero)
      single = Equal(rows, one)
      picked = If(single) <then_branch = t () => (a) { a = Reshape(e, flat) },
                           else_branch = f () => (b) { b = Transpose(e) }>
      filled = ConstantOfShape <value = int64[1] {1}> (shape)
      places = NonZero(filled)
      count = Size(places)
      offset = CastLike(count, picked)
      y = Add(picked, offset)
    })");
  EXPECT_EQ(compiled_segments(bytes, {{"x", {1, 2}}}), 1);
  EXPECT_TRUE(same(outputs_of(bytes, {array_of({1, 2}, {1, 2})})[0], array_of({3, 2})));
  EXPECT_TRUE(same(outputs_of(bytes, {array_of({1, 2}, {2, 1})})[0], array_of({3, 2}, {1, 2})));
}

TEST(Graphs, AShapeThatIsAnInputIsFollowedFromRunToRun) {
  for (const char* sizes : {"s = Identity(given)", "n = Neg(given) s = Neg(n)"}) {
    const Model model = load_bytes(model_file(
        std::string("g (float[6] x, int64[2] given) => (y, z) { z = Reshape(x, given) ") + sizes +
        " y = Reshape(x, s) }"));
    for (const Shape& shape : {Shape{2, 3}, Shape{6, 1}, Shape{2, 3}}) {
      const NDArray given = from_vector(std::vector<int64_t>(shape.begin(), shape.end()));
      for (const auto& [name, y] : model.run({{"x", arange(0, 6)}, {"given", given}})) {
        EXPECT_TRUE(same(y, reshape(arange(0, 6), shape))) << name;
      }
    }
  }
}

TEST(Graphs, ShapesAndFoldedWeightsCrossADynamicNode) {
  const std::string bytes = model_file(R"(
    g (float[n] x) => (y, minus) <float[1] w = {2}, int64[1] rest = {-1}> {
      shape = Shape(x)
      minus = Neg(w)
      shifted = Add(x, minus)
      places = NonZero(shifted)
      found = Cast <to = 1> (places)
      scaled = Mul(found, minus)
      total = ReduceSum(scaled)
      wanted = Concat <axis = 0> (rest, shape)
      wide = Reshape(x, wanted)
      y = Add(wide, total)
    })");
  EXPECT_EQ(compiled_segments(bytes, {{"x", {3}}}), 2);
  const Arrays outputs = outputs_of(bytes, {array_of({2, 5, 7})});
  EXPECT_TRUE(same(outputs[0], array_of({-4, -1, 1}, {1, 3})));
  EXPECT_TRUE(holds(outputs[1], {-2}));
  EXPECT_TRUE(holds(outputs_of(bytes, {array_of({2, 2})})[0], {2, 2}));
}

TEST(Graphs, NestedSubgraphsSeeOuterValues) {
  const std::string bytes = model_file(R"(
    g (float[1] x, int64 trips) => (last, each) <float[1] w = {3}, int64 one = {1}> {
      minus = Neg(w)
      last, each = Loop(trips, "", x) <body = b (int64 i, bool go, float[1] v) =>
                                               (bool go, float[1] next, float[1] seen) {
        is_second = Equal(i, one)
        next = If(is_second) <then_branch = t () => (a) { a = Mul(v, minus) },
                              else_branch = f () => (c) { c = Add(v, x) }>
        seen = Identity(v)
      }>
    })");
  const auto run = [&](double trips) {
    return outputs_of(bytes, {array_of({2}), array_of({trips}, {}, DType::i64)});
  };
  EXPECT_TRUE(holds(run(3)[0], {-10}));
  EXPECT_TRUE(same(run(3)[1], array_of({2, 4, -12}, {3, 1})));
  EXPECT_TRUE(holds(run(0)[0], {2}));
  EXPECT_TRUE(same(run(0)[1], zeros({0, 1})));
}

TEST(Graphs, ALoopStopsOnItsConditionAndMayGrow) {
  const Arrays outputs = outputs_of(model_file(R"(
    g (float[1] x) => (y) <bool yes = {1}, int64 most = {5}> {
      y = Loop("", yes, x) <body = b (int64 i, bool go, v) => (more, twice) {
        twice = Concat <axis = 0> (v, v)
        size = Size(twice)
        more = Less(size, most)
      }>
    })"),
                                    {ones({1})});
  EXPECT_TRUE(same(outputs[0], ones({8})));
}

TEST(Graphs, LocalFunctionsHaveAttributesDefaultsAndOpsetsOfTheirOwn) {
  const Arrays outputs = outputs_of(model_file(R"(
    g (float[2] x) => (y, z) {
      y = local.Outer <slope = 0.5> (x)
      z = local.Leak(x)
    }
    <domain: "local", opset_import: ["": 21]>
    Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }
    <domain: "local", opset_import: ["": 11, "local": 1]>
    Outer <slope> (x) => (y) {
      z = local.Leak <alpha: float = @slope> (x)
      y = Unsqueeze <axes = [0]> (z)
    })"),
                                    {array_of({-4, 4})});
  EXPECT_TRUE(same(outputs[0], array_of({-2, 4}, {1, 2})));
  EXPECT_TRUE(holds(outputs[1], {-1, 4}));
}

TEST(Graphs, ABodyThatDependsOnTypesJoinsTheSegment) {
  const std::string bytes = model_file(R"(
    g (double[4] x) => (y) <int64[1] size = {2}> {
      a = Neg(x)
      b = CenterCropPad(a, size)
      y = Neg(b)
    })");
  EXPECT_EQ(compiled_segments(bytes, {}), 1);
  EXPECT_TRUE(holds(outputs_of(bytes, {arange(0, 4, 1, DType::f64)})[0], {1, 2}));
}

TEST(Graphs, EachOpsetHasItsOwnMeaning) {
  struct Row {
    int opset;
    const char* nodes;
    std::vector<double> expected;
  };
  const NDArray x = array_of({0, 0, 2, 2}, {1, 2, 2});
  const double low = 0.5 / (1 + std::exp(2.0));
  const Row rows[] = {
      {12, "y = Softmax <axis = 1> (x)", {low, low, 0.5 - low, 0.5 - low}},
      {13, "y = Softmax <axis = 1> (x)", {2 * low, 2 * low, 1 - 2 * low, 1 - 2 * low}},
      {13, "y = Softmax(x)", {0.5, 0.5, 0.5, 0.5}},
      {6, "y = Add <broadcast = 1, axis = 1> (x, w)", {1, 1, 5, 5}},
      {7, "y = Add(x, w)", {1, 3, 3, 5}},
      {6, "y = Clip <max = 1.0> (x)", {0, 0, 1, 1}},
      {9, "y = Slice <starts = [1], ends = [9], axes = [1]> (x)", {2, 2}},
      {10, "y = Pad <pads = [0, 0, 0, 0, 0, 1], value = 7.0> (x)", {0, 0, 7, 2, 2, 7}},
      {17, "y = ReduceMean <axes = [1]> (x)", {1, 1}},
      {18, "y = ReduceMean <noop_with_empty_axes = 1> (x)", {0, 0, 2, 2}},
      {7,
       "y = Upsample <scales = [1.0, 2.0, 1.0], mode = \"linear\"> (x)",
       {0, 0, 1, 1, 2, 2, 2, 2}},
  };
  for (const Row& row : rows) {
    const std::string text =
        "g (x) => (y) <float[2] w = {1, 3}> { " + std::string(row.nodes) + " }";
    EXPECT_TRUE(holds(outputs_of(model_file(text, row.opset), {x})[0], row.expected, 1e-6))
        << row.nodes << " at opset " << row.opset;
  }
}

TEST(Graphs, AnAverageAtTheEdgeIsPyTorchs) {
  const Arrays outputs = outputs_of(model_file(R"(g (x) => (y) {
    y = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1,
                     count_include_pad = 1> (x) })"),
                                    {ones({1, 1, 4})});
  EXPECT_TRUE(holds(outputs[0], {2.0 / 3, 1, 0.5}, 1e-6));
}

TEST(Graphs, IntegersBeyondADoubleStayExact) {
  const Arrays outputs = outputs_of(model_file(R"(
    g (int64[1] x) => (y, r) <int64 big = {9007199254740993}, int64 end = {9007199254740995},
                              int64 one = {1}> {
      y = Clip(x, big)
      r = Range(big, end, one)
    })"),
                                    {integers({0})});
  EXPECT_EQ(outputs[0].item<int64_t>(), 9007199254740993);
  EXPECT_EQ(outputs[1].to_vector<int64_t>(),
            (std::vector<int64_t>{9007199254740993, 9007199254740994}));
}

TEST(Graphs, ALongChainInReverseOrderLoads) {
  constexpr int length = 20000;
  std::string text = "g (float[1] v0) => (v" + std::to_string(length) + ") {";
  for (int node = length; node > 0; --node) {
    text += " v" + std::to_string(node) + " = Identity(v" + std::to_string(node - 1) + ")";
  }
  EXPECT_TRUE(holds(outputs_of(model_file(text + "}"), {array_of({4})})[0], {4}));
}

}  // namespace
}  // namespace tenon::testing
