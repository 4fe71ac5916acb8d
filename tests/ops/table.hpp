#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenon/creation.hpp"
#include "tenon/registry.hpp"

// The operator table: one row per registered operator, in tests/ops/rows/<family>.cpp. The generic
// suites do the rest, and an operator without a row fails.

namespace tenon::testing {

/// How to make one input. Elements are seeded and varied.
struct Input {
  Shape shape;
  /// Uniform in [low, high), integers for an integer dtype.
  double low = -2;
  double high = 2;
  /// If empty, the suites try each of the row's dtypes.
  std::optional<DType> dtype = {};
  /// If defined, these are the elements, cast to the dtype.
  NDArray values = {};
  bool absent = false;
  /// False keeps finite differences away, as from a learning rate or a running statistic.
  bool differentiate = true;
};

/// An optional input that is left out.
inline Input absent() { return {.absent = true}; }

/// i64 values in [0, count).
inline Input indices(const Shape& shape, int64_t count) {
  return {shape, 0, static_cast<double>(count), DType::i64};
}

/// Exactly this array, in its own dtype.
inline Input exactly(const NDArray& values) {
  return {.shape = values.shape(), .dtype = values.dtype(), .values = values};
}

/// A valid call.
struct Case {
  std::vector<Input> inputs;
  Attributes attributes = {};
  /// Whether oneDNN, asked first, must take it in f32 with row-major or channels-last inputs, on
  /// any x86 CPU with AVX2. The native backend must take every case.
  bool on_onednn = true;
  /// The manual says that integers may run on the reference here.
  bool integers_may_fall = false;
};

/// A call that must throw a tenon::Error whose message has the operator's name and `message`.
struct BadCase {
  std::vector<Input> inputs;
  Attributes attributes;
  std::string message;
};

inline const std::vector<DType> floats = {DType::f32, DType::f64, DType::bf16, DType::f16};
inline const std::vector<DType> numbers = {DType::f32, DType::f64, DType::bf16, DType::f16,
                                           DType::i8,  DType::u8,  DType::i32,  DType::i64,
                                           DType::i16, DType::u16, DType::u32,  DType::u64};
inline const std::vector<DType> all_dtypes = {
    DType::f32, DType::f64,     DType::bf16, DType::f16, DType::i8,  DType::u8, DType::i32,
    DType::i64, DType::boolean, DType::i16,  DType::u16, DType::u32, DType::u64};

struct Row {
  std::string op;
  /// Small, with sizes that straddle the vector width, and one large enough for two threads.
  std::vector<Case> cases;
  /// At least one.
  std::vector<BadCase> bad_cases;
  /// The first is the one that the backend assertions use.
  std::vector<DType> dtypes = floats;
  /// False where NaN and infinity in an input are an error or have no defined result.
  bool takes_non_finite = true;
  /// A formula of one or two arrays, which is tried on the edges of each dtype as well.
  bool is_formula = false;
};

/// Adds rows while the program starts: `const AddRows added([] { return std::vector<Row>{...}; });`
struct AddRows {
  explicit AddRows(std::vector<Row> (*make)());
};

/// Every row, in order of name.
const std::vector<Row>& table();

}  // namespace tenon::testing
