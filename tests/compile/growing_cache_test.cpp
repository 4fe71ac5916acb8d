// A result that is an input with rows appended, and comes back as that input.

#include <future>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

class GrowingCache : public ::testing::Test {
 protected:
  static Compiled decoder(bool grow_in_place) {
    const auto step = [](const Arrays& in) {
      const NDArray present = concat({in[0], tanh(in[1])}, 2);
      return Arrays{present, attention(in[1], present, present)};
    };
    return compile(step, {.open_axes = {{0, 2}, {1, 2}}, .grow_in_place = grow_in_place});
  }

  static NDArray rows(uint64_t seed, int64_t count = 1) { return seeded({2, 3, count, 16}, seed); }

  /// Appends rows, and expects the bits that a function which always copies gives.
  NDArray append(const NDArray& past, uint64_t seed, int64_t count = 1) const {
    const Arrays expected = copying({past.copy(), rows(seed, count)});
    const Arrays results = growing({past, rows(seed, count)});
    EXPECT_TRUE(same(results[0].copy(), expected[0]));
    EXPECT_TRUE(same(results[1], expected[1]));
    return results[0];
  }

  /// One that has room to spare.
  NDArray grown() const { return append(append(append(rows(0, 0), 1, 100), 2), 3); }

  /// The bytes that a step copies.
  static size_t copied(const Compiled& compiled, NDArray& past) {
    const Profiler profiler;
    past = compiled({past, rows(9)})[0];
    size_t bytes = 0;
    for (const CallReport& call : profiler.calls()) bytes += call.bytes_reordered;
    return bytes;
  }

  Compiled growing = decoder(true);
  Compiled copying = decoder(false);
};

TEST_F(GrowingCache, OnlyNewRowsAreWritten) {
  NDArray past = grown();
  const size_t whole = past.size() * sizeof(float);
  size_t bytes = 0;
  for (int step = 0; step < 200; ++step) bytes += copied(growing, past);
  EXPECT_LT(bytes, 15 * whole);
  EXPECT_GE(copied(copying, past), whole);
}

TEST_F(GrowingCache, EveryOlderCacheKeepsItsValues) {
  Arrays caches = {rows(0, 0)};
  Arrays copies = caches;
  for (int step = 1; step < 90; ++step) {
    caches.push_back(append(caches.back(), step, step % 3 + 1));
    copies.push_back(caches.back().copy());
  }
  for (size_t i = 0; i < caches.size(); ++i) EXPECT_TRUE(same(caches[i], copies[i])) << i;
}

TEST_F(GrowingCache, BeamsForkFromOnePast) {
  const NDArray past = grown();
  const NDArray first = append(past, 10);
  const NDArray kept = first.copy();
  const NDArray second = append(past, 11);
  append(second, 12);
  append(slice(first, 2, 0, 90), 13, 20);
  append(first, 14);
  EXPECT_TRUE(same(first, kept));
}

TEST_F(GrowingCache, AWriteToOneCacheReachesNoOther) {
  const NDArray past = grown();
  const NDArray before = past.copy();
  NDArray present = append(past, 10);
  const NDArray next = append(present, 11);
  const NDArray after = next.copy();
  present.mutable_data<float>()[0] = 7;
  negative(past, past);
  EXPECT_TRUE(same(past, -before));
  EXPECT_TRUE(same(next, after));
  EXPECT_EQ(values_of(append(present, 12))[0], 7);
}

TEST_F(GrowingCache, AProductWithSharedWeightsHasTheBitsOfACopy) {
  const NDArray weight = seeded({16}, 4);
  const auto step = [&](const Arrays& in) {
    const NDArray present = concat({in[0], in[1]}, 2);
    return Arrays{present, matmul(present, weight)};
  };
  growing = compile(step, {.open_axes = {{0, 2}, {1, 2}}});
  copying = compile(step, {.open_axes = {{0, 2}, {1, 2}}, .grow_in_place = false});
  append(grown(), 4);
}

TEST_F(GrowingCache, ThreadsGrowOnePastAtOnce) {
  const NDArray shared = grown();
  std::vector<std::future<void>> threads;
  for (const int seed : {100, 200, 300}) {
    threads.push_back(std::async(std::launch::async, [&, seed] {
      NDArray past = shared;
      for (int step = 0; step < 30; ++step)
        past = append(step % 10 == 0 ? shared : past, seed + step);
    }));
  }
}

}  // namespace
}  // namespace tenon::testing
