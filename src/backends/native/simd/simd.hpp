#pragma once

// How a native kernel uses Highway, which compiles it once per instruction set:
//
//   #include "ops/softmax.hpp"                       every ordinary header comes first
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "backends/native/reduce/softmax.cpp"
//   #include <hwy/foreach_target.h>
//   #include <hwy/highway.h>
//
//   HWY_BEFORE_NAMESPACE();
//   namespace tenon::native::HWY_NAMESPACE { ... loops on raw pointers only ... }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   ... HWY_EXPORT(softmax_rows); the prepare function keeps HWY_DYNAMIC_POINTER(softmax_rows) ...
//   #endif
//
// finite.cpp is a short example.

#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {

/// Chooses the instruction set, no higher than ONEDNN_MAX_CPU_ISA allows.
Cpu::Vectors choose_simd_target();

/// Fills in what the native kernels can use.
void examine_cpu(Cpu& found);

}  // namespace tenon::native
