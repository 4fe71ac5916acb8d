// Vector code and the reference agree on the values at which dtypes wrap, saturate or overflow.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/suite.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Every byte, or else small numbers and those beside each power of two that matters.
NDArray edges_of(DType dtype) {
  if (size_of(dtype) == 1) {
    const int64_t first = dtype == DType::i8 ? -128 : 0;
    return arange(first, first + (dtype == DType::boolean ? 2 : 256), 1, DType::i32).astype(dtype);
  }
  if (is_floating(dtype)) {
    std::vector<double> values = {NAN};
    for (const double size :
         {0.0,  1e-30, 1e-4,  0.25,  0.5,   1.0,     1.5,    2.0,    2.5,    3.0,  7.0,
          30.0, 127.5, 255.5, 256.0, 700.0, 65504.0, 0x1p22, 0x1p31, 0x1p63, 1e30, HUGE_VAL})
      values.insert(values.end(), {size, -size});
    return array_of(values, {std::ssize(values)}, dtype);
  }
  std::vector<int64_t> values = {INT64_MIN, INT64_MIN + 1, INT64_MAX};
  for (const int power : {0, 1, 2, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 62}) {
    const int64_t size = int64_t{1} << power;
    values.insert(values.end(), {size - 1, size, size + 1, -size - 1, -size, 1 - size});
  }
  NDArray wide = empty({std::ssize(values)}, DType::i64);
  std::ranges::copy(values, wide.mutable_data<int64_t>());
  return wide.astype(dtype);
}

TEST_P(Operator, AgreesOnTheEdgesOfEveryDtype) {
  if (!row().is_formula) return;
  for (const DType dtype : row().dtypes) {
    SCOPED_TRACE(to_string(dtype));
    const NDArray edges = edges_of(dtype);
    Arrays inputs{edges};
    if (info().inputs.size() == 2) inputs.push_back(reshape(edges, {-1, 1}));
    const Attributes& attributes = row().cases.back().attributes;
    // Check mode holds each element to its own size, and integers to every digit.
    const Scope checked({.backend = Backend::native, .check = true});
    EXPECT_NO_THROW(call(info().name, inputs, attributes));
    std::ranges::reverse(inputs);
    EXPECT_NO_THROW(call(info().name, inputs, attributes));
    EXPECT_EQ(last_call().backend, Backend::native);
  }
}

TEST(Casts, AgreeOnTheEdgesOfEveryPairOfDtypes) {
  for (const DType from : all_dtypes) {
    const NDArray x = tile(edges_of(from), {67});
    for (const DType to : all_dtypes) {
      const NDArray expected = on_reference([&] { return x.astype(to); });
      on_each_backend([&] {
        EXPECT_TRUE(same(x.astype(to), expected)) << to_string(from) << " to " << to_string(to);
      });
    }
  }
}

TEST(Casts, KeepEveryHalfAndRoundTiesToEven) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    std::vector<uint16_t> bits(1 << 16);
    for (size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<uint16_t>(i);
    const NDArray halves = from_bytes(bits.data(), 2 * bits.size(), {std::ssize(bits)}, dtype);
    const NDArray wide = on_reference([&] { return halves.astype(DType::f32); });
    const NDArray ties = slice(wide, 0, 0, -1) * 0.5 + slice(wide, 0, 1, wide.size()) * 0.5;
    const NDArray rounded = on_reference([&] { return ties.astype(dtype); });
    const Scope native({.backend = Backend::native});
    EXPECT_TRUE(same(halves.astype(DType::f32), wide));
    EXPECT_TRUE(same(wide.astype(dtype), halves));
    EXPECT_TRUE(same(ties.astype(dtype), rounded));
  }
}

TEST(Products, OfIntegersWrapInEveryLayout) {
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16, DType::i32, DType::u32,
                            DType::i64, DType::u64}) {
    const NDArray a = tile(edges_of(dtype), {5, 1});
    const NDArray b = flip(transpose(tile(edges_of(dtype), {9, 1})), {0});
    const NDArray expected = on_reference([&] { return matmul(a, b); });
    for (const Arrangement left : {Arrangement::row_major, Arrangement::transposed}) {
      for (const Arrangement right : {Arrangement::row_major, Arrangement::transposed})
        EXPECT_TRUE(same(matmul(arranged(a, left), arranged(b, right)), expected));
    }
  }
}

}  // namespace
}  // namespace tenon::testing
