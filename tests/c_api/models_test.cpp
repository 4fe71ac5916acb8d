#include <thread>

#include "c_api/handles.hpp"
#include "support/program.hpp"
#include "support/temporary_folder.hpp"

#ifdef TENON_WITH_ONNX
#include "onnx/models.hpp"
#include "support/observers.hpp"
#include "tenon/tuning.hpp"
#endif

namespace tenon::testing {
namespace {

using Loaded = Owned<tenon_model, tenon_model_free>;

#ifdef TENON_C_EXAMPLE
TEST(CExample, ConvolvesAndReportsAnError) {
  const Outcome plain = run_program({TENON_C_EXAMPLE});
  EXPECT_EQ(plain.status, 0) << plain.err;
  EXPECT_NE(plain.out.find("conv [1, 1, 2, 2]: -15 -17 -23 -25\n"), std::string::npos) << plain.out;
  const Outcome missing = run_program({TENON_C_EXAMPLE, "missing.onnx"});
  EXPECT_EQ(missing.status, 1);
  EXPECT_TRUE(missing.err.starts_with("tenon_model_load: ")) << missing.err;
}
#endif

#ifdef TENON_WITH_ONNX

std::string two_outputs() {
  return model_file(R"(
    net (float[batch, 2] a, float[2] b) => (float[batch, 2] difference, float[batch, 2] shifted)
    <float[2] c = {10, 20}> {
      difference = Sub(a, b)
      shifted = Add(a, c)
    })");
}

Loaded load(const std::string& bytes, const tenon_options* options = nullptr) {
  Loaded model;
  ok(tenon_model_load_bytes(bytes.data(), bytes.size(), options, &model.handle));
  return model;
}

TEST(CModels, TrainAndSave) {
  const TemporaryFolder folder;
  const std::string path = folder.write("model.onnx", model_file(R"(
    net (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {1, 2}, float[1] bias = {5}> {
      product = MatMul(x, w)
      y = Add(product, bias)
    })"));
  Owned<tenon_trainable, tenon_trainable_free> model;
  ok(tenon_trainable_load(path.c_str(), nullptr, &model.handle));
  const char* name = "b*";
  ok(tenon_trainable_freeze(model, &name, 1));
  size_t count = 0;
  ok(tenon_trainable_array_count(model, "weights", &count));
  EXPECT_EQ(count, 2);
  EXPECT_TRUE(fails(tenon_trainable_array_count(model, "all", &count), "'all'"));
  Array w;
  EXPECT_TRUE(fails(tenon_trainable_arrays(model, "weights", &name, &w.handle, 1), "has 2 arrays"));
  ok(tenon_trainable_arrays(model, "parameters", &name, &w.handle, 1));
  EXPECT_STREQ(name, "w");

  Owned<tenon_optimizer, tenon_optimizer_free> optimizer;
  ok(tenon_optimizer_create("sgd", &name, &w.handle, 1, 0.5, nullptr, &optimizer.handle));
  const Array x = floats({2, 4}, {1, 2});
  Array y;
  Array gradient;
  ok(tenon_trainable_forward(model, nullptr, &x.handle, 1, nullptr, &y.handle, 1));
  EXPECT_EQ(values_in(y), Floats{15});
  EXPECT_TRUE(fails(tenon_trainable_forward(model, nullptr, &x.handle, 1, nullptr, &y.handle, 1),
                    "must be NULL"));
  ok(tenon_grad(y, nullptr, &w.handle, 1, nullptr, &gradient.handle));
  ok(tenon_optimizer_step(optimizer, &gradient.handle, 1));

  Owned<tenon_lora, tenon_lora_free> lora;
  ok(tenon_lora_create_for_model(model, nullptr, &lora.handle));
  ok(tenon_trainable_set_adapter(model, lora));
  ok(tenon_trainable_array_count(model, "parameters", &count));
  EXPECT_EQ(count, 2);
  ok(tenon_trainable_merge_adapter(model));
  ok(tenon_trainable_save(model, path.c_str(), nullptr));
  Array after;
  ok(tenon_model_run(load(folder.read("model.onnx")), nullptr, &x.handle, 1, &after.handle, 1));
  EXPECT_EQ(values_in(after), Floats{5});
}

TEST(CModels, GiveSomeOutputsSeedsAndProperties) {
  const Loaded model = load(proto_file(R"(
    opset_import { version: 21 } metadata_props { key: 'voice' value: 'alto' }
    graph {
      node { op_type: 'RandomUniform' output: 'noise' attribute { name: 'shape' ints: 4 } }
      node { op_type: 'Add' input: 'noise' input: 'x' output: 'y' }
      input { name: 'x' } output { name: 'y' }
    })"));
  const char* const name = "noise";
  Loaded part;
  ok(tenon_model_with_outputs(model, &name, 1, &part.handle));
  const auto drawn = [&](uint64_t seed) {
    Loaded seeded;
    ok(tenon_model_with_seed(part, seed, &seeded.handle));
    Array noise;
    ok(tenon_model_run(seeded, nullptr, nullptr, 0, &noise.handle, 1));
    return values_in(noise);
  };
  EXPECT_EQ(drawn(1), drawn(1));
  EXPECT_NE(drawn(1), drawn(2));
  const char* value = nullptr;
  ok(tenon_model_property(part, "voice", &value));
  EXPECT_STREQ(value, "alto");
  ok(tenon_model_property(part, "pitch", &value));
  EXPECT_EQ(value, nullptr);
}

TEST(CModels, ATokenStopsARun) {
  const Loaded model = load(two_outputs());
  const Array a = floats({1, 2}, {1, 2});
  const Array b = floats({1, 1}, {2});
  const auto run = [&] {
    const std::vector<tenon_array*> inputs = {a, b};
    std::vector<tenon_array*> outputs(2);
    const tenon_status status =
        tenon_model_run(model, nullptr, inputs.data(), 2, outputs.data(), 2);
    for (tenon_array* output : outputs) tenon_array_free(output);
    return status;
  };
  for (const bool by_deadline : {false, true}) {
    Owned<tenon_cancel_token, tenon_cancel_token_free> token;
    ok(tenon_cancel_token_create(&token.handle));
    tenon_scope* scope = nullptr;
    ok(tenon_cancel_scope_begin(token, &scope));
    EXPECT_EQ(run(), TENON_OK);
    ok(by_deadline ? tenon_cancel_after(token, 0) : tenon_cancel(token));
    EXPECT_TRUE(fails(run(), by_deadline ? "deadline" : "cancelled", TENON_CANCELLED));
    ok(tenon_scope_end(scope));
    EXPECT_EQ(run(), TENON_OK);
  }
  EXPECT_TRUE(fails(tenon_cancel(nullptr), "'token' is null"));
}

#ifdef TENON_C_EXAMPLE
TEST(CExample, RunsAModel) {
  const TemporaryFolder folder;
  const Outcome outcome = run_program({TENON_C_EXAMPLE, folder.write("m.onnx", two_outputs())});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_NE(outcome.out.find("shifted [1, 2]: 10 20\n"), std::string::npos) << outcome.out;
}
#endif

TEST(CModels, DescribesInputsAndOutputs) {
  const Loaded model = load(two_outputs());
  size_t count = 0;
  ok(tenon_model_input_count(model, &count));
  EXPECT_EQ(count, 2);
  tenon_value_info info = {sizeof info};
  ok(tenon_model_output(model, 1, &info));
  EXPECT_STREQ(info.name, "shifted");
  EXPECT_STREQ(info.type, "f32[batch, 2]");
  EXPECT_EQ(info.dtype, TENON_F32);
  EXPECT_EQ(Sizes(info.shape, info.shape + info.rank), (Sizes{-1, 2}));
  EXPECT_STREQ(info.dimension_names[0], "batch");
  EXPECT_TRUE(fails(tenon_model_input(model, 2, &info), "no input at index 2"));
}

TEST(CModels, RunsByNameOrInOrderFromManyThreads) {
  const Loaded model = load(two_outputs());
  const int64_t shape[] = {2, 2};
  const int64_t* const shapes[] = {shape};
  const size_t rank = 2;
  ok(tenon_model_prepare(model, nullptr, shapes, &rank, 1));
  const Array a = floats({1, 2, 3, 4}, {2, 2});
  const Array b = floats({1, 1}, {2});
  const auto run = [&](const char* const* names, const std::vector<tenon_array*>& inputs) {
    const Array given = floats(Floats(4), {2, 2});
    tenon_array* outputs[] = {nullptr, given};
    ok(tenon_model_run(model, names, inputs.data(), 2, outputs, 2));
    EXPECT_EQ(values_in(outputs[0]), (Floats{0, 1, 2, 3}));
    EXPECT_EQ(values_in(given), (Floats{11, 22, 13, 24}));
    tenon_array_free(outputs[0]);
  };
  const char* const reversed[] = {"b", "a"};
  const std::jthread other([&] { run(reversed, {b, a}); });
  run(nullptr, {a, b});
}

TEST(CModels, TakesOptions) {
  const Options options = no_options();
  ok(tenon_options_set_string(options, "backend", "reference"));
  ok(tenon_options_set_bool(options, "compile", 0));
  ok(tenon_options_set_bool(options, "fuse", 0));
  const Array a = floats({1, 2}, {1, 2});
  const Array b = floats({1, 1}, {2});
  tenon_array* const inputs[] = {a, b};
  tenon_array* outputs[2] = {};
  ok(tenon_model_run(load(two_outputs(), options), nullptr, inputs, 2, outputs, 2));
  for (tenon_array* output : outputs) tenon_array_free(output);
  Text report;
  ok(tenon_last_call(&report.handle));
  EXPECT_NE(std::string(report).find("on reference"), std::string::npos) << report.handle;

  Loaded model;
  ok(tenon_options_set_int(options, "thread", 1));
  EXPECT_TRUE(fails(tenon_model_load("m.onnx", options, &model.handle), "no option 'thread'"));
}

TEST(CModels, KeepsNamedNodesInF32) {
  // bf16 has no room for the weight's last bits.
  const std::string bytes = model_file(
      "g (float[2, 2] x) => (y) <float[2, 2] w = {1025, 0, 0, 1025}> { [fine] y = MatMul(x, w) }");
  const Options options = no_options();
  const auto result = [&] {
    const Array x = floats({1, 1, 1, 1}, {2, 2});
    Array y;
    ok(tenon_model_run(load(bytes, options), nullptr, &x.handle, 1, &y.handle, 1));
    return values_in(y).at(0);
  };
  const char* const names[] = {"fine", "missing", nullptr};
  ok(tenon_options_set_string(options, "precision", "bf16"));
  ok(tenon_options_set_strings(options, "keep_f32", names, 1));
  EXPECT_EQ(result(), 1025);

  Loaded model;
  const auto attempt = [&] {
    return tenon_model_load_bytes(bytes.data(), bytes.size(), options, &model.handle);
  };
  ok(tenon_options_set_strings(options, "keep_f32", names, 2));
  EXPECT_TRUE(fails(attempt(), "no node named 'missing'"));
  ok(tenon_options_set_string(options, "keep_f32", "fine"));
  EXPECT_EQ(result(), 1025);
  EXPECT_TRUE(fails(tenon_options_set_strings(options, "keep_f32", names, 3), "values[i]"));

  ok(tenon_options_set_strings(options, "precision", names, 1));
  EXPECT_TRUE(fails(attempt(), "'precision' cannot be a list"));
  EXPECT_TRUE(fails(tenon_call("relu", nullptr, 0, options, nullptr, nullptr, 0), "a list"));
  ok(tenon_options_set_string(options, "precision", "f32"));
  ok(tenon_options_set_strings(options, "keep", nullptr, 0));
  EXPECT_TRUE(fails(attempt(), "no option 'keep'"));
}

TEST(CModels, LoadsATuningFileOrSaysThatItDidNot) {
  const TemporaryFolder folder;
  save_tuning(folder / "tuning.json");
  CapturedLog log;
  int32_t loaded = -1;
  ok(tenon_load_tuning((folder / "tuning.json").c_str(), &loaded));
  EXPECT_EQ(loaded, 1);
  ok(tenon_load_tuning((folder / "missing.json").c_str(), &loaded));
  EXPECT_EQ(loaded, 0);
  EXPECT_TRUE(mentions(log.take(), "missing.json"));
  EXPECT_TRUE(fails(tenon_load_tuning(nullptr, &loaded), "path"));
}

TEST(CModels, RefusesBadInput) {
  Loaded none;
  const std::string unknown = model_file("g (float[1] x) => (float[1] y) { y = local.Odd(x) }");
  EXPECT_TRUE(fails(tenon_model_load("missing.onnx", nullptr, &none.handle), "missing.onnx",
                    TENON_FILE_ERROR));
  EXPECT_TRUE(fails(tenon_model_load_bytes(unknown.data(), unknown.size(), nullptr, &none.handle),
                    "Odd", TENON_UNSUPPORTED));

  const Loaded model = load(two_outputs());
  const Array b = floats({1, 1}, {2});
  tenon_array* const inputs[] = {b, b, b};
  tenon_array* outputs[2] = {};
  const auto run = [&](const std::vector<const char*>& names) {
    return tenon_model_run(model, names.data(), inputs, names.size(), outputs, 2);
  };
  EXPECT_TRUE(fails(run({"a", "b"}), "expects f32[batch, 2]"));
  EXPECT_TRUE(fails(run({"b", "b"}), "given twice"));
  EXPECT_TRUE(fails(run({"b", "z"}), "no input 'z'"));
  EXPECT_TRUE(fails(run({"b"}), "'a' is missing"));
  EXPECT_TRUE(fails(tenon_model_run(model, nullptr, inputs, 3, outputs, 2), "index 2"));
  EXPECT_TRUE(fails(tenon_model_run(model, nullptr, inputs, 2, outputs, 1), "the model has 2"));

  size_t count = 0;
  tenon_value_info info = {sizeof info};
  for (const tenon_status status : {
           run({"b", nullptr}),
           tenon_model_load(nullptr, nullptr, &none.handle),
           tenon_model_load("m.onnx", nullptr, nullptr),
           tenon_model_load_bytes(nullptr, 1, nullptr, &none.handle),
           tenon_model_input_count(nullptr, &count),
           tenon_model_output_count(model, nullptr),
           tenon_model_input(nullptr, 0, &info),
           tenon_model_output(model, 0, nullptr),
           tenon_model_run(nullptr, nullptr, inputs, 2, outputs, 2),
           tenon_model_run(model, nullptr, nullptr, 2, outputs, 2),
           tenon_model_run(model, nullptr, outputs, 2, outputs, 2),
           tenon_model_run(model, nullptr, inputs, 2, nullptr, 2),
           tenon_model_prepare(nullptr, nullptr, nullptr, nullptr, 0),
           tenon_model_prepare(model, nullptr, nullptr, &count, 1),
       }) {
    EXPECT_EQ(status, TENON_INVALID_ARGUMENT);
  }
  EXPECT_TRUE(!outputs[0] && !outputs[1] && !none.handle);
}

#else

TEST(CModels, SaysThatTheImporterIsLeftOut) {
  Loaded model;
  EXPECT_TRUE(fails(tenon_model_load("m.onnx", nullptr, &model.handle), "without its ONNX importer",
                    TENON_UNSUPPORTED));
}

#endif

}  // namespace
}  // namespace tenon::testing
