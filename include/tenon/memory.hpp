#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "tenon/export.hpp"

namespace tenon {

/// The state of the process's kernel cache. Counts run from the start of the process.
struct CacheStats {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t evictions = 0;
  size_t entries = 0;
  size_t bytes = 0;
};

TENON_API CacheStats cache_stats();

/// Drops every cached kernel, oneDNN's included. Calls in progress finish unharmed.
TENON_API void clear_cache();

/// The bounds of the kernel cache. A field that is left empty keeps its value.
struct CacheLimits {
  std::optional<size_t> bytes = {};           ///< `TENON_CACHE_BYTES`; 0 turns the cache off.
  std::optional<size_t> entries = {};         ///< 0 turns the cache off.
  std::optional<size_t> onednn_entries = {};  ///< The primitives in oneDNN's own cache.
};

TENON_API void set_cache_limits(const CacheLimits& limits);
/// The present bounds, with every field filled in.
TENON_API CacheLimits cache_limits();
inline void set_cache_bytes(size_t bytes) { set_cache_limits({.bytes = bytes}); }

/// The memory that Tenon holds for elements.
struct MemoryStats {
  size_t live_bytes = 0;        ///< Arrays, packed weights and scratch in use.
  size_t peak_bytes = 0;        ///< The most live bytes since `release_memory`.
  size_t pooled_bytes = 0;      ///< Freed, and kept for reuse.
  size_t packed_bytes = 0;      ///< The part of the live bytes that is packed weights.
  uint64_t allocations = 0;     ///< Buffers handed out so far, from the pool or not.
  uint64_t weights_packed = 0;  ///< Times that a weight was reordered for a kernel so far.
  size_t program_bytes = 0;     ///< The graphs and steps of compiled functions; not in live bytes.
};

TENON_API MemoryStats memory_stats();

/// A source of memory for arrays, packed weights, arenas and scratch. Both functions are called
/// from any thread, and must not call Tenon.
struct Allocator {
  /// Gives null, or throws std::bad_alloc, if it has no room. `bytes` is never 0.
  std::function<void*(size_t bytes, size_t alignment)> allocate = {};
  /// Takes back what `allocate` gave for the same arguments. It must not throw.
  std::function<void(void* data, size_t bytes, size_t alignment)> deallocate = {};
};

/// Takes all such memory from `allocator` from now on, and pools none of it; an empty one restores
/// Tenon's pool. Memory in use goes back to where it came from.
TENON_API void set_allocator(Allocator allocator);

/// Clears the cache and returns pooled buffers and scratch to the operating system.
TENON_API void release_memory();

}  // namespace tenon
