#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "tenon/memory.hpp"

namespace tenon {

inline constexpr size_t buffer_alignment = 64;

/// Keeps memory alive and points at its first byte.
using Buffer = std::shared_ptr<std::byte>;

/// What a buffer is for, as far as the statistics care.
enum class Purpose : uint8_t { elements, packed_weight };

/// Aligned memory with any contents, which returns to the pool; throws OutOfMemory.
Buffer allocate_buffer(size_t bytes, Purpose purpose = Purpose::elements);

/// Memory that someone else owns, which counts as live for as long as the result is held.
Buffer counted_buffer(std::byte* data, size_t bytes);

/// Counts, for as long as it lives, memory that a compiled function holds on the heap.
class ProgramBytes {
 public:
  explicit ProgramBytes(size_t bytes = 0);
  ProgramBytes(ProgramBytes&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  ProgramBytes& operator=(ProgramBytes&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~ProgramBytes();

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_;
};

template <class List>
size_t bytes_in(const List& list) {
  return list.capacity() * sizeof(list[0]);
}

/// The part of `set_allocator` that concerns new buffers.
void replace_allocator(Allocator allocator);

/// Gives the pool's idle memory back to the operating system and restarts the peak.
void release_pool();

/// Makes the allocation after the next `count` fail, once. For tests of recovery; -1 cancels.
void fail_allocation_after(int64_t count);

}  // namespace tenon
