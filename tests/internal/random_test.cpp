// A seed's values are part of the interface, so the quick loops are held to their definitions.

#include <cmath>
#include <numbers>

#include "core/elements.hpp"
#include "core/random_bits.hpp"
#include "support/support.hpp"
#include "tenon/random.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t count = 100'001;

TEST(SeededValues, AreBoxAndMullersToRounding) {
  const uint64_t key = Generator(7).draw();
  const std::vector<double> values = randn({count}, 7, DType::f64).to_vector<double>();
  for (int64_t i = 0; i < count; ++i) {
    const double radius = std::sqrt(-2 * std::log(1 - unit_interval(random_bits(key, 2 * i))));
    const double angle = 2 * std::numbers::pi * unit_interval(random_bits(key, 2 * i + 1));
    ASSERT_NEAR(values[i], radius * std::cos(angle), 2e-15 * radius) << i;
  }
}

TEST(SeededValues, AreUniformInStepsOfTheDtype) {
  const uint64_t key = Generator(7).draw();
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    const auto values = rand({count}, 7, dtype).astype(DType::f64).to_vector<double>();
    const double step = epsilon_of(dtype) / 2;
    for (int64_t i = 0; i < count; ++i)
      ASSERT_EQ(values[i], std::floor(unit_interval(random_bits(key, i)) / step) * step) << i;
  }
}

}  // namespace
}  // namespace tenon::testing
