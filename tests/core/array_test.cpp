#include <array>
#include <cmath>

#include "ops/table.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(Array, CreationGivesShapeDtypeAndValues) {
  for (const DType dtype : all_dtypes) {
    SCOPED_TRACE(to_string(dtype));
    const NDArray x = ones({2, 3}, dtype);
    EXPECT_EQ(x.shape(), (Shape{2, 3}));
    EXPECT_TRUE(x.dtype() == dtype && parse_dtype(to_string(dtype)) == dtype);
    EXPECT_TRUE(x.is_contiguous() && x.is_writable() && x.size() == 6 && x.size(-1) == 3);
    EXPECT_TRUE(holds(x, {1, 1, 1, 1, 1, 1}));
    EXPECT_TRUE(holds(zeros({}, dtype), {0}));
    EXPECT_TRUE(holds(zeros({3, 0}, dtype), {}));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(x.strided_data().data) % 64, 0U);
  }
  EXPECT_TRUE(holds(arange(1, 2, 0.25), {1, 1.25, 1.5, 1.75}));
  EXPECT_TRUE(holds(arange(3, 0, -2, DType::i32), {3, 1}));
  EXPECT_TRUE(holds(arange(3, 0), {}));
  EXPECT_EQ(from_vector<bool>({true, false}).to_vector<bool>(), (std::vector<bool>{true, false}));
  EXPECT_EQ(full({1, 1}, 2.5).item<int32_t>(), 2);
  EXPECT_EQ(ones({1, 2, 1, 2, 1, 2, 1, 2}).size(), 16);
}

