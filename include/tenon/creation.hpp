#pragma once

#include <concepts>

#include "tenon/ndarray.hpp"

namespace tenon {

namespace detail {
TENON_API NDArray repeated(const NDArray& scalar, const Shape& shape);
TENON_API NDArray integer_range(int64_t start, int64_t stop, int64_t step);
TENON_API NDArray unsigned_range(uint64_t start, uint64_t stop, int64_t step);
}  // namespace detail

/// A row-major array whose elements are yet to be written.
TENON_API NDArray empty(const Shape& shape, DType dtype = DType::f32);

/// An array of `shape` with every element `value`.
TENON_API NDArray full(const Shape& shape, double value, DType dtype = DType::f32);

/// As above, keeping every digit in i64 and u64.
template <WideInteger T>
NDArray full(const Shape& shape, T value, DType dtype = DType::f32) {
  return detail::repeated(
      detail::integer_scalar(static_cast<int64_t>(value), std::is_signed_v<T>, dtype), shape);
}

/// An array of `shape` with every element 0.
TENON_API NDArray zeros(const Shape& shape, DType dtype = DType::f32);

/// An array of `shape` with every element 1.
TENON_API NDArray ones(const Shape& shape, DType dtype = DType::f32);

/// The vector start, start + step, ... that ends before `stop`.
TENON_API NDArray arange(double start, double stop, double step = 1, DType dtype = DType::f32);

/// As above, keeping every digit in i64 and u64.
template <std::integral Start, std::integral Stop, std::integral Step>
NDArray arange(Start start, Stop stop, Step step, DType dtype) {
  if (dtype == DType::u64 && static_cast<double>(start) >= 0 && static_cast<double>(stop) >= 0) {
    return detail::unsigned_range(static_cast<uint64_t>(start), static_cast<uint64_t>(stop),
                                  static_cast<int64_t>(step));
  }
  if (dtype != DType::i64) {
    return arange(static_cast<double>(start), static_cast<double>(stop), static_cast<double>(step),
                  dtype);
  }
  return detail::integer_range(static_cast<int64_t>(start), static_cast<int64_t>(stop),
                               static_cast<int64_t>(step));
}

/// A copy of `bytes` bytes that hold the elements of `shape` in row-major order.
TENON_API NDArray from_bytes(const void* data, size_t bytes, const Shape& shape, DType dtype);

/// A copy of `values`, taken in row-major order.
template <class T>
NDArray from_vector(const std::vector<T>& values, const Shape& shape) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return from_bytes(bytes.data(), bytes.size(), shape, DType::boolean);
  } else {
    return from_bytes(values.data(), values.size() * sizeof(T), shape, dtype_of<T>());
  }
}

/// A copy of `values` with one axis.
template <class T>
NDArray from_vector(const std::vector<T>& values) {
  return from_vector(values, {static_cast<int64_t>(values.size())});
}

struct BorrowOptions {
  Dims strides = {};                       ///< In elements, none negative; row-major if empty.
  std::shared_ptr<const void> owner = {};  ///< Released when the last view of the memory goes.
  bool read_only = false;                  ///< Tenon refuses to write; the lender still may.
};

/// An array over the caller's memory, which must outlive it and may be written between calls.
TENON_API NDArray borrow(void* data, const Shape& shape, DType dtype,
                         const BorrowOptions& options = {});

/// As above, with the dtype taken from the pointer; a pointer to const gives a read-only array.
template <class T>
NDArray borrow(T* data, const Shape& shape, BorrowOptions options = {}) {
  using Element = std::remove_const_t<T>;
  options.read_only |= std::is_const_v<T>;
  return borrow(const_cast<Element*>(data), shape, dtype_of<Element>(), options);
}

}  // namespace tenon
