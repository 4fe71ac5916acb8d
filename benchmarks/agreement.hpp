#pragma once

#include <benchmark/benchmark.h>

#include <tenon/tenon.hpp>

namespace benchmarks {

/// Whether a result is right. If not, the benchmark reports an error in place of a time.
inline bool verify(benchmark::State& state, const tenon::NDArray& actual,
                   const tenon::NDArray& expected) {
  const auto largest = [](const tenon::NDArray& x) { return max(abs(x)).item<double>(); };
  const bool is_right =
      actual.shape() == expected.shape() && largest(actual - expected) <= 1e-4 * largest(expected);
  if (!is_right) state.SkipWithError("the result is wrong");
  return is_right;
}

}  // namespace benchmarks
