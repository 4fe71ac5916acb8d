#pragma once

#include <cmath>
#include <iostream>

#include "support/checkpoint.hpp"
#include "support/support.hpp"
#include "tenon/onnx.hpp"
#include "tenon/tenon.h"
#include "tenon/tenon.hpp"
#include "tenon/trainable.hpp"

// The variables and files that each page's examples take for granted. extract.py says how a page
// finds its struct; one that assumes nothing needs none.

namespace manual {

using tenon::NDArray;
using tenon::testing::seeded;

/// Runs in a folder of its own, where model.onnx and resnet50.onnx are small models from
/// x [batch, 3, 224, 224] to logits [batch, 1000].
struct Page : testing::Test {
  Page();
  ~Page() override;

  tenon::testing::TemporaryFolder folder;
  std::string previous_folder;
};

struct ImagePage : Page {
  NDArray x = seeded({2, 4, 9, 9}, 1);
  NDArray w = seeded({4, 4, 3, 3}, 2);
  NDArray scale = seeded({4}, 3);
  NDArray bias = seeded({4}, 4);
  NDArray tokens = seeded({2, 5, 8}, 5);
};

struct DiagnosingPage : ImagePage {};
struct MovementPage : ImagePage {};
struct PoolingPage : ImagePage {};
struct WinogradPage : ImagePage {};

struct CApiPage : Page {
  /// The examples only print a failure.
  void TearDown() override { EXPECT_STREQ(tenon_last_error(), ""); }
  void SetUp() override;
  ~CApiPage() override;

  std::vector<float> memory = std::vector<float>(size_t{3} * 224 * 224);
  float* pixels = memory.data();
  float logits[1000] = {};
  std::string checkpoint = tenon::testing::write_small_checkpoint("checkpoint");
  tenon_array* image = nullptr;
  tenon_array* weight = nullptr;
};

struct DecodersPage : Page {
  std::string checkpoint = tenon::testing::write_small_checkpoint("checkpoint");
};

struct LoraPage : DecodersPage {};

struct ElementwisePage : Page {
  NDArray x = seeded({2, 4, 3, 3}, 1);
  NDArray scale = seeded({4, 1, 1}, 2);
  NDArray mask = tenon::greater(x, 0);
};

struct FilesPage : Page {
  FilesPage();

  NDArray y = seeded({2, 3}, 1);
};

struct FineTuningPage : Page {
  FineTuningPage();

  NDArray x = seeded({1, 3, 224, 224}, 1);
  NDArray labels = tenon::from_vector<int64_t>({3});
};

struct Int8Page : Page {
  NDArray x = seeded({2, 8}, 1);
  NDArray weight = seeded({3, 8}, 2, tenon::DType::i8);
  NDArray scales = tenon::full({3}, 0.1);
};

struct LayersPage : ImagePage {
  NDArray weight = w;
  NDArray dense_weight = seeded({4, 8}, 6);
  NDArray dense_bias = bias;
  NDArray query = seeded({1, 2, 5, 8}, 7);
  NDArray key = seeded({1, 2, 5, 8}, 8);
  NDArray value = seeded({1, 2, 5, 8}, 9);
  NDArray mask = tenon::ones({5, 5}, tenon::DType::boolean);
  tenon::ConvOptions options{.padding = {1}};
  NDArray dy = seeded(x.shape(), 10);
  NDArray weight_total = tenon::zeros(w.shape());
};

struct NormsPage : ImagePage {
  NDArray mean = tenon::zeros({4});
  NDArray variance = tenon::ones({4});
  NDArray gamma = seeded({8}, 6);
  NDArray dy = seeded(x.shape(), 7);
  NDArray scale_gradient = tenon::zeros({4});
};

struct OnnxPage : Page {
  NDArray x = seeded({1, 3, 224, 224}, 1);
  NDArray mine = tenon::empty({1, 1000});
};

struct PrecisionPage : Page {
  NDArray network(const NDArray& batch) const { return tenon::linear(tenon::flatten(batch), w); }

  NDArray w = seeded({10, 16}, 1);
  NDArray images = seeded({2, 1, 4, 4}, 2);
  NDArray labels = tenon::from_vector<int64_t>({3, 7});
  tenon::Sgd optimizer{{{"w", w}}, 0.1};
};

struct RecurrentPage : Page {
  NDArray x = seeded({5, 2, 3}, 1);
  NDArray w = seeded({2, 16, 3}, 2);
  NDArray r = seeded({2, 16, 4}, 3);
  NDArray b = seeded({2, 32}, 4);
};

struct TrainingPage : Page {
  std::vector<std::pair<NDArray, NDArray>> batches = {
      {seeded({2, 784}, 1), tenon::from_vector<int64_t>({3, 7})}};
  tenon::NamedArrays model = {{"running_mean", tenon::zeros({4})}};
  tenon::Generator generator;
  std::string path = "run.safetensors";
};

struct TuningPage : OnnxPage {
  tenon::Model model = tenon::load_onnx("model.onnx");
  tenon::NamedArrays inputs = {{"x", x}};
};

struct EmbeddingPage : TuningPage {};

}  // namespace manual
