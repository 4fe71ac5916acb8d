// Trains a small GPT on the bytes of a text file, and then lets it write.

#include <numeric>

#include "gpt.hpp"
#include "training_run.hpp"

namespace {

using examples::Gpt;
using tenon::NDArray;

struct Options {
  examples::RunOptions run{.batch = 16, .learning_rate = 0.003};
  Gpt::Options model;
  std::string path;
  std::string weights;
  std::string prompt = "\n";
  int64_t steps = 2000;
  int64_t report_every = 200;
  int64_t sample_bytes = 400;
  double temperature = 0.8;
};

/// A file's bytes, of which the last tenth is held out.
struct Text {
  Text(const std::string& path, int64_t context) : length(context + 1) {
    const tenon::MappedFile file(path);
    const auto size = static_cast<int64_t>(file.bytes().size());
    if (size / 10 < length) {
      throw tenon::FileError("'" + path + "' has " + std::to_string(size) +
                             " bytes, but --context " + std::to_string(context) + " needs " +
                             std::to_string(10 * length));
    }
    const NDArray bytes = tenon::map_array(file, 0, {size}, tenon::DType::u8).copy();
    train = slice(bytes, 0, 0, size - size / 10);
    held_out = slice(bytes, 0, size - size / 10, size);
  }

  /// Passages [count, context + 1] from random places.
  NDArray passages(const NDArray& part, int64_t count, tenon::Generator generator) const {
    const NDArray starts = tenon::randint({count, 1}, 0, part.size() - length + 1, generator);
    return gather(part, starts + tenon::arange(0, length, 1, tenon::DType::i64));
  }

  int64_t length;
  NDArray train;
  NDArray held_out;
};

std::string recipe_of(const Options& options, const Text& text) {
  return std::to_string(text.train.size() + text.held_out.size()) + " bytes, --steps " +
         std::to_string(options.steps) + " --dropout " + std::to_string(options.model.dropout);
}

std::string continue_text(const Gpt& model, const Options& options) {
  const tenon::NoGrad no_grad;
  tenon::Generator generator(options.run.seed);
  std::vector<uint8_t> bytes(options.prompt.begin(), options.prompt.end());
  for (int64_t i = 0; i < options.sample_bytes; ++i) {
    const NDArray seen = slice(tenon::from_vector(bytes), 0, -model.context(), std::ssize(bytes));
    const NDArray logits = select(model(unsqueeze(seen, {0})), 1, -1);
    bytes.push_back(
        sample(logits, generator, {.temperature = options.temperature}).item<uint8_t>());
  }
  // A young model may give any byte, and some would be commands to a terminal.
  for (uint8_t& byte : bytes) {
    if (std::iscntrl(byte) != 0 && byte != '\n' && byte != '\t') byte = '?';
  }
  return {bytes.begin(), bytes.end()};
}

void train(const Options& options) {
  const examples::Group group;
  if (group.size() > 1) throw tenon::Unsupported("a step that is compiled whole runs on one rank");
  if (options.prompt.empty()) throw tenon::InvalidArgument("the prompt needs at least one byte");
  tenon::set_num_threads(options.run.threads);
  const Text text(options.path, options.model.context);
  tenon::Generator generator(options.run.seed);
  const Gpt model(options.model, generator);
  tenon::AdamW optimizer(model.weights(), options.run.learning_rate, {.beta2 = 0.99});
  examples::TrainingRun run(group, options.run, {model.weights(), {&optimizer}, {&generator}},
                            recipe_of(options, text));

  // Each run reads and writes the weights and the optimiser's state, and draws new masks.
  const tenon::Compiled take_step = tenon::compile([&](const tenon::Arrays& in) {
    const NDArray loss = model.loss(in[0], &generator);
    const tenon::NamedArrays gradients = grad(loss, model.weights());
    clip_by_norm(gradients, 1.0);
    optimizer.step(gradients);
    return loss;
  });
  const tenon::LearningRateSchedule schedule{
      .peak = options.run.learning_rate,
      .warmup_steps = std::min<int64_t>(options.steps / 10, 100),
      .decay = tenon::Decay::cosine,
      .total_steps = options.steps,
      .floor = options.run.learning_rate / 10};
  const NDArray held_out = text.passages(text.held_out, 64, tenon::Generator(0));

  std::vector<double> losses;
  while (run.steps() < options.steps && !run.must_stop()) {
    optimizer.set_learning_rate(schedule(run.steps()));
    const tenon::Generator places(options.run.seed + 1, run.steps());
    const NDArray batch = text.passages(text.train, options.run.batch, places);
    losses.push_back(take_step({batch})[0].item<double>());
    const double loss =
        std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
    run.show_progress("Training", run.steps(), options.steps, loss);
    if (run.steps() % options.report_every != 0 && run.steps() < options.steps) continue;

    run.save();
    const tenon::NoGrad no_grad;
    run.print("Step %d: loss %.3f, held-out loss %.3f, %.1f s", static_cast<int>(run.steps()), loss,
              model.loss(held_out).item<double>(), run.seconds());
    losses.clear();
  }
  if (run.steps() < options.steps) {
    run.save();
    run.print("Stopped after step %d", static_cast<int>(run.steps()));
    return;
  }
  if (!options.weights.empty()) save_safetensors(options.weights, model.weights());
  run.print("Sample:\n%s", continue_text(model, options).c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Trains a small GPT on the bytes of a text file, and then lets it write.");
  app.option_defaults()->always_capture_default();
  app.add_option("text", options.path, "Any file; its last tenth is held out")->required();
  options.run.add_to(app);
  app.add_option("--save", options.weights, "Where to write the trained weights");
  app.add_option("--steps", options.steps)->check(CLI::PositiveNumber);
  app.add_option("--report-every", options.report_every, "Steps between reports and checkpoints")
      ->check(CLI::PositiveNumber);
  app.add_option("--layers", options.model.layers)->check(CLI::PositiveNumber);
  app.add_option("--width", options.model.width, "A multiple of 32")->check(CLI::PositiveNumber);
  app.add_option("--context", options.model.context, "In bytes")->check(CLI::Range(1, 1 << 20));
  app.add_option("--dropout", options.model.dropout)->check(CLI::Range(0.0, 1.0));
  app.add_option("--prompt", options.prompt, "What the sample begins with")->default_str("");
  app.add_option("--sample-bytes", options.sample_bytes)->check(CLI::NonNegativeNumber);
  app.add_option("--temperature", options.temperature)->check(CLI::NonNegativeNumber);
  CLI11_PARSE(app, argc, argv);
  train(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_gpt: %s\n", error.what());
  return 1;
}
