#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

// What only C++ has. tests/python holds the functions and the rules of indexing to NumPy and
// PyTorch.

namespace tenon::testing {
namespace {

using indexing::ellipsis;
using indexing::new_axis;
using indexing::Range;
using Truths = std::vector<bool>;
using Reals = std::vector<float>;

Truths truths(const NDArray& x) { return x.to_vector<bool>(); }
Reals reals(const NDArray& x) { return x.to_vector<float>(); }

TEST(Syntax, ComparesAndCombines) {
  const NDArray x = from_vector<float>({-1, 0, 2, NAN});
  EXPECT_EQ(truths(x > 0), Truths({false, false, true, false}));
  EXPECT_EQ(truths(0 >= x), Truths({true, true, false, false}));
  EXPECT_EQ(truths(x == 0 || x != x), Truths({false, true, false, true}));
  EXPECT_EQ(truths(x < 2 && !(x <= -1)), Truths({false, true, false, false}));
  const NDArray bits = from_vector<int32_t>({6, -7});
  EXPECT_EQ(((bits & 3) | (~bits ^ 1)).to_vector<int32_t>(), std::vector<int32_t>({-6, 7}));
  EXPECT_EQ((bits % 4).to_vector<int32_t>(), std::vector<int32_t>({2, 1}));
}

TEST(Syntax, TakesAPlainAxis) {
  const NDArray x = from_vector<float>({3, 1, 2, 4, 8, 6}, {2, 3});
  EXPECT_EQ(reals(sum(x, 1)), Reals({6, 18}));
  EXPECT_EQ(tenon::max(x, 0, true).shape(), Shape({1, 3}));
  EXPECT_EQ(argmin(x, size_t{1}).to_vector<int64_t>(), std::vector<int64_t>({1, 0}));
  EXPECT_EQ(reals(stddev(x, -1)), Reals({1, 2}));
  EXPECT_EQ(reals(median(x, 1)), Reals({2, 6}));
  EXPECT_EQ(reals(sort(x, 1)), Reals({1, 2, 3, 4, 6, 8}));
  EXPECT_EQ(reals(roll(x, 1, 0)), Reals({4, 8, 6, 3, 1, 2}));
  EXPECT_EQ(reals(roll(x, 1)), Reals({6, 3, 1, 2, 4, 8}));
  EXPECT_EQ(repeat(x, 2, 0).shape(), Shape({4, 3}));
  EXPECT_EQ(moveaxis(x, 0, -1).shape(), Shape({3, 2}));
  EXPECT_EQ(tensordot(x, x).item<float>(), 130);
  // Braces still stand for the options.
  EXPECT_EQ(sum(x, {}).item<float>(), 24);
}

TEST(Syntax, ReadsAtIndices) {
  const NDArray x = reshape(arange(0, 12), {3, 4});
  EXPECT_EQ(reals(x[0]), Reals({0, 1, 2, 3}));
  EXPECT_EQ(x[-1][2].item<float>(), 10);
  EXPECT_EQ(reals(x[{Range{1}, -1}]), Reals({7, 11}));
  EXPECT_EQ(reals(x[{0, Range{.step = -2}}]), Reals({3, 1}));
  EXPECT_EQ((x[{ellipsis, new_axis, Range{0, 2}}].shape()), Shape({3, 1, 2}));
  EXPECT_EQ(reals(x[x > 9]), Reals({10, 11}));
  const NDArray rows = from_vector<int64_t>({2, 0});
  EXPECT_EQ(reals(x[{rows, rows}]), Reals({10, 0}));
  EXPECT_TRUE(x[Range{1}].shares_storage(x));
  EXPECT_FALSE(x[Range{.step = -1}].is_writable());
  EXPECT_THROW(x[3], InvalidArgument);
  EXPECT_THROW(x[SIZE_MAX], InvalidArgument);
  static_assert(!std::is_assignable_v<decltype(x[0]), NDArray>);
  EXPECT_THROW(x[x], InvalidArgument);
}

TEST(Syntax, WritesAtIndicesWithGradients) {
  NDArray v = from_vector<float>({1, 2}).set_requires_grad();
  NDArray y = zeros({2, 3});
  y.set(0, 5);
  y.set({Range{}, 1}, v * v);
  y.set(y > 4, -1);
  EXPECT_EQ(reals(y), Reals({-1, 1, -1, 0, 4, 0}));
  EXPECT_EQ(reals(grad(sum(y), {v})[0]), Reals({2, 4}));

  NDArray counts = zeros({2}, DType::i64);
  counts.set(1, INT64_MAX - 1);
  EXPECT_EQ(counts[1].item<int64_t>(), INT64_MAX - 1);
}

TEST(ComposedFunctions, ServeRequestsAndCheckTheirArguments) {
  const NDArray x = from_vector<float>({3, 1, 2});
  const NDArray total = ones({3});
  call("sort", {x}, {{"descending", true}}, {{total, Request::add}});
  EXPECT_EQ(reals(total), Reals({4, 3, 2}));
  EXPECT_THROW(call("sort", {x}, {}, {ones({2})}), InvalidArgument);
  EXPECT_THROW(call("sort", {x}, {{"axes", 0}}), InvalidArgument);
  EXPECT_THROW(call("sort", {}), InvalidArgument);
  EXPECT_THROW(call("eye", {}), InvalidArgument);
  call("sort", {x}, {}, {Request::in_place});
  EXPECT_EQ(reals(x), Reals({1, 2, 3}));
}

}  // namespace
}  // namespace tenon::testing