TEST(Array, MisuseNamesItsCause) {
  const NDArray x = ones({2, 3});
  EXPECT_TRUE(throws([] { NDArray().shape(); }, "undefined"));
  EXPECT_TRUE(throws([] { zeros({2, -1}); }, "[2, -1]"));
  EXPECT_TRUE(throws([] { zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, "8"));
  EXPECT_TRUE(throws([] { from_vector<float>({1, 2, 3}, {2, 2}); }, "needs 4"));
  EXPECT_TRUE(throws([] { arange(0, 1, 0); }, "arange"));
  EXPECT_TRUE(throws([] { parse_dtype("f8"); }, "f8"));
  EXPECT_TRUE(throws([&] { x.to_vector<double>(); }, "f32", "f64"));
  EXPECT_TRUE(throws([&] { x.item<float>(); }, "[2, 3]"));
  EXPECT_TRUE(throws([&] { x.size(2); }, "axis"));
  EXPECT_TRUE(throws([&] { transpose(x).mutable_data<float>(); }, "not contiguous"));
  EXPECT_TRUE(throws([&] { ones({4}).copy_from(x); }, "[2, 3]", "[4]"));
}

TEST(Array, HandlesShareStorageAndCopiesDoNot) {
  NDArray x = zeros({3});
  const NDArray handle = x;  // NOLINT(performance-unnecessary-copy-initialization)
  const NDArray copy = x.copy();
  x.fill(4);
  EXPECT_TRUE(holds(handle, {4, 4, 4}));
  EXPECT_TRUE(holds(copy, {0, 0, 0}));
  EXPECT_TRUE(x.astype(DType::f32).shares_storage(x) && x.contiguous().shares_storage(x));
}

TEST(Array, LayoutsPutElementsWhereTheySay) {
  const Shape shape{2, 17, 3, 5};
  EXPECT_EQ(Layout::row_major(shape).strides, (Dims{255, 15, 5, 1}));
  EXPECT_EQ(Layout::channels_last(shape).strides, (Dims{255, 1, 85, 17}));
  EXPECT_EQ(Layout::blocked(shape, 8).strides, (Dims{360, 120, 40, 8}));
  EXPECT_EQ(to_string(Layout::channels_last(shape), shape), "channels-last");
  for (const Layout& layout : {Layout::channels_last(shape), Layout::blocked(shape, 4, 3),
                               Layout::ordered(shape, {3, 0, 2, 1})}) {
    const NDArray x = seeded(shape, 1).to_layout(layout);
    EXPECT_TRUE(x.has_layout(layout) && !x.is_contiguous());
    EXPECT_TRUE(same(x, seeded(shape, 1)));
    EXPECT_TRUE(x.copy().is_contiguous() && x.has_layout(layout));
  }
}

TEST(Array, CopiesBetweenAnyLayoutsAndDtypes) {
  const NDArray bits = seeded({2, 17, 3, 5}, 1, DType::u8, 0, 2);
  const NDArray numbers = seeded({2, 17, 3, 5}, 2, DType::u8, 0, 100);
  on_each_backend([&] {
    size_t turn = 0;
    for (const Arrangement from : arrangements) {
      for (const Arrangement to : arrangements) {
        // 49 pairs of layouts meet 81 pairs of dtypes in two rounds, and f32 in a third.
        for (int round = 0; round < 3; ++round) {
          const DType source = round == 2 ? DType::f32 : all_dtypes[turn % all_dtypes.size()];
          const DType target =
              round == 2 ? DType::f32 : all_dtypes[turn++ / all_dtypes.size() % all_dtypes.size()];
          const bool has_bool = source == DType::boolean || target == DType::boolean;
          const std::vector<double> values = values_of(has_bool ? bits : numbers);
          NDArray y = arranged(dirty(bits.shape(), target), to);
          y.copy_from(arranged(array_of(values, bits.shape(), source), from));
          ASSERT_TRUE(holds(y, values)) << to_string(source) << ' ' << name_of(from) << " to "
                                        << to_string(target) << ' ' << name_of(to);
        }
      }
    }
  });
}

TEST(Array, CastsTruncateSaturateWrapAndRoundToEven) {
  on_each_backend([] {
    const NDArray x = array_of({-1e20, -1.9, 2.5, 300, NAN, INFINITY});
    EXPECT_TRUE(holds(x.astype(DType::i8), {-128, -1, 2, 127, 0, 127}));
    EXPECT_TRUE(holds(x.astype(DType::u8), {0, 0, 2, 255, 0, 255}));
    EXPECT_TRUE(holds(x.astype(DType::i32), {INT32_MIN, -1, 2, 300, 0, INT32_MAX}));
    EXPECT_TRUE(holds(from_vector<int32_t>({-1, 300}).astype(DType::u8), {255, 44}));
    EXPECT_TRUE(holds(array_of({257, 259, NAN}).astype(DType::bf16), {256, 260, NAN}));
    EXPECT_TRUE(holds(array_of({2049, 2051, 1e5, 0x1p-24}).astype(DType::f16),
                      {2048, 2052, INFINITY, 0x1p-24}));
    const NDArray large = from_vector<int64_t>({INT64_MAX - 1, INT64_MIN + 1});
    EXPECT_TRUE(same(arranged(large, Arrangement::strided).copy(), large));
  });
}

TEST(Array, CopyBroadcastsAndSurvivesOverlap) {
  on_each_backend([] {
    NDArray x = dirty({2, 3});
    x.copy_from(array_of({1, 2, 3}));
    EXPECT_TRUE(holds(x, {1, 2, 3, 1, 2, 3}));

    const NDArray line = arange(0, 6);
    slice(line, 0, 1, 6).copy_from(slice(line, 0, 0, 5));
    EXPECT_TRUE(holds(line, {0, 0, 1, 2, 3, 4}));

    NDArray square = reshape(arange(0, 4), {2, 2});
    square.copy_from(transpose(square));
    EXPECT_TRUE(holds(square, {0, 2, 1, 3}));
  });
}

TEST(Borrow, SharesTheCallersMemory) {
  std::array<float, 6> memory = {0, 1, 2, 3, 4, 5};
  NDArray x = borrow(memory.data(), {2, 2}, {.strides = {1, 3}});
  memory[0] = 9;
  EXPECT_TRUE(holds(x, {9, 3, 1, 4}));
  x.fill(7);
  EXPECT_EQ(memory, (std::array<float, 6>{7, 7, 2, 7, 7, 5}));

  NDArray fixed = borrow(std::as_const(memory).data(), {6});
  EXPECT_TRUE(throws([&] { fixed.fill(0); }, "read-only"));
  EXPECT_TRUE(throws([&] { slice(fixed, 0, 1, 2).mutable_data<float>(); }, "read-only"));
  EXPECT_TRUE(throws([&] { borrow(memory.data(), {2}, {.strides = {-1}}); }, "negative"));
  EXPECT_TRUE(throws([&] { borrow(nullptr, {2}, DType::f32); }, "null"));
}

TEST(Borrow, TwoLoansOfOneMemoryMayOverlapInACall) {
  on_each_backend([] {
    std::array<float, 5> memory = {1, 2, 3, 4, 5};
    relu(borrow(memory.data(), {4}), borrow(memory.data() + 1, {4}));
    EXPECT_EQ(memory, (std::array<float, 5>{1, 1, 2, 3, 4}));
  });
}

TEST(Borrow, HoldsTheOwnerUntilTheLastViewGoes) {
  auto memory = std::make_shared<std::array<float, 4>>();
  NDArray view = slice(borrow(memory->data(), {4}, {.owner = memory}), 0, 1, 3);
  EXPECT_GT(memory.use_count(), 1);
  view = {};
  EXPECT_EQ(memory.use_count(), 1);
}

TEST(Print, ShowsTypeShapeAndAlignedValues) {
  EXPECT_EQ(to_string(array_of({1, -2.5, 30, NAN}, {2, 2})),
            "f32[2, 2]\n[[   1, -2.5],\n [  30,  nan]]");
  EXPECT_EQ(to_string(from_vector<bool>({true, false})), "bool[2] [ true, false]");
  EXPECT_EQ(to_string(full({}, 7, DType::i8)), "i8[] 7");
  EXPECT_EQ(to_string(zeros({0, 3})), "f32[0, 3] []");
  EXPECT_EQ(to_string(NDArray()), "undefined");
  EXPECT_EQ(to_string(arange(0, 1000)), "f32[1000] [  0,   1,   2, ..., 997, 998, 999]");
  const NDArray x = seeded({2, 17, 3, 5}, 1);
  for (const Arrangement arrangement : arrangements) {
    EXPECT_EQ(to_string(arranged(x, arrangement)), to_string(x)) << name_of(arrangement);
  }
}

TEST(NamedArrays, KeepOrderAndNameWhatIsMissing) {
  NamedArrays arrays{{"b", ones({1})}, {"a", zeros({1})}};
  arrays["c"] = full({1}, 2);
  arrays["b"] = full({1}, 3);
  EXPECT_EQ(arrays.names(), (std::vector<std::string>{"b", "a", "c"}));
  EXPECT_TRUE(holds(arrays.at("b"), {3}));
  EXPECT_TRUE(arrays.contains("a") && !arrays.contains("d"));
  EXPECT_TRUE(throws([&] { arrays.at("d"); }, "'d'", "b, a"));
  EXPECT_TRUE(throws([] { NamedArrays{{"a", ones({1})}, {"a", ones({1})}}; }, "twice"));
}

}  // namespace
}  // namespace tenon::testing
