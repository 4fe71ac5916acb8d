#include <cmath>
#include <thread>

#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

const char* const layer = R"(
  net (float[batch, 2] x) => (float[batch, 3] y, float[batch, 2] same)
  <float[2, 3] w = {1, 2, 3, 4, 5, 6}, float[3] b = {-10, 0, 10}> {
    [product] p = MatMul(x, w)
    [shift] s = Add(p, b)
    [gate] y = Relu(s)
    same = Identity(x)
  })";

const NDArray& row() {
  static const NDArray x = array_of({1, 1}, {1, 2});
  return x;
}

TEST(Model, DescribesItself) {
  const ModelInfo info = load_bytes(model_file(layer)).info();
  EXPECT_EQ(info.name, "net");
  EXPECT_EQ(info.opsets.at("ai.onnx"), 21);
  EXPECT_EQ(info.operators.at("Relu"), 1);
  EXPECT_EQ(info.weight_bytes, 36);
  ASSERT_EQ(info.inputs.size(), 1);
  EXPECT_EQ(info.inputs[0].type, "f32[batch, 2]");
  EXPECT_EQ(info.inputs[0].dtype, DType::f32);
  EXPECT_EQ(info.inputs[0].shape->at(0).name, "batch");
  EXPECT_EQ(info.inputs[0].shape->at(0).size, -1);
  EXPECT_EQ(info.outputs[0].shape->at(1).size, 3);
}

TEST(Model, OutlivesItsBytesAndItsFile) {
  std::string weights = "initializer { name: 'w' data_type: 1 dims: 100 float_data: [0";
  for (int value = 1; value < 100; ++value) weights += "," + std::to_string(value);
  std::string bytes = file_with_weight(weights + "] }");
  const Model from_memory = load_bytes(bytes);
  const Model from_file = load_onnx(TemporaryFolder().write("mod\xc3\xa8le 1.onnx", bytes));
  bytes.assign(bytes.size(), 'x');
  for (const Model& model : {from_memory, from_file}) {
    EXPECT_TRUE(same(model.run({{"x", ones({100})}})["y"], arange(1, 101)));
  }
}

TEST(Model, OutputsComeInOrderAndShareNothing) {
  for (const bool compile : {true, false}) {
    const NamedArrays out = load_bytes(model_file(layer), {.compile = compile}).run({{"x", row()}});
    EXPECT_EQ(out.names(), (std::vector<std::string>{"y", "same"}));
    EXPECT_TRUE(holds(out["y"], {0, 7, 19}));
    EXPECT_FALSE(out["same"].shares_storage(row()));

    const Model fixed =
        load_bytes(model_file("g () => (float[1] w) <float[1] w = {3}> {}"), {.compile = compile});
    fixed.run({}).at("w").fill(0);
    EXPECT_TRUE(holds(fixed.run({})["w"], {3}));
  }
}

TEST(Model, WritesIntoTheCallersArraysOrLeavesThemAlone) {
  for (const bool compile : {true, false}) {
    const Model model = load_bytes(model_file(layer), {.compile = compile});
    NDArray y = dirty({1, 3});
    EXPECT_TRUE(model.run({{"x", row()}}, {{"y", y}})["y"].shares_storage(y));
    EXPECT_TRUE(holds(y, {0, 7, 19}));
    y.fill(5);
    EXPECT_TRUE(
        throws([&] { model.run({{"x", row()}}, {{"y", y}, {"same", dirty({4})}}); }, "[4]"));
    EXPECT_TRUE(throws([&] { model.run({{"x", row()}}, {{"z", y}}); }, "no output 'z'", "'same'"));
    EXPECT_TRUE(holds(y, {5, 5, 5}));
  }
}

