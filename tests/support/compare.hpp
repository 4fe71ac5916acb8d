#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "tenon/ndarray.hpp"

// For use as `EXPECT_TRUE(near(y, expected))`. NaN matches only NaN, and an infinity only itself.

namespace tenon::testing {

using Verdict = ::testing::AssertionResult;

/// What sums of a few thousand terms may lose in this dtype, relative to the largest; 0 if
/// integral.
double tolerance_of(DType dtype);

/// Same shape and dtype, and no element further off than `tolerance` times the largest finite
/// expected magnitude, however small that is.
Verdict near(const NDArray& actual, const NDArray& expected, double tolerance);
/// The same with the dtype's tolerance.
Verdict near(const NDArray& actual, const NDArray& expected);

/// Same shape, dtype and values.
Verdict same(const NDArray& actual, const NDArray& expected);

/// The elements in row-major order are these, each within `tolerance`.
Verdict holds(const NDArray& actual, const std::vector<double>& expected, double tolerance = 0);

/// `action` throws a tenon::Error whose message has both texts.
Verdict throws(const std::function<void()>& action, std::string_view text,
               std::string_view other_text = {});

/// `text` has `part`.
Verdict mentions(std::string_view text, std::string_view part);

}  // namespace tenon::testing
