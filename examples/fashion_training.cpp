#include "fashion_training.hpp"

#include <filesystem>

#include "idx.hpp"

namespace examples {
namespace {

using tenon::NDArray;

struct Split {
  Split(const std::string& folder, const std::string& name)
      : images(load_idx(folder + "/" + name + "-images-idx3-ubyte")),
        labels(load_idx(folder + "/" + name + "-labels-idx1-ubyte").astype(tenon::DType::i64)) {
    const tenon::Shape expected{size(), Classifier::side, Classifier::side};
    if (labels.rank() != 1 || size() == 0 || images.shape() != expected) {
      throw tenon::FileError("the " + name + " files need images [N, 28, 28] and labels [N], not " +
                             to_string(images.shape()) + " and " + to_string(labels.shape()));
    }
    if (tenon::max(labels).item<int64_t>() >= Classifier::classes) {
      throw tenon::FileError("the " + name + " labels must be 0 to 9");
    }
  }

  int64_t size() const { return labels.size(); }

  NDArray images;
  NDArray labels;
};

double accuracy(const Group& group, const Classifier& network, const Split& test) {
  const tenon::NoGrad no_grad;
  constexpr int64_t batch = 250;
  const NDArray images = group.shard(test.images), labels = group.shard(test.labels);
  double right = 0;
  for (int64_t first = 0; first < labels.size(); first += batch) {
    const NDArray logits = network.logits(slice(images, 0, first, first + batch), nullptr);
    const NDArray wanted = slice(labels, 0, first, first + batch);
    right += sum(equal(argmax(logits, {.axes = {1}}), wanted)).item<double>();
  }
  return 100 * group.sum(right) / static_cast<double>(test.size());
}

tenon::NamedArrays weights_of(const Classifier& network) {
  tenon::NamedArrays all = network.parameters;
  for (const auto& [name, array] : network.statistics) all[name] = array;
  return all;
}

/// The data order and the learning rate follow from the step count, and ranks share each batch. So
/// a checkpoint needs only the weights, the optimiser and the generator, on any number of ranks.
class Trainer {
 public:
  Trainer(const Group& group, const FashionOptions& options, const Split& train,
          const Classifier& network, tenon::Generator& generator)
      : group_(group),
        options_(options),
        train_(train),
        network_(network),
        generator_(generator),
        batch_(std::min(options.run.batch, train.size())),
        epoch_steps_(train.size() / batch_),
        optimizer_(network.parameters, options.run.learning_rate, {.weight_decay = 0.05}),
        parallel_(group, network.parameters, {.statistics = network.statistics}),
        run_(group, options.run, {weights_of(network), {&optimizer_}, {&generator}},
             std::to_string(train.size()) + " images, " + network.recipe + "--epochs " +
                 std::to_string(options.epochs)) {}

  const TrainingRun& run() const { return run_; }
  int64_t epoch() const { return run_.steps() / epoch_steps_; }
  bool is_done() const { return epoch() >= options_.epochs; }

  /// Goes on to the end of the epoch, unless it must stop, and gives the mean loss.
  double run_epoch() {
    tenon::Generator shuffler(options_.run.seed + 1, epoch());
    const NDArray order = tenon::randperm(train_.size(), shuffler);
    const std::string title = "Epoch " + std::to_string(epoch() + 1);
    double total = 0;
    double count = 0;
    for (int64_t i = run_.steps() % epoch_steps_; i < epoch_steps_ && !run_.must_stop(); ++i) {
      total += take_step(group_.shard(slice(order, 0, i * batch_, (i + 1) * batch_)));
      run_.show_progress(title, i + 1, epoch_steps_, total / ++count);
    }
    return total / count;
  }

 private:
  double take_step(const NDArray& chosen) {
    // The rate climbs for a fifth of the run, then falls to zero.
    const double progress = (static_cast<double>(run_.steps()) + 0.5) /
                            static_cast<double>(options_.epochs * epoch_steps_);
    optimizer_.set_learning_rate(options_.run.learning_rate *
                                 std::min(progress / 0.2, (1 - progress) / 0.8));

    tenon::Generator own = group_.split(generator_);
    NDArray loss = tenon::zeros({});
    if (chosen.size() > 0) {
      const NDArray logits = network_.logits(gather(train_.images, chosen), &own);
      loss = cross_entropy(logits, gather(train_.labels, chosen));
    }
    optimizer_.step(parallel_.grad(loss, chosen.size()));
    const double share = static_cast<double>(chosen.size()) / static_cast<double>(batch_);
    return group_.sum(share * loss.item<double>());
  }

  const Group& group_;
  const FashionOptions& options_;
  const Split& train_;
  const Classifier& network_;
  tenon::Generator& generator_;
  int64_t batch_;
  int64_t epoch_steps_;
  tenon::AdamW optimizer_;
  DataParallel parallel_;
  TrainingRun run_;
};

}  // namespace

void FashionOptions::add_to(CLI::App& app) {
  app.add_option("folder", folder, "Holds the four IDX files, gzipped or plain");
  app.add_option("--epochs", epochs)->check(CLI::Range(1, 100000));
  run.add_to(app);
}

bool train_on_fashion_mnist(const Group& group, const FashionOptions& options,
                            const Classifier& network, tenon::Generator& generator) {
  if (!std::filesystem::is_directory(options.folder)) {
    throw tenon::FileError("there is no folder '" + options.folder +
                           "'; install dataset-fashion-mnist, or name one with the four IDX files");
  }
  const Split train(options.folder, "train");
  const Split test(options.folder, "t10k");
  Trainer trainer(group, options, train, network, generator);
  const TrainingRun& run = trainer.run();

  std::optional<double> percent;
  while (!trainer.is_done() && !run.must_stop()) {
    const int64_t epoch = trainer.epoch();
    const double loss = trainer.run_epoch();
    run.save();
    if (trainer.epoch() == epoch) break;
    percent = accuracy(group, network, test);
    run.print("Epoch %d: loss %.3f, test accuracy %.2f%%, %.1f s", static_cast<int>(epoch + 1),
              loss, *percent, run.seconds());
  }
  if (!trainer.is_done()) {
    run.print("Stopped after step %d", static_cast<int>(run.steps()));
    return false;
  }
  run.print("Test accuracy: %.2f%%", percent ? *percent : accuracy(group, network, test));
  return true;
}

}  // namespace examples
