#include <filesystem>

#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

Verdict is_refused(const std::string& bytes, std::string_view text, std::string_view other = {}) {
  return throws([&] { load_bytes(bytes); }, text, other);
}

std::string weight(const std::string& fields) { return "initializer { name: 'w' " + fields + " }"; }

TEST(Files, TensorsLoadFromEveryField) {
  struct Row {
    int type;
    DType dtype;
    const char* fields;
    std::vector<double> values;
  };
  const Row rows[] = {
      {1, DType::f32, "float_data: [1.5, -2]", {1.5, -2}},
      {11, DType::f64, "double_data: [1.5, -2]", {1.5, -2}},
      {7, DType::i64, "int64_data: [5000000000, -2]", {5e9, -2}},
      {6, DType::i32, "int32_data: [1, -2]", {1, -2}},
      {3, DType::i8, "int32_data: [127, -128]", {127, -128}},
      {2, DType::u8, "raw_data: '\\377\\001'", {255, 1}},
      {10, DType::f16, "int32_data: [15360, 49152]", {1, -2}},
      {16, DType::bf16, "int32_data: [16256, 49152]", {1, -2}},
      {9, DType::boolean, "raw_data: '\\002\\000'", {1, 0}},
      {9, DType::boolean, "int32_data: [256, 0]", {1, 0}},
  };
  for (const Row& row : rows) {
    const std::string w =
        weight("dims: 2 data_type: " + std::to_string(row.type) + " " + row.fields);
    const std::string bytes = file_with_weight(w, row.type, row.type == 9 ? "Xor" : "Add");
    EXPECT_TRUE(holds(outputs_of(bytes, {zeros({2}, row.dtype)})[0], row.values)) << row.fields;
  }
  const std::string none = file_with_weight(weight("dims: [0, 2] data_type: 1"));
  EXPECT_EQ(outputs_of(none, {zeros({2})})[0].shape(), (Shape{0, 2}));
}

std::string sparse_weight(const std::string& indices, const std::string& dims = "[2, 2]") {
  return file_with_weight("sparse_initializer { dims: " + dims +
                          " values { name: 'w' data_type: 1 dims: 2 float_data: [5, 6] }"
                          " indices { data_type: 7 " +
                          indices + " } }");
}

TEST(Files, SparseTensorsLoad) {
  for (const char* indices :
       {"dims: 2 int64_data: [1, 2]", "dims: [2, 2] int64_data: [0, 1, 1, 0]"}) {
    EXPECT_TRUE(holds(outputs_of(sparse_weight(indices), {zeros({1})})[0], {0, 5, 6, 0}));
  }
  EXPECT_TRUE(is_refused(sparse_weight("dims: 2 int64_data: [1, 4]"), "index 4 is out of range"));
  EXPECT_TRUE(is_refused(sparse_weight("dims: 1 int64_data: 1"), "do not go with 2 values"));
  EXPECT_TRUE(is_refused(sparse_weight("dims: 2 int64_data: [1, 2]", "4000000000000"), "at most"));
}

TEST(Files, AnInitializerListedAsAnInputIsAWeight) {
  const std::string bytes =
      file_with_weight(weight("data_type: 1 float_data: 2") + " input { name: 'w' }");
  EXPECT_EQ(load_bytes(bytes).inputs().size(), 1);
  EXPECT_TRUE(holds(outputs_of(bytes, {ones({1})})[0], {3}));
}

TEST(Files, SizesAreCheckedAgainstTheData) {
  const auto with_dims = [](const std::string& dims) {
    return file_with_weight(weight("data_type: 1 float_data: 2 dims: " + dims));
  };
  EXPECT_TRUE(is_refused(with_dims("4000000000000"), "tensor 'w'", "but it has 4"));
  EXPECT_TRUE(is_refused(with_dims("[4294967296, 4294967296]"), "is not valid"));
  EXPECT_TRUE(is_refused(with_dims("[-1, -1]"), "is not valid"));
  EXPECT_TRUE(is_refused(with_dims("[1, 1, 1, 1, 1, 1, 1, 1, 1]"), "rank above 8"));
}

std::string external_weight(const std::string& location, const std::string& offset = "3") {
  return file_with_weight(
      weight("data_type: 1 dims: 100 data_location: EXTERNAL "
             "external_data { key: 'location' value: '" +
             location + "' } external_data { key: 'offset' value: '" + offset + "' }"));
}

std::string unaligned_data() {
  const std::vector<float> values = arange(0, 100).to_vector<float>();
  return "abc" + std::string(reinterpret_cast<const char*>(values.data()), 400);
}

Verdict has_the_data(const Model& model) {
  return same(model.run({{"x", zeros({1})}})["y"], arange(0, 100));
}

