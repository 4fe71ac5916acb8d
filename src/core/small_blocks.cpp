#include "core/small_blocks.hpp"

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/sanitizers.hpp"

namespace tenon {
namespace {

constexpr size_t step = 1024;
/// AddressSanitizer must see every allocation.
constexpr size_t most_steps = has_address_sanitizer ? 0 : 32;

using Shelf = std::array<std::atomic<void*>, 2>;

/// Idle blocks by their size in steps, which comes to about 1 MiB at most.
constinit std::array<Shelf, most_steps + 1> shelves{};

size_t steps_for(size_t bytes) { return (bytes + step - 1) / step; }

bool is_kept(size_t bytes) { return bytes > step && bytes <= most_steps * step; }

}  // namespace

void* take_small_block(size_t bytes) {
  if (!is_kept(bytes)) return std::malloc(bytes);
  for (std::atomic<void*>& slot : shelves[steps_for(bytes)]) {
    if (void* block = slot.exchange(nullptr)) return block;
  }
  return std::malloc(steps_for(bytes) * step);
}

void return_small_block(void* block, size_t bytes) noexcept {
  if (is_kept(bytes)) {
    for (std::atomic<void*>& slot : shelves[steps_for(bytes)]) {
      block = slot.exchange(block);
      if (block == nullptr) return;
    }
  }
  std::free(block);
}

void release_small_blocks() {
  for (Shelf& shelf : shelves) {
    for (std::atomic<void*>& slot : shelf) std::free(slot.exchange(nullptr));
  }
}

}  // namespace tenon
