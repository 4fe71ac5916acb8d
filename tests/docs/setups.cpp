#include "docs/setups.hpp"

#include <filesystem>

#include "onnx/models.hpp"

namespace manual {

Page::Page() : previous_folder(std::filesystem::current_path()) {
  const std::string classifier = tenon::testing::model_file(R"(
    classifier (float[batch, 3, 224, 224] x) => (float[batch, 1000] logits)
    <int64[2] shape = {3, 1000}> {
      pooled = GlobalAveragePool(x)
      features = Flatten(pooled)
      weight = ConstantOfShape <value = float[1] {0.5}> (shape)
      logits = MatMul(features, weight)
    })");
  for (const char* name : {"model.onnx", "resnet50.onnx"}) folder.write(name, classifier);
  std::filesystem::current_path(folder.path());
}

Page::~Page() { std::filesystem::current_path(previous_folder); }

void CApiPage::SetUp() {
  const int64_t shape[] = {1, 3, 3, 3};
  for (tenon_array** array : {&image, &weight}) {
    ASSERT_EQ(tenon_array_borrow(TENON_F32, shape, nullptr, 4, pixels, TENON_READ_ONLY, nullptr,
                                 nullptr, array),
              TENON_OK);
  }
}

CApiPage::~CApiPage() {
  tenon_array_free(image);
  tenon_array_free(weight);
}

FineTuningPage::FineTuningPage() {
  folder.write("model.onnx", tenon::testing::model_file(R"(
    classifier (float[batch, 3, 224, 224] x) => (float[batch, 4] logits)
    <float[3, 4] weight = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
      pooled = GlobalAveragePool(x)
      features = Flatten(pooled)
      logits = MatMul(features, weight)
    })"));
}

FilesPage::FilesPage() {
  tenon::save_npy("input.npy", y);
  tenon::save_safetensors("model.safetensors", {{"weight", y}});
}

}  // namespace manual
