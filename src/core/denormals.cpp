#include "core/denormals.hpp"

#include <cstdint>

#include "core/parallel.hpp"

namespace tenon {
namespace {

#if defined(__x86_64__)
constexpr uint64_t flush_bits = 0x8040;  // Flush to zero, and denormals are zero.
uint64_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t flush_bits = uint64_t{1} << 24;
uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Tenon runs on x86-64 and aarch64"
#endif

thread_local uint64_t saved_mode = 0;
thread_local int depth = 0;

}  // namespace

DenormalGuard::DenormalGuard(bool flush) {
  if (!flush) return;
  threads_ = available_threads();
  parallel(threads_, [](int /*thread*/, int /*team*/) {
    if (depth++ > 0) return;
    saved_mode = read_mode();
    write_mode(saved_mode | flush_bits);
  });
}

DenormalGuard::~DenormalGuard() {
  if (threads_ == 0) return;
  parallel(threads_, [](int /*thread*/, int /*team*/) {
    // A worker that started meanwhile inherited the mode of the thread that started it.
    if (depth == 0)
      write_mode(read_mode() & ~flush_bits);
    else if (--depth == 0)
      write_mode(saved_mode);
  });
}

}  // namespace tenon
