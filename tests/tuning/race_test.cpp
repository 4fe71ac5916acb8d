#include "runtime/tuning/race.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "core/random_bits.hpp"

// The timings here are made up.

namespace tenon::tuning {
namespace {

const auto never = [] { return false; };
const auto at_once = [] { return true; };

/// Adds up to a fifth to each run, and makes one in ten take five times as long.
struct NoisyMachine {
  double run(double seconds) {
    const double jitter = unit_interval(random_bits(seed, runs++));
    return seconds * (1 + 0.2 * jitter) * (random_bits(seed + 1000, runs) % 10 == 0 ? 5 : 1);
  }

  uint64_t seed;
  uint64_t runs = 0;
};

TEST(Race, FindsTheFastestAndSpendsLittleOnTheHopeless) {
  const std::vector<double> seconds = {1.2, 9, 1, 1.25};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    NoisyMachine machine{seed};
    std::vector<int> runs(seconds.size());
    const auto time = [&](size_t i) { return ++runs[i], machine.run(seconds[i]); };
    EXPECT_EQ(fastest(seconds.size(), time, never), 2) << "seed " << seed;
    EXPECT_LE(runs[1], 4);
  }
}

TEST(Race, NoiseAloneDoesNotReplaceTheDefault) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    NoisyMachine machine{seed};
    EXPECT_FALSE(duel([&](size_t) { return machine.run(1); }, never, 1.05).challenger_wins) << seed;
  }
}

TEST(Race, AMachineThatSpeedsUpFavoursNeither) {
  double seconds = 1;
  EXPECT_FALSE(duel([&](size_t) { return seconds *= 0.9; }, at_once, 1.05).challenger_wins);
}

TEST(Race, TheChallengerNeedsTheWholeSpeedup) {
  const auto time = [](size_t i) { return i == 0 ? 1.1 : 1.0; };
  const Duel won = duel(time, at_once, 1.05);
  EXPECT_TRUE(won.challenger_wins);
  EXPECT_EQ(won.default_seconds, 1.1);
  EXPECT_EQ(won.challenger_seconds, 1.0);
  EXPECT_FALSE(duel(time, at_once, 1.2).challenger_wins);
}

}  // namespace
}  // namespace tenon::tuning
