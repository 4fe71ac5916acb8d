#pragma once

#include <cstdint>

// A thread's floating-point control register: its rounding, and what it does with denormals.

namespace tenon {

#if defined(__x86_64__)
inline constexpr uint64_t flush_bits = 0x8040;  // Flush to zero, and denormals are zero.
inline uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
inline constexpr uint64_t flush_bits = uint64_t{1} << 24;
inline uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Tenon runs on x86-64 and aarch64"
#endif

}  // namespace tenon
