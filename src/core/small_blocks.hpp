#pragma once

#include <cstddef>

// Memory too small for whole pages. glibc's per-thread cache ends at 1 KiB, and beyond it each
// malloc and free takes a lock and searches bins, so the last few blocks of each size are kept.

namespace tenon {

/// At least `bytes` bytes from malloc; null if the system has none.
void* take_small_block(size_t bytes);

/// `bytes` is what the block was taken with.
void return_small_block(void* block, size_t bytes) noexcept;

void release_small_blocks();

}  // namespace tenon
