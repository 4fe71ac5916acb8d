#include <span>

#include "harness.hpp"

using namespace tenon;

PART(files) {
  const NDArray x = wave({2, 3});
  save_npy(scratch("x.npy"), x);
  const MappedFile file(scratch("x.npy"));
  CHECK(near(load_npy(scratch("x.npy")), x, 0) && near(parse_npy(file.bytes()), x, 0));
  CHECK(near(map_array(file, file.bytes().size() - 24, {2, 3}, DType::f32), x, 0));
  char magic[5];
  file.read(1, 5, magic);
  CHECK(std::string_view(magic, 5) == "NUMPY" && file.owner() != nullptr);
  CHECK(identify_file(file.bytes()).find("npy") != std::string::npos);

  const NamedArrays arrays = {{"z", ones({3}, DType::boolean)}, {"x", x}};
  save_safetensors(scratch("both"), arrays, {{"key", "value"}});
  Metadata metadata;
  CHECK(load_safetensors(scratch("both"), &metadata).names() == arrays.names());
  CHECK(metadata == Metadata({{"key", "value"}}));
  CHECK(near(parse_safetensors(MappedFile(scratch("both")).bytes())["x"], x, 0));

  write_file(scratch("text"), "old");
  AtomicFile next(scratch("text"));
  next.write("new");
  CHECK(MappedFile(scratch("text")).bytes() == "old");
  next.commit();
  CHECK(MappedFile(scratch("text")).bytes() == "new");
}

PART(models) {
  const std::string path = stored("f32.onnx");
  const MappedFile file(path);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file.bytes()));
  const NamedArrays sample = load_safetensors(stored("sample.safetensors"));
  const NDArray expected = load_npy(stored("f32_y.npy"));

  const Model model = load_onnx(path.c_str());
  model.prepare({{"x", {4, 3, 8, 8}}});
  CHECK(near(model.run({{"x", sample["x"]}})["y"], expected));
  const NDArray y = zeros(expected.shape());
  Model copy = model;
  CHECK(near(copy.run(sample, {})["y"], expected) && copy.run(sample, {{"y", y}}).size() == 1);
  CHECK(near(y, expected));
  CHECK(model.graphviz(NamedShapes{{"x", {1, 3, 8, 8}}}).find("digraph") != std::string::npos);
  THROWS(InvalidArgument, model.run({}));
  THROWS(InvalidArgument, model.prepare());
  THROWS(InvalidArgument, model.prepare({}));
  THROWS(InvalidArgument, model.graphviz());
  THROWS(FileError, load_onnx(stored("f32_y.npy")));

  copy = load_onnx(bytes, {.backend = Backend::native,
                           .threads = 1,
                           .strict = false,
                           .flush_denormals = true,
                           .winograd = false,
                           .precision = Precision::f32,
                           .exact_nan = true,
                           .fuse = false,
                           .max_programs = 1,
                           .keep_f32 = {"first"},
                           .compile = true,
                           .data_folder = stored("")});
  CHECK(near(copy.run(sample)["y"], expected));
  CHECK(near(load_onnx(path, {.compile = false}).run(sample)["y"], expected));
  CHECK(near(load_onnx(path, {.precision = Precision::bf16}).run(sample)["y"], expected, 0.05));

  for (const ModelInfo& info : {model.info(), inspect_onnx(path), inspect_onnx(bytes)}) {
    CHECK(info.name == "net" && info.producer == "seeded 1" && info.ir_version == 8);
    CHECK(info.opsets.at("ai.onnx") == 17 && info.operators.at("Conv") == 2);
    CHECK(info.unsupported.empty() && info.weight_bytes == 3380 && info.outputs.size() == 1);
  }
  const ValueInfo& input = model.inputs().at(0);
  const Dimension batch = input.shape->at(0);
  CHECK(input.name == "x" && input.dtype == DType::f32 && input.type == "f32[batch, 3, 8, 8]");
  CHECK(batch.size == -1 && batch.name == "batch" && model.outputs().at(0).name == "y");
}

PART(int8) {
  const NamedArrays sample = load_safetensors(stored("sample.safetensors"));
  // Kernels may round an activation to either side of a step.
  CHECK(
      near(load_onnx(stored("int8.onnx")).run(sample)["y"], load_npy(stored("int8_y.npy")), 0.01));

  size_t calls = 0;
  const QuantizeSummary summary =
      quantize(stored("f32.onnx"), scratch("int8.onnx"), {sample},
               {.calibration = Calibration::entropy,
                .percentile = 99.9,
                .keep_f32 = {"first"},
                .progress = [&](size_t done, size_t total) { calls += done <= total; }});
  CHECK(summary.calibrated + summary.dynamic + summary.weight_only == 2 && summary.kept == 1);
  CHECK(calls > 0 && summary.file_bytes == MappedFile(scratch("int8.onnx")).bytes().size());
  quantize(stored("f32.onnx"), scratch("int8.onnx"), {sample, sample});
  CHECK(
      near(load_onnx(scratch("int8.onnx")).run(sample)["y"], load_npy(stored("f32_y.npy")), 0.05));
}
