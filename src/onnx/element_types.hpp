#pragma once

#include <optional>
#include <string>

#include "tenon/ndarray.hpp"

namespace tenon::onnx {

/// The dtype for one of ONNX's element types, if Tenon has it.
std::optional<DType> find_dtype(int64_t type);
/// As above; throws Unsupported if it has not.
DType to_dtype(int64_t type);
/// ONNX's number for a dtype.
int element_type(DType dtype);
/// Tenon's name for the type if it has one, else ONNX's.
std::string element_type_name(int64_t type);

/// Integers of fewer than eight bits. A file packs them, and an array has a byte for each.
struct NarrowType {
  int64_t lowest() const { return held == DType::i8 ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bits) - 1; }
  /// The low bits of integers, as values of this type.
  NDArray wrapped(const NDArray& x) const;
  /// The first `count` values of each row of u8 [..., bytes], in which the low bits come first.
  NDArray unpacked(const NDArray& bytes, int64_t count) const;

  int64_t bits = 4;
  DType held = DType::u8;
};

std::optional<NarrowType> find_narrow_type(int64_t type);

}  // namespace tenon::onnx
