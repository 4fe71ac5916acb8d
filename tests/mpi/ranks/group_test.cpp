#include <algorithm>
#include <filesystem>

#include "mpi/ranks/ranks.hpp"

namespace tenon::testing {
namespace {

TEST_F(Ranks, ShardsCoverABatchOnceAndEvenly) {
  for (const int64_t rows : {0, 1, 4, 5, 17}) {
    const NDArray own = group.shard(arange(0, rows, 1, DType::i64));
    EXPECT_GE(own.size(), rows / group.size());
    EXPECT_LE(own.size(), (rows + group.size() - 1) / group.size());
    const std::vector<int64_t> held = own.to_vector<int64_t>();
    for (int64_t row = 0; row < rows; ++row) EXPECT_EQ(group.sum(std::ranges::count(held, row)), 1);
  }
  EXPECT_TRUE(throws([&] { group.shard(zeros({})); }, "shard", "needs an axis"));
}

TEST_F(Ranks, AgreeOnStoppingAndOnSums) {
  EXPECT_FALSE(group.any(false));
  EXPECT_TRUE(group.any(is_last()));
  EXPECT_EQ(group.sum(group.rank() + 1), group.size() * (group.size() + 1) / 2);
}

TEST_F(Ranks, DrawApartFromAGeneratorThatStaysShared) {
  Generator shared(3);
  Generator own = group.split(shared);
  EXPECT_EQ(shared.draws(), 1);
  const NDArray drawn = rand({8}, own);
  EXPECT_EQ(is_shared(drawn), group.rank() == 0);
  Generator next = group.split(shared);
  EXPECT_FALSE(same(rand({8}, next), drawn));
}

TEST_F(Ranks, BroadcastEveryDtypeAndLayout) {
  const auto arrays = [](uint64_t seed) {
    return NamedArrays{
        {"image", arranged(seeded({2, 5, 3, 3}, seed), Arrangement::channels_last)},
        {"strided", arranged(seeded({3, 7}, seed, DType::bf16), Arrangement::strided)},
        {"count", seeded({}, seed, DType::i64, 0, 1e6)},
        {"empty", zeros({0, 3})},
        {"several messages", seeded({600000}, seed, DType::f64)}};
  };
  const NamedArrays own = arrays(group.rank());
  group.broadcast(own);
  EXPECT_FALSE(own["image"].is_contiguous());
  for (const auto& [name, first] : arrays(0)) EXPECT_TRUE(same(own[name], first)) << name;
}

TEST_F(Ranks, AllThrowIfOneDoesAndThenGoOn) {
  const auto work = [&] {
    if (is_last()) throw FileError("no data here");
  };
  if (is_last()) {
    EXPECT_THROW(group.together(work), FileError);
  } else {
    EXPECT_THROW(group.together(work), mpi::RankFailure);
  }
  const std::string culprit = is_last() ? "" : "rank " + std::to_string(group.size() - 1);
  EXPECT_TRUE(throws([&] { group.together(work); }, "no data here", culprit));
  EXPECT_TRUE(throws([&] { group.together([&] { group.any(true); }); }, "inside together"));
  EXPECT_EQ(group.sum(1), group.size());
}

TEST_F(Ranks, InDifferentCallsGetAnError) {
  if (group.size() == 1) return;
  const auto diverge = [&] { is_last() ? group.any(true) : group.sum(1); };
  EXPECT_TRUE(throws(diverge, "out of step", is_last() ? "is in sum" : "is in any"));
  EXPECT_EQ(group.sum(1), group.size());
}

TEST_F(Ranks, LearnThatOneHasLeft) {
  const mpi::Group brief;
  if (is_last()) return;
  EXPECT_TRUE(throws([&] { brief.any(false); }, "has left the group"));
  EXPECT_THROW(brief.sum(1), mpi::RankFailure);
}

TEST_F(Ranks, WriteOneCheckpointAndAllResumeFromIt) {
  Perceptron saved(1);
  saved.optimizer.step(grad(saved.loss(arange(0, 8, 1, DType::i64)), saved.weights));
  Generator generator(5, 9);
  // Each rank names a file in a folder of its own, as on machines that share no disk.
  const std::string path = folder / "run.safetensors";
  const Metadata notes{{"epoch", "3"}, {"", ""}, {"loss", "0.5"}};
  group.save_checkpoint(path, {saved.weights, {&saved.optimizer}, {&generator}}, notes);
  EXPECT_EQ(std::filesystem::exists(path), group.rank() == 0);

  Perceptron resumed(2 + group.rank());
  Generator other(group.rank());
  EXPECT_EQ(group.load_checkpoint(path, {resumed.weights, {&resumed.optimizer}, {&other}}), notes);
  for (const auto& [name, array] : saved.weights) EXPECT_TRUE(same(resumed.weights[name], array));
  for (const auto& [name, array] : saved.optimizer.state())
    EXPECT_TRUE(same(resumed.optimizer.state()[name], array)) << name;
  EXPECT_EQ(resumed.optimizer.steps(), 1);
  EXPECT_EQ(other.draw(), generator.draw());
}

TEST_F(Ranks, AllHearOfACheckpointThatCannotBeWrittenOrRead) {
  const Perceptron model(group.rank());
  const std::string path = folder / "missing/run.safetensors";
  EXPECT_TRUE(throws([&] { group.save_checkpoint(path, {model.weights}); }, "missing/run"));
  EXPECT_TRUE(throws([&] { group.load_checkpoint(path, {model.weights}); }, "missing/run"));
  EXPECT_TRUE(same(model.weights["last"], Perceptron(group.rank()).weights["last"]));
}

TEST_F(Ranks, LoadNothingIfTheirStatesDiffer) {
  if (group.size() == 1) return;
  Perceptron model(1);
  const std::string path = folder / "run.safetensors";
  group.save_checkpoint(path, {Perceptron(2).weights});
  TrainingState state{model.weights};
  if (is_last()) state.optimizers = {&model.optimizer};
  EXPECT_TRUE(throws([&] { group.load_checkpoint(path, state); }, "models differ", "optimiser"));
  EXPECT_TRUE(same(model.weights["last"], Perceptron(1).weights["last"]));
}

}  // namespace
}  // namespace tenon::testing
