#pragma once

#include "tenon/dtype.hpp"

// Plain loops work on short stretches of double or int64_t, and so are compiled twice rather than
// once per dtype.

namespace tenon::native {

/// The length of such a stretch.
inline constexpr int64_t wide_count = 256;

/// Reads `count` elements of `dtype` that lie `step` apart.
template <class Wide>
void widen(DType dtype, const void* from, int64_t step, int64_t count, Wide* to);

/// Writes `count` elements of `dtype` that lie `step` apart.
template <class Wide>
void narrow(const Wide* from, int64_t count, DType dtype, void* to, int64_t step);

inline const void* advanced(const void* data, int64_t elements, DType dtype) {
  return static_cast<const std::byte*>(data) + elements * static_cast<int64_t>(size_of(dtype));
}
inline void* advanced(void* data, int64_t elements, DType dtype) {
  return static_cast<std::byte*>(data) + elements * static_cast<int64_t>(size_of(dtype));
}

}  // namespace tenon::native
