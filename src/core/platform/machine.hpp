#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// What the operating system tells of the machine and of this process.

namespace tenon {

/// The bytes of one core's data caches; 0 where the system does not tell.
struct CacheSizes {
  int64_t first = 0;
  int64_t second = 0;
  int64_t last = 0;
};

CacheSizes cache_sizes();

/// The bytes of memory and swap together.
uint64_t memory_bytes();

/// The CPU's name, and its features as Linux spells them, separated by spaces.
std::string cpu_name();
std::string cpu_flags();

#if defined(__aarch64__)
struct ArmFeatures {
  bool dotprod;
  bool i8mm;
};

ArmFeatures arm_features();
#endif

/// Whether the process was forked and has started no other program since.
bool was_forked_without_exec();

}  // namespace tenon
