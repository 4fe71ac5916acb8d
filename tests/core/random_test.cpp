#include <algorithm>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

double moment(const NDArray& x, int power) {
  double total = 0;
  for (const double value : values_of(x)) total += std::pow(value, power);
  return total / static_cast<double>(x.size());
}

TEST(Random, DependsOnTheSeedAloneNotOnThreads) {
  const auto draw = [](int threads, uint64_t seed) {
    const Scope scope({.threads = threads});
    return randn({50'001}, seed);
  };
  EXPECT_TRUE(same(draw(1, 7), draw(3, 7)));
  EXPECT_FALSE(same(draw(1, 7), draw(1, 8)));
}

TEST(Random, GeneratorResumesFromItsState) {
  Generator generator(5);
  const NDArray first = rand({9}, generator);
  Generator resumed(generator.seed(), generator.draws());
  const NDArray second = rand({9}, generator);
  EXPECT_FALSE(same(first, second));
  EXPECT_TRUE(same(rand({9}, resumed), second));
}

// The bounds are about five standard errors.
TEST(Random, HasTheMomentsOfItsDistribution) {
  const NDArray normal = randn({100'000}, 1);
  EXPECT_NEAR(moment(normal, 1), 0, 0.016);
  EXPECT_NEAR(moment(normal, 2), 1, 0.023);
  EXPECT_NEAR(moment(normal, 4), 3, 0.16);
  const NDArray uniform = rand({100'000}, 2);
  EXPECT_NEAR(moment(uniform, 1), 0.5, 0.005);
  EXPECT_NEAR(moment(uniform, 2), 1.0 / 3, 0.005);
}

TEST(Random, StaysInsideItsBounds) {
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    const auto [low, high] = std::ranges::minmax(values_of(rand({20'000}, 3, dtype)));
    EXPECT_TRUE(low >= 0 && high < 1) << to_string(dtype);
  }
  const auto [low, high] = std::ranges::minmax(values_of(randint({1000}, -3, 4, 1, DType::i8)));
  EXPECT_TRUE(low == -3 && high == 3);
  EXPECT_TRUE(throws([] { randint({1}, 2, 2, 1); }, "randint"));
  EXPECT_TRUE(throws([] { randint({1}, 0, 300, 1, DType::u8); }, "u8"));
  EXPECT_TRUE(throws([] { randn({1}, 1, DType::i32); }, "i32"));
}

TEST(Random, PermutationHasEachIndexOnce) {
  Generator generator(1);
  std::vector<double> order = values_of(randperm(100, generator));
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(order, values_of(arange(0, 100)));
}

}  // namespace
}  // namespace tenon::testing
