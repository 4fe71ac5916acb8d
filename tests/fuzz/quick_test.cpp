// The fuzz targets without a fuzzer: the same changed files on every run, with any compiler.

#include "fuzz/target.hpp"
#include "support/observers.hpp"
#include "support/support.hpp"

namespace tenon::fuzz {
namespace {

constexpr int trials = 3000;

void try_target(const Target& target) {
  const std::vector<std::string> seeds = target.seeds();
  for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(target.accepts(seeds[i])) << "seed " << i;
  int accepted = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Random random(trial);
    std::string bytes = seeds[random() % seeds.size()];
    for (uint64_t changes = 1 + random() % 3; changes > 0; --changes) {
      bytes = (random() % 4 == 0 ? change_bytes : target.mutate)(bytes, random);
    }
    ASSERT_NO_THROW(accepted += target.accepts(bytes)) << "trial " << trial;
  }
  // Otherwise the changes would be too mild, or too harsh, to reach much of the reader.
  EXPECT_GT(accepted, trials / 100);
  EXPECT_LT(accepted, trials * 9 / 10);
}

TEST(Fuzz, ChangedFilesAreReadOrRefused) {
  const testing::CapturedLog warnings;
  ASSERT_GE(targets().size(), 3);
  for (const auto& [name, target] : targets()) {
    SCOPED_TRACE(name);
    try_target(target);
  }
}

}  // namespace
}  // namespace tenon::fuzz
