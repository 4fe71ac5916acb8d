// Fine-tunes a pretrained ResNet on Fashion-MNIST, in one process or under mpirun.
// export_resnet.py writes the ONNX file that it starts from.

#include <tenon/trainable.hpp>

#include "fashion_training.hpp"

namespace {

using examples::Classifier;
using tenon::NDArray;

struct Options {
  examples::FashionOptions fashion{.run = {.batch = 64, .learning_rate = 0.002}, .epochs = 1};
  std::string pretrained;
  std::string tuned;
  std::vector<std::string> frozen;
  int64_t size = 64;
};

/// Grey u8 pixels [N, 28, 28] as f32 [N, 3, size, size], with ImageNet's normalisation.
NDArray as_photos(const NDArray& pixels, int64_t size) {
  const NDArray mean = tenon::from_vector<float>({0.485F, 0.456F, 0.406F}, {3, 1, 1});
  const NDArray deviation = tenon::from_vector<float>({0.229F, 0.224F, 0.225F}, {3, 1, 1});
  const NDArray grey = unsqueeze(pixels.astype(tenon::DType::f32) / 255.0, {1});
  return (resize(grey, {.size = {size}, .mode = tenon::Interpolation::linear}) - mean) / deviation;
}

void fine_tune(const Options& options) {
  const examples::Group group;
  tenon::set_num_threads(options.fashion.run.threads);
  tenon::Generator generator(options.fashion.run.seed);

  tenon::TrainableModel model = tenon::load_trainable(options.pretrained);
  const int64_t features = model.parameters().at("fc.weight").size(1);
  model.replace("fc.weight", tenon::randn({Classifier::classes, features}, generator) * 0.01);
  model.replace("fc.bias", tenon::zeros({Classifier::classes}));
  model.freeze(options.frozen);

  const auto logits = [&](const NDArray& pixels, tenon::Generator* training) {
    const tenon::NamedArrays inputs{{model.inputs().at(0).name, as_photos(pixels, options.size)}};
    return model.forward(inputs, {.training = training != nullptr}).arrays().at(0);
  };
  const Classifier classifier{logits, model.parameters(), model.statistics(),
                              "--size " + std::to_string(options.size) + " "};
  const bool is_done = train_on_fashion_mnist(group, options.fashion, classifier, generator);
  if (is_done && !options.tuned.empty() && group.rank() == 0) model.save(options.tuned);
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Fine-tunes a pretrained ResNet on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("model", options.pretrained, "From export_resnet.py")->required();
  options.fashion.add_to(app);
  app.add_option("--save", options.tuned, "Where to write the tuned ONNX file");
  app.add_option("--size", options.size, "The side to which images are scaled")
      ->check(CLI::Range(1, 4096));
  app.add_option("--freeze", options.frozen, "Weights to leave as they are, such as 'layer1.*'");
  CLI11_PARSE(app, argc, argv);
  fine_tune(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune_resnet: %s\n", error.what());
  return 1;
}
