// Trains a small convolutional network on Fashion-MNIST.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "fashion_net.hpp"
#include "idx.hpp"

namespace {

using examples::FashionNet;
using tenon::NDArray;
using Clock = std::chrono::steady_clock;

struct Options {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  std::string checkpoint;
  std::string weights;
  int64_t epochs = 4;
  int64_t batch = 64;
  int64_t stop_at = INT64_MAX;
  double learning_rate = 0.004;
  uint64_t seed = 1;
  int threads = 0;
};

volatile std::sig_atomic_t interrupted = 0;

struct Split {
  Split(const std::string& folder, const std::string& name)
      : images(examples::load_idx(folder + "/" + name + "-images-idx3-ubyte")),
        labels(examples::load_idx(folder + "/" + name + "-labels-idx1-ubyte")
                   .astype(tenon::DType::i64)) {
    const tenon::Shape expected{size(), FashionNet::side, FashionNet::side};
    if (labels.rank() != 1 || size() == 0 || images.shape() != expected) {
      throw tenon::FileError("the " + name + " files need images [N, 28, 28] and labels [N], not " +
                             to_string(images.shape()) + " and " + to_string(labels.shape()));
    }
    if (tenon::max(labels).item<int64_t>() >= FashionNet::classes) {
      throw tenon::FileError("the " + name + " labels must be 0 to 9");
    }
  }

  int64_t size() const { return labels.size(); }

  NDArray images;
  NDArray labels;
};

/// Redraws one line on a terminal, and stays silent in a log.
class ProgressBar {
 public:
  ProgressBar(int64_t epoch, int64_t steps) : epoch_(epoch), steps_(steps) {}

  void show(int64_t done, double loss) {
    if (!is_terminal_ || Clock::now() - drawn_ < std::chrono::milliseconds(100)) return;
    drawn_ = Clock::now();
    constexpr int width = 30;
    const std::string bar(width * done / steps_, '#');
    std::printf("Epoch %d [%-*s] %3d%%  loss %.3f\r", static_cast<int>(epoch_), width, bar.c_str(),
                static_cast<int>(100 * done / steps_), loss);
    std::fflush(stdout);
  }

  void erase() const {
    if (is_terminal_) std::printf("\r\033[K");
  }

 private:
  int64_t epoch_;
  int64_t steps_;
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
  Clock::time_point drawn_;
};

double accuracy(const FashionNet& network, const Split& test) {
  const tenon::NoGrad no_grad;
  constexpr int64_t batch = 250;
  double right = 0;
  for (int64_t first = 0; first < test.size(); first += batch) {
    const NDArray logits = network(slice(test.images, 0, first, first + batch));
    const NDArray labels = slice(test.labels, 0, first, first + batch);
    right += sum(equal(argmax(logits, {.axes = {1}}), labels)).item<double>();
  }
  return 100 * right / static_cast<double>(test.size());
}

/// The data order and the learning rate follow from the step count, so a checkpoint needs no more
/// than the weights, the optimiser and the generator.
class Trainer {
 public:
  Trainer(const Options& options, const Split& train)
      : options_(options),
        train_(train),
        batch_(std::min(options.batch, train.size())),
        epoch_steps_(train.size() / batch_),
        generator_(options.seed),
        network_(generator_),
        optimizer_(network_.parameters(), options.learning_rate, {.weight_decay = 0.05}) {}

  const FashionNet& network() const { return network_; }
  int64_t steps() const { return optimizer_.steps(); }
  int64_t epoch() const { return steps() / epoch_steps_; }
  bool is_done() const { return epoch() >= options_.epochs; }
  bool must_stop() const { return interrupted != 0 || steps() >= options_.stop_at; }

  /// Goes on to the end of the epoch, unless it must stop, and gives the mean loss.
  double run_epoch() {
    tenon::Generator shuffler(options_.seed + 1, epoch());
    const NDArray order = tenon::randperm(train_.size(), shuffler);
    ProgressBar bar(epoch() + 1, epoch_steps_);
    double total = 0;
    double count = 0;
    for (int64_t i = steps() % epoch_steps_; i < epoch_steps_ && !must_stop(); ++i) {
      total += take_step(slice(order, 0, i * batch_, (i + 1) * batch_));
      bar.show(i + 1, total / ++count);
    }
    bar.erase();
    return total / count;
  }

