// Trains a small convolutional network on Fashion-MNIST, in one process or under mpirun.

#include "fashion_net.hpp"
#include "fashion_training.hpp"

int main(int argc, char** argv) try {
  examples::FashionOptions options{.run = {.batch = 64, .learning_rate = 0.004}, .epochs = 4};
  std::string path;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  options.add_to(app);
  app.add_option("--save", path, "Where to write the trained weights");
  CLI11_PARSE(app, argc, argv);

  const examples::Group group;
  tenon::set_num_threads(options.run.threads);
  tenon::Generator generator(options.run.seed);
  const examples::FashionNet network(generator);
  const examples::Classifier classifier{network, network.parameters(), network.statistics()};
  const bool is_done = train_on_fashion_mnist(group, options, classifier, generator);
  if (is_done && !path.empty() && group.rank() == 0) save_safetensors(path, network.weights());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
