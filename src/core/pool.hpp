#pragma once

#include <cstddef>

// Large blocks of pages. Fresh pages cost a fault and a clearing each, so freed blocks are kept:
// 32 MiB of them, and more only for sizes that keep coming back, as in a training loop. Blocks in
// use and idle ones together never exceed the most that was in use by more than those 32 MiB and,
// in such a loop, an eighth.

namespace tenon {

struct Block {
  void* data = nullptr;
  size_t bytes = 0;
};

/// At least `bytes` bytes, page-aligned; null if the system has none.
Block take_block(size_t bytes);

void return_block(Block block) noexcept;

void release_idle_blocks();

size_t idle_block_bytes();

}  // namespace tenon
