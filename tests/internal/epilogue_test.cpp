#include "backends/native/matmul/epilogue.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon {
namespace {

constexpr NameList kinds = names_of(Activation::Kind{});

TEST(NativeEpilogue, MatchesTheReferenceAndLeavesGapsAlone) {
  constexpr int64_t rows = 3;
  constexpr int64_t columns = 17;
  std::vector<float> data(100);
  for (size_t i = 0; i < data.size(); ++i) data[i] = 2 * std::sin(static_cast<float>(i));
  data[16] = NAN;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const Activation activation{static_cast<Activation::Kind>(kind), 0.25, 0.5};
    for (const int64_t stride : {columns, columns + 2}) {
      std::vector<float> y = data;
      native::apply_epilogue({y.data(), rows, columns, stride, &data[20], &data[30], &data[40], 18},
                             activation);
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        const int64_t row = i / stride;
        const int64_t column = i % stride;
        double expected = data[i];
        if (row < rows && column < columns) {
          expected = activation(expected + data[20 + column] + data[30 + row] +
                                data[40 + row * 18 + column]);
        }
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i]) : std::abs(y[i] - expected) < 1e-5)
            << kinds[kind] << " gives " << y[i] << " for " << expected << " at " << i;
      }
    }
  }
}

TEST(ActivationOf, ComputesWhatItsOperatorDoes) {
  for (size_t kind = 1; kind < kinds.size(); ++kind) {
    const Elementwise op(find_formula(kinds[kind]), {0.25, 0.5});
    const std::optional<Activation> activation = activation_of(op);
    ASSERT_TRUE(activation.has_value()) << kinds[kind];
    Point<double> at = op.origin<double>(DType::f64);
    for (at.a = -4; at.a < 4; at.a += 0.375) {
      EXPECT_NEAR((*activation)(at.a), evaluate(op.formula(), at), 1e-9) << kinds[kind];
    }
  }
  for (const char* name : {"mish", "add", "softmax"}) {
    EXPECT_FALSE(activation_of(*Registry::instance().find(name).prototype).has_value()) << name;
  }
}

}  // namespace
}  // namespace tenon
