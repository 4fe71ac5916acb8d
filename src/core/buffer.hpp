#pragma once

#include <cstddef>
#include <memory>

#include "tenon/memory.hpp"

namespace tenon {

inline constexpr size_t buffer_alignment = 64;

/// Keeps memory alive and points at its first byte.
using Buffer = std::shared_ptr<std::byte>;

/// What a buffer is for, as far as the statistics care.
enum class Purpose : uint8_t { elements, packed_weight };

/// Aligned memory with any contents, which returns to the pool; throws OutOfMemory.
Buffer allocate_buffer(size_t bytes, Purpose purpose = Purpose::elements);

/// The part of `set_allocator` that concerns new buffers.
void replace_allocator(Allocator allocator);

/// Gives the pool's idle memory back to the operating system and restarts the peak.
void release_pool();

/// Makes the allocation after the next `count` fail, once. For tests of recovery; -1 cancels.
void fail_allocation_after(int64_t count);

}  // namespace tenon