TEST(Model, SaysWhatInputsItExpects) {
  const Model model = load_bytes(model_file(layer));
  const std::pair<NamedArrays, const char*> cases[] = {
      {{}, "'x' is missing"},
      {{{"image", row()}}, "no input 'image'"},
      {{{"x", row()}, {"w", row()}}, "no input 'w'"},
      {{{"x", zeros({1, 2}, DType::f64)}}, "is f64[1, 2]"},
      {{{"x", zeros({1, 3})}}, "is f32[1, 3]"},
      {{{"x", zeros({2})}}, "is f32[2]"},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(throws([&] { model.run(test.first); }, test.second, "f32[batch, 2]"));
  }
  const Model pair = load_bytes(model_file("g (float[n] a, float[n] b) => (y) { y = Add(a, b) }"));
  EXPECT_TRUE(throws([&] { pair.run({{"a", zeros({2})}, {"b", zeros({3})}}); }, "node 'Add_0'",
                     "one size for n, which is 2 in 'a' and 3 in 'b'"));
}

TEST(Model, NamesTheNodeThatIsWrong) {
  const std::string bytes = model_file(R"(
    g (float[1, 1, 4, 4] x, float[256, 1, 1, 1] w, float[64] b) => (y) { [stem] y = Conv(x, w, b) })");
  EXPECT_TRUE(throws([&] { load_bytes(bytes).prepare(); }, "node 'stem' (Conv)", "[64]"));
  const Model eager = load_bytes(bytes, {.compile = false});
  const NamedArrays inputs{
      {"x", ones({1, 1, 4, 4})}, {"w", ones({256, 1, 1, 1})}, {"b", ones({64})}};
  EXPECT_TRUE(throws([&] { eager.run(inputs); }, "node 'stem' (Conv)", "[64]"));
  const Model lookup = load_bytes(
      model_file("g (int64[1] i) => (y) <float[2] w = {1, 2}> { [table] y = Gather(w, i) }"));
  EXPECT_TRUE(
      throws([&] { lookup.run({{"i", array_of({2}, {1}, DType::i64)}}); }, "table", "range"));
}

TEST(Model, PreparesShapesAheadAndFuses) {
  const Model model = load_bytes(model_file(layer));
  EXPECT_TRUE(throws([&] { model.prepare(); }, "'x' is f32[batch, 2], so it needs a shape"));
  model.prepare({{"x", {37, 2}}});
  const NDArray x = seeded({37, 2}, 1);
  const auto misses = cache_stats().misses;
  const Profiler profiler;
  model.run({{"x", x}});
  EXPECT_EQ(cache_stats().misses, misses);
  for (const CallReport& call : profiler.calls()) EXPECT_NE(call.op, "relu");
  EXPECT_TRUE(mentions(model.graphviz({{"x", {37, 2}}}), "product"));
}

TEST(Model, ForwardsItsOptions) {
  for (const bool compile : {true, false}) {
    const Model model =
        load_bytes(model_file(layer), {.backend = Backend::reference, .compile = compile});
    const Profiler profiler;
    model.run({{"x", row()}});
    EXPECT_EQ(profiler.calls().at(0).backend, Backend::reference);
    EXPECT_TRUE(mentions(profiler.table(), "product"));
  }
  const Model exact = load_bytes(model_file(layer), {.exact_nan = true});
  EXPECT_TRUE(holds(exact.run({{"x", array_of({NAN, 1}, {1, 2})}})["y"], {NAN, NAN, NAN}));
  EXPECT_TRUE(throws([] { load_bytes(model_file(layer), {.max_programs = 0}); }, "max_programs"));
}

TEST(Model, ServesManyThreadsAndShapesAtOnce) {
  const Model model = load_bytes(model_file(layer), {.threads = 1, .max_programs = 2});
  const Model eager = load_bytes(model_file(layer), {.threads = 1, .compile = false});
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 10; ++run) {
        const NamedArrays inputs{{"x", seeded({(thread + run) % 5, 2}, run)}};
        EXPECT_TRUE(near(model.run(inputs)["y"], eager.run(inputs)["y"]));
      }
    });
  }
}

}  // namespace
}  // namespace tenon::testing
