#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Runs an operator whose signature follows `size`, and says whether it was cached.
bool hits(int64_t size) {
  relu(ones({size}));
  return last_call().cache_hit;
}

TEST(Cache, CountsHitsMissesEntriesAndBytes) {
  const FreshCache cache;
  const CacheStats before = cache_stats();
  EXPECT_TRUE(before.entries == 0 && before.bytes == 0);
  EXPECT_TRUE(!hits(1) && hits(1) && hits(1) && !hits(2));
  const CacheStats after = cache_stats();
  EXPECT_EQ(after.hits - before.hits, 2U);
  EXPECT_EQ(after.misses - before.misses, 2U);
  EXPECT_EQ(after.entries, 2U);
  EXPECT_GT(after.bytes, 0U);
  clear_cache();
  EXPECT_FALSE(hits(1));
}

TEST(Cache, EvictsTheLeastRecentlyUsed) {
  const FreshCache cache({.entries = 3});
  const uint64_t evictions = cache_stats().evictions;
  for (const int64_t size : {1, 2, 3, 1, 4}) hits(size);
  EXPECT_EQ(cache_stats().evictions - evictions, 1U);
  EXPECT_EQ(cache_stats().entries, 3U);
  EXPECT_TRUE(hits(1) && hits(3) && hits(4));
  EXPECT_FALSE(hits(2));
}

TEST(Cache, ShrinksToANewBound) {
  const FreshCache cache;
  for (int64_t size = 1; size <= 20; ++size) hits(size);
  const size_t half = cache_stats().bytes / 2;
  set_cache_bytes(half);
  EXPECT_EQ(cache_limits().bytes, half);
  EXPECT_LE(cache_stats().bytes, half);
  EXPECT_TRUE(hits(20));
  EXPECT_FALSE(hits(1));
}

TEST(Cache, GivesTheSameAnswersWhenOff) {
  const NDArray x = seeded({1, 16, 6, 6}, 1);
  const NDArray weight = seeded({16, 16, 3, 3}, 2);
  on_each_backend([&] {
    const NDArray expected = conv(x, weight);
    const FreshCache off({.bytes = 0, .onednn_entries = 0});
    for (int turn = 0; turn < 2; ++turn) {
      EXPECT_TRUE(same(conv(x, weight), expected));
      EXPECT_FALSE(last_call().cache_hit);
    }
    EXPECT_EQ(cache_stats().entries, 0U);
  });
}

TEST(Cache, KeepsNoRefusedCall) {
  const FreshCache cache;
  for (int turn = 0; turn < 2; ++turn) EXPECT_THROW(softmax(ones({2}), 5), InvalidArgument);
  EXPECT_EQ(cache_stats().entries, 0U);
}

TEST(Memory, FollowsArraysAndReturnsOnRelease) {
  release_memory();
  const size_t before = memory_stats().live_bytes;
  {
    const NDArray x = empty({1 << 20});
    EXPECT_EQ(memory_stats().live_bytes - before, size_t{4} << 20);
  }
  EXPECT_EQ(memory_stats().live_bytes, before);
  EXPECT_EQ(memory_stats().peak_bytes - before, size_t{4} << 20);

  conv(seeded({1, 32, 28, 28}, 1), seeded({32, 32, 3, 3}, 2));
  EXPECT_EQ(memory_stats().packed_bytes, 0U) << "a packed copy outlived its weight";
  release_memory();
  EXPECT_EQ(memory_stats().live_bytes, before);
  EXPECT_EQ(memory_stats().pooled_bytes + cache_stats().entries, 0U);
}

}  // namespace
}  // namespace tenon::testing
