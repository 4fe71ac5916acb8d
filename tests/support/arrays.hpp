#pragma once

#include <string_view>
#include <vector>

#include "tenon/creation.hpp"

namespace tenon::testing {

/// Varied elements, uniform in [low, high); whole numbers that the dtype can hold if it is
/// integral.
NDArray seeded(const Shape& shape, uint64_t seed, DType dtype = DType::f32, double low = -2,
               double high = 2);

/// A row-major array of these values. Without a shape it has one axis.
NDArray array_of(const std::vector<double>& values, const Shape& shape, DType dtype = DType::f32);
NDArray array_of(const std::vector<double>& values);

/// An array that shows every element left unwritten: NaN, or 99 if the dtype is integral.
NDArray dirty(const Shape& shape, DType dtype = DType::f32);

/// The elements of any dtype in row-major order. The array keeps its layout.
std::vector<double> values_of(const NDArray& array);

/// A way for an array to lie in memory.
enum class Arrangement : uint8_t {
  row_major,
  channels_last,
  blocked_8,
  blocked_16,
  strided,     ///< Every other element of a larger array.
  offset,      ///< Contiguous, but not aligned.
  transposed,  ///< The first axis varies fastest.
};

inline const std::vector<Arrangement> arrangements = {
    Arrangement::row_major,  Arrangement::channels_last, Arrangement::blocked_8,
    Arrangement::blocked_16, Arrangement::strided,       Arrangement::offset,
    Arrangement::transposed};

std::string_view name_of(Arrangement arrangement);

/// A copy with storage of its own, row-major if its rank is too low for the arrangement.
///
/// A strided or offset copy is a view of a dirty array, which `surroundings` receives if given.
NDArray arranged(const NDArray& array, Arrangement arrangement, NDArray* surroundings = nullptr);

/// The same for each array; undefined ones stay so.
Arrays arranged(const Arrays& arrays, Arrangement arrangement);

}  // namespace tenon::testing