TEST(Files, ExternalDataLoadsFromTheModelsFolder) {
  const TemporaryFolder folder;
  const std::string data = folder.write("blobs/data/w.bin", unaligned_data());
  const std::string bytes = external_weight("data/w.bin");
  EXPECT_TRUE(has_the_data(load_onnx(folder.write("blobs/m.onnx", bytes))));
  EXPECT_TRUE(has_the_data(load_bytes(bytes, {.data_folder = folder / "blobs"})));
  EXPECT_TRUE(is_refused(bytes, "data_folder"));
  EXPECT_EQ(inspect_onnx(std::as_bytes(std::span(bytes))).weight_bytes, 400);

  // As a download cache has them.
  fs::create_directory(folder / "snapshot");
  fs::create_symlink(folder.write("blobs/data/m", external_weight("w")),
                     folder / "snapshot/m.onnx");
  fs::create_symlink(data, folder / "snapshot/w");
  EXPECT_TRUE(has_the_data(load_onnx(folder / "snapshot/m.onnx")));
}

TEST(Files, ExternalDataLoadsFromTheSharedBlobsOfACache) {
  const TemporaryFolder folder;
  const std::string snapshot = folder / "hub/models--a/snapshots/1/onnx";
  fs::create_directories(snapshot);
  fs::create_directories(folder / "hub/models--a/blobs");
  const auto add = [&](const std::string& name, const std::string& bytes, bool is_shared) {
    const std::string blob = "hub/models--a/blobs/" + name;
    const std::string shared = "blobs/" + name.substr(0, 2) + "/" + name;
    folder.write(is_shared ? "hub/" + shared : blob, bytes);
    if (is_shared) fs::create_symlink("../../" + shared, folder / blob);
    fs::create_symlink("../../../blobs/" + name, snapshot + "/" + name);
    return snapshot + "/" + name;
  };
  for (const std::string data : {"own", "shared"}) {
    add(data, unaligned_data(), data == "shared");
    const std::string bytes = external_weight(data);
    EXPECT_TRUE(has_the_data(load_onnx(add("m0" + data, bytes, false))));
    EXPECT_TRUE(has_the_data(load_onnx(add("m1" + data, bytes, true))));
    EXPECT_TRUE(has_the_data(load_bytes(bytes, {.data_folder = snapshot})));
  }

  fs::create_symlink(folder.write("hub/token", unaligned_data()), folder / "hub/blobs/sh/escape");
  fs::create_symlink("../../../../blobs/sh/escape", snapshot + "/link");
  int count = 0;
  for (const char* location : {"link", "../../../blobs/own", "../../../../blobs/sh/shared"}) {
    const std::string path = add("m2" + std::to_string(count++), external_weight(location), true);
    EXPECT_TRUE(throws([&] { load_onnx(path); }, "outside the model's folder")) << location;
  }
}

TEST(Files, PathsMayHaveSpacesAndAccents) {
  const TemporaryFolder folder;
  folder.write("mes modèles/poids d’été.bin", unaligned_data());
  const std::string bytes = external_weight("poids d’été.bin");
  EXPECT_TRUE(has_the_data(load_onnx(folder.write("mes modèles/réseau 1.onnx", bytes))));
}

TEST(Files, ExternalDataElsewhereOrCutShortIsRefused) {
  const TemporaryFolder folder;
  const std::string outside = folder.write("model-data", unaligned_data());
  folder.write("model/w.bin", unaligned_data());
  fs::create_symlink(outside, folder / "model/link");
  const std::pair<std::string, const char*> cases[] = {
      {external_weight("../model-data"), "outside the model's folder"},
      {external_weight("a/../../model-data"), "outside the model's folder"},
      {external_weight(outside), "outside the model's folder"},
      {external_weight("link"), "outside the model's folder"},
      {external_weight("missing.bin"), "cannot open its data, 'missing.bin'"},
      {external_weight("."), "not a regular file"},
      {external_weight("w.bin", "4"), "reach past the end"},
      {external_weight("w.bin", "18446744073709551615"), "reach past the end"},
      {external_weight("w.bin", "-1"), "no byte count"},
  };
  for (const auto& [bytes, cause] : cases) {
    const std::string path = folder.write("model/m.onnx", bytes);
    EXPECT_TRUE(throws([&] { load_onnx(path); }, cause, "tensor 'w'"));
  }
}

TEST(Files, EverythingUnsupportedIsListedAtOnce) {
  const std::string bytes = model_file(R"(
    g (float[2, 2] x, complex64[1] u, bool c) => (y) {
      d = TfIdfVectorizer(x)
      s = Cast <to = 8> (d)
      r = GRU <activations = ["Mish", "Tanh"]> (x, x, x)
      y = If(c) <then_branch = t () => (a) { a = com.example.Magic(s) },
                 else_branch = f () => (b) { b = TfIdfVectorizer(r) }>
    })");
  const char* const all =
      "Cast to string, GRU with activation Mish, TfIdfVectorizer, com.example.Magic, type "
      "complex64";
  EXPECT_THROW(load_bytes(bytes), Unsupported);
  EXPECT_TRUE(is_refused(bytes, all));
  const ModelInfo info = inspect_onnx(std::as_bytes(std::span(bytes)));
  EXPECT_EQ(info.unsupported.size(), 5);
  EXPECT_EQ(info.operators.at("TfIdfVectorizer"), 2);
  EXPECT_EQ(info.inputs[1].type, "complex64[1]");
  EXPECT_TRUE(is_refused(model_file("g (x) => (y) { y = Relu(x) }", 999), "opset 999"));
}

