#pragma once

#include <cstdint>

// These losses compute in f64 and touch few elements, so one loop serves f32 and f64 arrays.

namespace tenon::native {

inline double read_real(const void* reals, bool is_f64, int64_t position) {
  return is_f64 ? static_cast<const double*>(reals)[position]
                : static_cast<const float*>(reals)[position];
}

inline void write_real(void* reals, bool is_f64, int64_t position, double value) {
  if (is_f64)
    static_cast<double*>(reals)[position] = value;
  else
    static_cast<float*>(reals)[position] = static_cast<float>(value);
}

}  // namespace tenon::native
