#include <csignal>

#include "support/program.hpp"
#include "support/support.hpp"
#include "tenon/io.hpp"

namespace tenon::testing {
namespace {

class Job : public ::testing::Test {
 protected:
  /// With 0 ranks, without mpirun.
  static Outcome run(int ranks, std::vector<std::string> words,
                     const char* program = TENON_MPI_JOB) {
    words.insert(words.begin(), program);
    if (ranks > 0) words.insert(words.begin(), {TENON_MPIRUN, "-np", std::to_string(ranks)});
    return run_program(words);
  }

  static size_t count(const std::string& text, const std::string& part) {
    size_t found = 0;
    for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
      ++found;
    return found;
  }

  int64_t saved_steps() const {
    return load_safetensors(path)["tenon.optimizer.0.steps"].item<int64_t>();
  }

  /// The checkpoint holds what one process has after this many steps.
  void expect_whole(int steps) const {
    const std::string alone = folder / ("alone" + std::to_string(steps));
    ASSERT_EQ(run(0, {"until", alone, std::to_string(steps)}).status, 0);
    ASSERT_EQ(saved_steps(), steps);
    const NamedArrays saved = load_safetensors(path);
    for (const auto& [name, array] : load_safetensors(alone))
      EXPECT_TRUE(near(saved[name], array, 1e-5)) << name;
  }

  TemporaryFolder folder;
  std::string path = folder / "run.safetensors";
};

TEST_F(Job, ResumesOnAnyNumberOfRanks) {
  for (int steps = 0; const int ranks : {2, 3, 0, 1}) {
    const Outcome outcome = run(ranks, {"until", path, std::to_string(steps += 2)});
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
  expect_whole(8);
}

TEST_F(Job, TellsTheOthersOfARankThatThrows) {
  const Outcome outcome = run(3, {"throws", path});
  EXPECT_EQ(outcome.status, 3) << outcome.err;
  EXPECT_EQ(count(outcome.out, "caught: a bad sample"), 1) << outcome.out;
  EXPECT_EQ(count(outcome.out, "caught: grad: rank 1 threw, and has left the group"), 2);
  EXPECT_EQ(saved_steps(), 3);
}

TEST_F(Job, TellsTheOthersOfARankThatExits) {
  const Outcome outcome = run(2, {"exits", path});
  EXPECT_EQ(outcome.status, 3) << outcome.err;
  EXPECT_TRUE(mentions(outcome.out, "caught: grad: rank 1 has left the group"));
}

TEST_F(Job, EndsWithAWholeCheckpointIfARankIsKilled) {
  const Outcome outcome = run(2, {"killed", path});
  EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
  expect_whole(3);
}

TEST_F(Job, KeepsTheLastCheckpointIfItsWriterIsKilledHalfWay) {
  const Outcome outcome = run(2, {"killed_saving", path});
  EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
  expect_whole(3);
  EXPECT_EQ(run(2, {"until", path, "5"}).status, 0);
  expect_whole(5);
}

TEST_F(Job, IsAGuestOfAHostThatUsesMpi) {
  const Outcome outcome = run(3, {"guest", path});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_EQ(count(outcome.out, "finished on 2"), 2);
  EXPECT_EQ(count(outcome.out, "finished on 1"), 1);
  EXPECT_EQ(count(outcome.out, "the host is undisturbed"), 3);
  EXPECT_EQ(count(outcome.out, "any: the group has ended"), 3);
  EXPECT_EQ(count(outcome.out, "MPI has been finalised"), 3);
}

TEST_F(Job, MakesGroupsInTurnAndSurvivesAFork) {
  const Outcome outcome = run(2, {"in_turn", path});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_EQ(count(outcome.out, "finished on 2"), 4);
  EXPECT_EQ(count(outcome.out, "with MPI"), 2);
}

TEST_F(Job, IsOneRankWithoutMpirun) {
  const Outcome outcome = run(0, {"in_turn", path});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "finished on 1\nfinished on 1\nwithout MPI\n");
}

#ifdef TENON_MPI_EXAMPLE
TEST_F(Job, OfTheManualLearns) {
  const Outcome outcome = run(2, {path}, TENON_MPI_EXAMPLE);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(mentions(outcome.out, "right, on 2 ranks"));
  EXPECT_GE(std::stoi(outcome.out), 950);
}
#endif

}  // namespace
}  // namespace tenon::testing
