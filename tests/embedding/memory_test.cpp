// What the process really holds, as the operating system counts it.

#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "embedding/host.hpp"

namespace tenon::testing {
namespace {

/// Without the pages of files, such as the libraries' code, which the system can drop.
int64_t resident_bytes() {
  int64_t total = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream("/proc/self/statm") >> total >> resident >> shared;
  return (resident - shared) * getpagesize();
}

int64_t trimmed_resident_bytes() {
  malloc_trim(0);
  return resident_bytes();
}

class Resident : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer holds memory of its own";
  }
};

/// The quick form holds memory to its bound, but ends before the cache and the pool are full.
void expect_level(std::string_view what, const std::function<void(const NDArray&)>& run) {
  const int64_t shapes = runs_long_tests() ? 10'000 : 800;
  const NDArray line = seeded({int64_t{2} * 32 * 20 * 25 * 20}, 1);
  run(Network::input());
  release_memory();
  const int64_t before = resident_bytes();
  std::array<int64_t, 2> most{};
  for (int64_t i = 0; i < shapes; ++i) {
    // Sizes come in a scattered order, so that both halves hold large and small ones.
    const int64_t n = i * 7919 % shapes;
    const Shape shape{1 + n / 500, 32, 1 + n % 20, 1 + n / 20 % 25};
    run(reshape(slice(line, 0, 0, shape.product()), shape));
    most[2 * i / shapes] = std::max(most[2 * i / shapes], resident_bytes() - before);
  }
  release_memory();
  const int64_t left = resident_bytes() - before;
  std::cout << what << ", " << shapes << " shapes: at most " << most[0] / mebibyte << " and "
            << most[1] / mebibyte << " MiB in the halves, " << left / mebibyte
            << " after release\n";
  EXPECT_LT(std::max(most[0], most[1]), 128 * mebibyte);
  EXPECT_TRUE(!runs_long_tests() || most[1] - most[0] < 16 * mebibyte);
  EXPECT_LT(left, 32 * mebibyte);
}

TEST_F(Resident, LevelsOffOverEagerShapes) {
  const Network network;
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    expect_level(to_string(backend), [&](const NDArray& x) { network(x); });
  }
}

TEST_F(Resident, LevelsOffOverCompiledShapes) {
  const Compiled compiled = Network().compiled();
  expect_level("compiled", [&](const NDArray& x) { compiled({x}); });
}

TEST_F(Resident, IsWhatTheCacheCounts) {
  const Network network;
  const auto image = [](int64_t size) { return zeros({1, 32, size, 9}); };
  const std::vector<std::function<void(int64_t)>> calls = {
      [&](int64_t n) { conv(image(n), network.filters, {.padding = {1}}); },
      [&](int64_t n) { deconv(image(n), network.filters, {.stride = {2}}); },
      [&](int64_t n) { linear(zeros({3 * n, 64}), network.matrix); },
      [&](int64_t n) { matmul(zeros({2, n, 40}), zeros({2, 40, n})); },
      [&](int64_t n) { max_pool(image(n), {.kernel = {2}}); },
      [&](int64_t n) { softmax(gelu(image(n))); }};
  const Scope scope({.backend = Backend::onednn});
  for (size_t i = 0; i < calls.size(); ++i) {
    release_memory();
    for (int64_t size = 2; size < 66; ++size) calls[i](size);
    const auto counted = static_cast<int64_t>(cache_stats().bytes);
    const int64_t full = trimmed_resident_bytes();
    clear_cache();
    const int64_t held = full - trimmed_resident_bytes();
    EXPECT_LT(held, counted + counted / 4 + mebibyte / 2) << "call " << i;
    EXPECT_GT(held, counted / 5 - mebibyte / 2) << "call " << i;
  }
}

TEST(PackedCopies, OfEverNewSlicesOfAWeightAreBounded) {
  const NDArray weight = seeded({400, 256}, 1);
  const NDArray x = seeded({40, 256}, 2);
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    const size_t before = memory_stats().packed_bytes;
    for (int64_t first = 0; first < 200; ++first) linear(x, slice(weight, 0, first, first + 200));
    EXPECT_LT(memory_stats().packed_bytes, before + 16 * weight.size() * sizeof(float));
  }
}

TEST(PackedCopies, OfEachPartOfOneBufferAreKept) {
  const Arrays weights = split_evenly(seeded({int64_t{100} * 64, 64}, 1), 100);
  const NDArray x = seeded({40, 64}, 2);
  for (const NDArray& weight : weights) linear(x, weight);
  const uint64_t packed = memory_stats().weights_packed;
  for (const NDArray& weight : weights) linear(x, weight);
  EXPECT_EQ(memory_stats().weights_packed, packed);
}

}  // namespace
}  // namespace tenon::testing
