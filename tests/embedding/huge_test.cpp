// Arrays of more than 2^31 elements, which take up to 10 GB.

#include "embedding/host.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t side = 46'400;
static_assert(side * side > int64_t{1} << 31);

/// Runs the test on each fast backend, with the reference forbidden.
void on_huge_arrays(const std::function<void()>& test) {
  for (const Backend backend : fast_backends()) {
    SCOPED_TRACE(to_string(backend));
    const Scope scope({.backend = backend, .strict = true});
    test();
    release_memory();
  }
}

/// The last two rows and columns of the last image, where a wrapped offset never arrives.
NDArray corner(const NDArray& x) { return slice(slice(x, -1, -2, INT64_MAX), -2, -2, INT64_MAX); }

/// Ones, but for a corner of 2, 3, 4 and 5.
NDArray marked(const Shape& shape, DType dtype) {
  const NDArray x = ones(shape, dtype);
  corner(select(select(x, 0, -1), 0, -1)).copy_from(array_of({2, 3, 4, 5}, {2, 2}));
  return x;
}

class Huge : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runs_long_tests()) GTEST_SKIP() << "set TENON_LONG_TESTS";
  }
};

TEST_F(Huge, ElementwiseAndCopies) {
  const NDArray x = marked({1, 1, side, side}, DType::i8);
  on_huge_arrays([&] {
    EXPECT_TRUE(holds(corner(x + x), {4, 6, 8, 10}));
    EXPECT_TRUE(holds(corner(relu(x)), {2, 3, 4, 5}));
    EXPECT_TRUE(holds(corner(swap_axes(x, 2, 3).copy()), {2, 4, 3, 5}));
    const NDArray wide = x.astype(DType::bf16);
    EXPECT_TRUE(holds(corner(multiply(wide, wide, wide)), {4, 9, 16, 25}));
  });
}

TEST_F(Huge, Reductions) {
  const NDArray x = marked({1, 1, side, side}, DType::bf16);
  on_huge_arrays([&] {
    EXPECT_TRUE(holds(max(x), {5}));
    EXPECT_TRUE(holds(argmax(x), {side * side - 1.0}));
    EXPECT_TRUE(holds(mean(x), {1}));
    EXPECT_TRUE(holds(slice(max(x, {.axes = {2}}), -1, -3, side), {1, 4, 5}));
  });
}

TEST_F(Huge, Pooling) {
  const NDArray x = marked({1, 1, side, side}, DType::i8);
  on_huge_arrays([&] { EXPECT_TRUE(holds(corner(max_pool(x, {.kernel = {2}})), {1, 1, 1, 5})); });
}

TEST_F(Huge, Convolution) {
  const NDArray weight = ones({1, 1, 2, 2});
  const NDArray x = marked({1, 1, side, side}, DType::f32);
  on_huge_arrays([&] {
    EXPECT_TRUE(holds(corner(conv(x, weight, {.stride = {4}, .dilation = {3}})), {4, 4, 4, 8}));
    EXPECT_TRUE(holds(corner(avg_pool(x, {.kernel = {4}})), {1, 1, 1, 26.0 / 16}));
  });
}

TEST_F(Huge, ConvolutionOfManyImages) {
  const Shape shape{2050, 16, 256, 256};
  const NDArray weight = ones({2, 16, 2, 2});
  const NDArray x = transpose(ones({2050, 256, 256, 16}), {0, 3, 1, 2});
  ASSERT_EQ(x.shape(), shape);
  corner(select(select(x, 0, -1), 0, -1)).fill(2);
  on_huge_arrays([&] {
    const NDArray y = select(conv(x, weight, {.stride = {2}}), 0, -1);
    EXPECT_TRUE(holds(corner(y), {64, 64, 64, 68, 64, 64, 64, 68}));
  });
}

}  // namespace
}  // namespace tenon::testing