TEST(Files, BrokenGraphsAreRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {"a = Relu(y) y = Relu(a)", "has a cycle"},
      {"y = If(x) <then_branch = t () => (a) { a = Relu(y) }>", "has a cycle"},
      {"y = Relu(x) y = Neg(x)", "'y' is defined twice"},
      {"[first] y = Relu(ghost)", "node 'first' (Relu): nothing defines the value 'ghost'"},
      {"z = Relu(x)", "nothing defines the value 'y'"},
      {"y = Cast <to = 1.5> (x)", "to must be an integer"},
  };
  for (const auto& [nodes, cause] : cases) {
    EXPECT_TRUE(is_refused(model_file("g (x) => (y) { " + std::string(nodes) + " }"), cause));
  }
  EXPECT_TRUE(is_refused(proto_file("opset_import { version: 21 } graph { input {} input {} }"),
                         "an input of a graph has no name"));
}

TEST(Files, ForeignFilesAreNamed) {
  EXPECT_TRUE(is_refused("", "it is empty"));
  EXPECT_TRUE(is_refused("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"));
  EXPECT_TRUE(is_refused("PK\x03\x04 archive/data.pkl", "PyTorch pickle"));
  EXPECT_TRUE(throws([] { load_onnx("no/such/model.onnx"); }, "no/such/model.onnx"));
}

TEST(Files, NamesFromAModelStayText) {
  EXPECT_TRUE(is_refused(
      proto_file(
          "opset_import { version: 21 } graph { node { op_type: 'A\\033[2J\\377\\303\\251' } }"),
      "A?[2J?\xc3\xa9"));
}

TEST(Files, LimitsAreKept) {
  std::string nested = "y = Relu(x)";
  for (int depth = 0; depth < 33; ++depth) {
    nested = "y = If(x) <then_branch = t () => (y) { " + nested + " }>";
  }
  EXPECT_TRUE(is_refused(model_file("g (x) => (y) { " + nested + " }"), "more than 32 deep"));

  // Each function calls the one before it twice.
  const std::string header = R"( <domain: "local", opset_import: ["": 21, "local": 1]> F)";
  std::string doubling =
      "g (x) => (y) { y = local.F29(x) }" + header + "0 (x) => (y) { y = Neg(x) }";
  for (int level = 1; level < 30; ++level) {
    const std::string callee = " = local.F" + std::to_string(level - 1);
    doubling +=
        header + std::to_string(level) + " (x) => (y) { z" + callee + "(x) y" + callee + "(z) }";
  }
  EXPECT_TRUE(is_refused(model_file(doubling), "more than 1000000 nodes"));
  EXPECT_TRUE(is_refused(
      model_file("g (x) => (y) { y = local.F(x) }" + header + " (x) => (y) { y = local.F(x) }"),
      "more than 32 deep"));

  const Model range = load_bytes(model_file(
      "g () => (y) <int64 one = {1}, int64 far = {4000000000000}> { y = Range(one, far, one) }"));
  EXPECT_TRUE(throws([&] { range.run({}); }, "more than 268435456 elements"));
}

TEST(Files, FoldingDoesNotBlowUpAConstant) {
  const Model model = load_bytes(model_file(R"(
    g (float[1] x) => (y) <float[2] w = {1, 2}, int64[1] times = {50000000}> {
      wide = Tile(w, times)
      total = ReduceMax(wide)
      y = Add(x, total)
    })"));
  release_memory();
  const size_t before = memory_stats().live_bytes;
  EXPECT_TRUE(mentions(model.graphviz(), "f32[100000000]"));
  EXPECT_LT(memory_stats().peak_bytes - before, 1 << 20);
}

TEST(Files, EveryTruncationAndChangedByteGivesAResultOrAnError) {
  const std::string whole = model_file(R"(
    g (float[1, 1, 2, 2] x) => (y) <float[1, 1, 1, 2] w = {1, 2}, int64[2] s = {1, -1}, bool c = {1}> {
      a = Conv <strides = [1, 1]> (x, w)
      y = If(c) <then_branch = t () => (b) { b = Reshape(a, s) }, else_branch = f () => (a) {}>
    })");
  int refused = 0;
  const auto attempt = [&](const std::string& bytes) {
    try {
      load_bytes(bytes).run({{"x", ones({1, 1, 2, 2})}});
    } catch (const Error&) {
      ++refused;
    }
  };
  for (size_t size = 0; size < whole.size(); ++size) attempt(whole.substr(0, size));
  EXPECT_EQ(refused, whole.size());
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const int bit : {0x01, 0x08, 0x80}) {
      std::string changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ bit);
      attempt(changed);
    }
  }
  EXPECT_GT(refused, 2 * whole.size());
}

}  // namespace
}  // namespace tenon::testing
