#include <filesystem>

#include "support/temporary_folder.hpp"
#include "training/state.hpp"

namespace tenon::testing {
namespace {

struct Job {
  explicit Job(uint64_t seed, int64_t width = 17)
      : network(seed, width),
        adamw(network.parameters, 0.01 * static_cast<double>(seed)),
        state{network.model, {&adamw}, {&network.generator}} {}

  void train(int steps) {
    for (int step = 0; step < steps; ++step) {
      network.train(adamw);
      adamw.set_learning_rate(adamw.learning_rate() * 0.9);
    }
  }

  Network network;
  AdamW adamw;
  TrainingState state;
};

TEST(Checkpoint, AResumedRunContinuesBitForBit) {
  const TemporaryFolder folder;
  for (const Backend backend : {Backend::automatic, Backend::onednn, Backend::native}) {
    const Scope scope({.backend = backend, .threads = 2});
    Job straight(1);
    straight.train(3);
    save_checkpoint(folder / "run", straight.state, {{"epoch", "7"}});
    straight.train(3);

    clear_cache();
    Job resumed(2);
    resumed.train(1);  // Leaves packed weights behind.
    EXPECT_EQ(load_checkpoint(folder / "run", resumed.state), (Metadata{{"epoch", "7"}}));
    resumed.train(3);
    EXPECT_TRUE(same_arrays(resumed.network.model, straight.network.model));
    EXPECT_TRUE(same_arrays(resumed.adamw.state(), straight.adamw.state()));
  }
}

TEST(Checkpoint, GivesItsModelAlone) {
  const TemporaryFolder folder;
  const Job job(1);
  save_checkpoint(folder / "run", job.state);
  const Network other(2);
  load_checkpoint(folder / "run", {other.model});
  EXPECT_TRUE(same_arrays(other.model, job.network.model));
}

TEST(Checkpoint, AFileThatDoesNotFitChangesNothing) {
  const TemporaryFolder folder;
  const std::string path = folder / "run";
  Job job(1);
  job.train(1);
  const NamedArrays model = copy_of(job.network.model);
  const NamedArrays state = copy_of(job.adamw.state());
  const uint64_t draws = job.network.generator.draws();
  const auto expect_refusal = [&](std::string_view text, std::string_view detail = {}) {
    EXPECT_THROW(load_checkpoint(path, job.state), FileError);
    EXPECT_TRUE(throws([&] { load_checkpoint(path, job.state); }, text, detail));
    EXPECT_TRUE(same_arrays(job.network.model, model));
    EXPECT_TRUE(same_arrays(job.adamw.state(), state));
    EXPECT_EQ(job.network.generator.draws(), draws);
  };

  expect_refusal(path);
  save_checkpoint(path, Job(2, 16).state);
  expect_refusal("another model", "'conv' is f32[16, 3, 3, 3], not f32[17, 3, 3, 3]");
  Job other(2);
  save_checkpoint(path, {other.network.parameters, other.state.optimizers});
  expect_refusal("another model", "lacks 'mean'");
  TrainingState larger = other.state;
  larger.model["extra"] = ones({1});
  save_checkpoint(path, larger);
  expect_refusal("another model", "also has 'extra'");
  Sgd sgd(other.network.parameters, 0.1);
  save_checkpoint(path, {other.network.model, {&sgd}, other.state.generators});
  expect_refusal("other optimisers", "first_moment");
  save_checkpoint(path, {other.network.model, other.state.optimizers});
  expect_refusal("other generators");

  save_checkpoint(path, other.state);
  NamedArrays arrays = load_safetensors(path);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  expect_refusal(path);
  save_safetensors(path, arrays);
  expect_refusal("no checkpoint");
  save_safetensors(path, arrays, {{"tenon.checkpoint", "2"}});
  expect_refusal("format version 2");
  arrays["tenon.optimizer.0.steps"].fill(-1);
  save_safetensors(path, arrays, {{"tenon.checkpoint", "1"}});
  expect_refusal("damaged");
}

TEST(Checkpoint, ARefusedSaveKeepsTheOldFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("run", "old");
  const NamedArrays model{{"w", ones({1})}};
  EXPECT_TRUE(throws([&] { save_checkpoint(path, {{{"tenon.w", ones({1})}}}); }, "reserved"));
  EXPECT_TRUE(throws([&] { save_checkpoint(path, {model}, {{"tenon.key", ""}}); }, "reserved"));
  EXPECT_TRUE(throws([&] { save_checkpoint(path, {model, {nullptr}}); }, "null"));
  EXPECT_EQ(folder.read("run"), "old");
}

// The fixture stands for the files that users hold: never write it afresh.
TEST(Checkpoint, ReadsAndWritesFormatVersion1) {
  const std::string fixture = "tests/training/files/checkpoint_v1.safetensors";
  const NamedArrays model{{"a", zeros({2})}, {"b", zeros({1})}, {"mean", zeros({1})}};
  Sgd sgd({{"a", model["a"]}}, 1, {.momentum = 0.9});
  AdamW adamw({{"b", model["b"]}}, 1);
  Generator generator;
  const TrainingState state{model, {&sgd, &adamw}, {&generator}};
  const Metadata metadata = load_checkpoint(fixture, state);
  EXPECT_TRUE(holds(model["a"], {1, 2}));
  EXPECT_TRUE(holds(sgd.state()["velocity.a"], {5, 6}));
  EXPECT_TRUE(holds(adamw.state()["second_moment.b"], {8}));
  EXPECT_EQ(sgd.learning_rate(), 0.1);
  EXPECT_EQ(adamw.steps(), 12);
  EXPECT_EQ(generator.seed(), UINT64_MAX);
  EXPECT_EQ(generator.draws(), 13U);

  const TemporaryFolder folder;
  save_checkpoint(folder / "run", state, metadata);
  Metadata written;
  Metadata expected;
  EXPECT_TRUE(same_arrays(load_safetensors(folder / "run", &written),
                          load_safetensors(fixture, &expected)));
  EXPECT_EQ(written, expected);
}

}  // namespace
}  // namespace tenon::testing