  void save() { tenon::save_checkpoint(options_.checkpoint, state(), {{"recipe", recipe()}}); }

  void resume() {
    const std::string saved = tenon::load_checkpoint(options_.checkpoint, state())["recipe"];
    if (saved != recipe()) {
      throw tenon::InvalidArgument("the checkpoint is of a run with " + saved + ", not " +
                                   recipe());
    }
  }

 private:
  double take_step(const NDArray& chosen) {
    // The rate climbs for a fifth of the run, then falls to zero.
    const double progress =
        (static_cast<double>(steps()) + 0.5) / static_cast<double>(options_.epochs * epoch_steps_);
    optimizer_.set_learning_rate(options_.learning_rate *
                                 std::min(progress / 0.2, (1 - progress) / 0.8));

    const NDArray logits = network_(gather(train_.images, chosen), &generator_);
    const NDArray loss = cross_entropy(logits, gather(train_.labels, chosen));
    optimizer_.step(grad(loss, optimizer_.parameters()));
    return loss.item<double>();
  }

  tenon::TrainingState state() { return {network_.weights(), {&optimizer_}, {&generator_}}; }

  std::string recipe() const {
    return "--epochs " + std::to_string(options_.epochs) + " --batch " + std::to_string(batch_) +
           " --learning-rate " + std::to_string(options_.learning_rate) + " --seed " +
           std::to_string(options_.seed) + " on " + std::to_string(train_.size()) + " images";
  }

  const Options& options_;
  const Split& train_;
  int64_t batch_;
  int64_t epoch_steps_;
  tenon::Generator generator_;
  FashionNet network_;
  tenon::AdamW optimizer_;
};

void run(const Options& options) {
  const Clock::time_point start = Clock::now();
  tenon::set_num_threads(options.threads);
  if (!std::filesystem::is_directory(options.folder)) {
    throw tenon::FileError("there is no folder '" + options.folder +
                           "'; install dataset-fashion-mnist, or name one with the four IDX files");
  }
  const Split train(options.folder, "train");
  const Split test(options.folder, "t10k");
  Trainer trainer(options, train);

  const bool saves = !options.checkpoint.empty();
  if (saves && std::filesystem::exists(options.checkpoint)) {
    trainer.resume();
    std::printf("Resuming after step %d\n", static_cast<int>(trainer.steps()));
  } else if (saves) {
    trainer.save();  // A path that cannot be written should fail now, not after an epoch.
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    if (saves) std::signal(signal, [](int /*signal*/) { interrupted = 1; });
  }

  while (!trainer.is_done() && !trainer.must_stop()) {
    const int64_t epoch = trainer.epoch();
    const double loss = trainer.run_epoch();
    if (saves) trainer.save();
    if (trainer.epoch() == epoch) break;
    const double percent = accuracy(trainer.network(), test);
    std::printf("Epoch %d: loss %.3f, test accuracy %.2f%%, %.1f s\n", static_cast<int>(epoch + 1),
                loss, percent, std::chrono::duration<double>(Clock::now() - start).count());
    std::fflush(stdout);
  }
  if (!trainer.is_done()) {
    std::printf("Stopped after step %d\n", static_cast<int>(trainer.steps()));
    return;
  }
  std::printf("Test accuracy: %.2f%%\n", accuracy(trainer.network(), test));
  if (!options.weights.empty()) save_safetensors(options.weights, trainer.network().weights());
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("folder", options.folder, "Holds the four IDX files, gzipped or plain");
  app.add_option("--checkpoint", options.checkpoint,
                 "Written after each epoch and on Ctrl-C; if it exists, the run resumes from it");
  app.add_option("--save", options.weights, "Where to write the trained weights");
  app.add_option("--epochs", options.epochs)->check(CLI::Range(1, 100000));
  app.add_option("--batch", options.batch)->check(CLI::PositiveNumber);
  app.add_option("--learning-rate", options.learning_rate, "At its peak");
  app.add_option("--seed", options.seed);
  app.add_option("--stop-at", options.stop_at, "Stop after this step")->default_str("");
  app.add_option("--threads", options.threads, "0 uses every CPU");
  CLI11_PARSE(app, argc, argv);
  run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
