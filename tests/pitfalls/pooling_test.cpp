#include <cmath>

#include "support/support.hpp"
#include "tenon/ops/pool.hpp"
#include "tenon/ops/resize.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

/// Pools 17 copies of a row, in both layouts and on every backend.
void expect_pooled(decltype(max_pool) pool, const std::vector<double>& row,
                   const PoolOptions& options, const std::vector<double>& expected) {
  const auto channels_of = [](const std::vector<double>& values) {
    return broadcast_to(array_of(values), {1, 17, static_cast<int64_t>(values.size())}).copy();
  };
  for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::channels_last}) {
    const NDArray x = arranged(channels_of(row), arrangement);
    on_each_backend([&] { EXPECT_TRUE(near(pool(x, options, {}), channels_of(expected), 1e-6)); });
  }
}

TEST(Pooling, CeilModePadsAMaximumWithNothing) {
  expect_pooled(max_pool, {-1, -2, -3, -4, -5}, {.kernel = {2}, .ceil_mode = true}, {-1, -3, -5});
}

TEST(Pooling, CeilModeStartsNoWindowInThePadding) {
  expect_pooled(max_pool, {0, 1, 2, 3, 4}, {.kernel = {2}, .padding = {1}, .ceil_mode = true},
                {0, 2, 4});
}

TEST(Pooling, CeilModeAverageCountsOnlyRealPadding) {
  expect_pooled(avg_pool, {1, 1, 1, 1},
                {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true},
                {2.0 / 3, 1, 0.5});
}

TEST(Pooling, MaximumKeepsNanAndMinusInfinity) {
  expect_pooled(max_pool, {NAN, 1, 1, NAN}, {.kernel = {2}}, {NAN, NAN});
  expect_pooled(max_pool, {-INFINITY, -INFINITY}, {.kernel = {2}}, {-INFINITY});
}

TEST(Pooling, AWindowOfPaddingAloneHoldsNothing) {
  const PoolOptions options{.kernel = {2}, .padding = {2}, .count_padding = false};
  expect_pooled(max_pool, {1, 3}, options, {-INFINITY, 3, -INFINITY});
  expect_pooled(avg_pool, {1, 3}, options, {0, 2, 0});
  on_each_backend([&] {
    EXPECT_TRUE(
        holds(max_pool_with_indices(array_of({1, 3}, {1, 1, 2}), options).indices, {-1, 1, -1}));
  });
}

TEST(Pooling, ATieSendsItsGradientToTheFirstMaximum) {
  const NDArray x = array_of({0, 0, 0, 5, 5, 0, 9}, {1, 1, 7});
  on_each_backend([&] {
    const NDArray dx =
        max_pool_backward(array_of({1, 2}, {1, 1, 2}), x, {.kernel = {3}}, dirty(x.shape()));
    EXPECT_TRUE(holds(dx, {1, 0, 0, 2, 0, 0, 0}));
  });
}

TEST(Pooling, ChannelsLastStaysChannelsLast) {
  const NDArray x = arranged(seeded({2, 17, 6, 6}, 1), Arrangement::channels_last);
  const PoolOptions options{.kernel = {2}};
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    for (const NDArray& y : {max_pool(x, options), avg_pool(x, options), upsample(x, 2),
                             max_pool_backward(max_pool(x, options), x, options),
                             adaptive_avg_pool_backward(global_avg_pool(x), x.shape())}) {
      EXPECT_TRUE(y.has_layout(Layout::channels_last(y.shape()))) << y.shape();
    }
  }
}

TEST(Pooling, AnEmptyBatchKeepsItsShape) {
  const NDArray x = empty({0, 16, 8, 8});
  on_each_backend([&] {
    EXPECT_EQ(max_pool(x, {.kernel = {2}}).shape(), Shape({0, 16, 4, 4}));
    EXPECT_EQ(global_avg_pool(x).shape(), Shape({0, 16, 1, 1}));
    EXPECT_EQ(upsample(x, 2).shape(), Shape({0, 16, 16, 16}));
  });
}

TEST(Resize, NearestMovesLargeIntegersExactly) {
  const int64_t large = (int64_t{1} << 60) + 1;
  const NDArray y = upsample(from_vector<int64_t>({large, -large}, {1, 1, 2}), 2);
  EXPECT_EQ(y.to_vector<int64_t>(), std::vector<int64_t>({large, large, -large, -large}));
}

}  // namespace
}  // namespace tenon::testing
