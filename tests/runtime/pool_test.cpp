#include <sys/resource.h>

#include "support/support.hpp"
#include "tenon/memory.hpp"
#include "tenon/random.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t mebibyte = 1 << 20;

/// Sanitizers turn the pool off.
bool has_pool() {
  empty({mebibyte}, DType::u8);
  return memory_stats().pooled_bytes > 0;
}

int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

void hold_at_once(int count, int64_t bytes) {
  Arrays arrays;
  for (int i = 0; i < count; ++i) arrays.push_back(ones({bytes}, DType::u8));
}

TEST(Pool, PagesOfOneSizeServeAnotherInALoop) {
  if (!has_pool()) GTEST_SKIP() << "this build has no pool";
  release_memory();
  int64_t faults = 0;
  for (int round = 0; round < 6; ++round) {
    faults = page_faults();
    hold_at_once(32, 3 * mebibyte);
    hold_at_once(3, 30 * mebibyte);
  }
  // Fresh pages for one of the two phases take 45 faults even as huge pages.
  EXPECT_LT(page_faults() - faults, 20);
  EXPECT_LE(memory_stats().pooled_bytes, size_t{144} * mebibyte);
  release_memory();
}

TEST(Pool, KeepsLittleOfWhatIsUsedOnce) {
  release_memory();
  hold_at_once(8, 12 * mebibyte);
  EXPECT_LE(memory_stats().pooled_bytes, size_t{32} * mebibyte);
}

TEST(Pool, BlocksNeverOverlapHoweverTheySplitAndMerge) {
  Generator generator(1);
  std::vector<NDArray> slots(24);
  for (int turn = 0; turn < 300; ++turn) {
    const size_t slot = generator.draw() % slots.size();
    const auto mark = static_cast<char>(slot);
    if (const NDArray& old = slots[slot]; old.defined()) {
      const std::string_view bytes(static_cast<const char*>(old.strided_data().data), old.size());
      ASSERT_TRUE(bytes == std::string(bytes.size(), mark)) << "in turn " << turn;
    }
    const int64_t most = int64_t{64} << (10 + generator.draw() % 8);
    slots[slot] = full({1 + static_cast<int64_t>(generator.draw() % most)}, mark, DType::u8);
  }
}

}  // namespace
}  // namespace tenon::testing
