#include "core/pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/locks.hpp"

namespace tenon {
namespace {

constexpr size_t base_allowance = size_t{32} << 20;
constexpr size_t huge_page = size_t{2} << 20;

size_t round_to(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Large blocks start on a huge page, so that few faults and TLB entries cover them.
void* map_pages(size_t bytes) {
  const size_t slack = bytes >= huge_page ? huge_page : 0;
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) & (huge_page - 1);
  char* const start = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + bytes, slack - lead);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

/// Fixed arrays, so that returning a block cannot fail and nothing is destroyed at exit.
class Pool {
 public:
  Block take(size_t bytes) {
    Block block = take_idle(bytes);
    if (block.data == nullptr) {
      learn_from_miss(bytes);
      const size_t ceiling = std::max(most_in_use_, in_use_ + bytes) + base_allowance;
      shrink_to(ceiling - in_use_ - bytes);
      block = {map_pages(bytes), bytes};
    }
    if (block.data == nullptr) {
      shrink_to(0);
      block.data = map_pages(bytes);
    }
    if (block.data != nullptr) in_use_ += block.bytes;
    most_in_use_ = std::max(most_in_use_, in_use_);
    return block;
  }

  void put(Block block) {
    in_use_ -= block.bytes;
    if (idle_count_ == idle_.size()) drop_oldest();
    idle_[idle_count_++] = block;
    idle_bytes_ += block.bytes;
    shrink_to(base_allowance + earned_);
  }

  void release() {
    shrink_to(0);
    dropped_.fill(0);
    earned_ = 0;
    most_in_use_ = in_use_;
  }

  size_t idle_bytes() const { return idle_bytes_; }

 private:
  /// The best fit within an eighth; of equals the latest, which is likeliest to be in cache.
  Block take_idle(size_t bytes) {
    Block* best = nullptr;
    for (size_t i = idle_count_; i-- > 0 && (best == nullptr || best->bytes != bytes);) {
      Block& block = idle_[i];
      const bool fits = block.bytes >= bytes && block.bytes - bytes <= bytes / 8;
      if (fits && (best == nullptr || block.bytes < best->bytes)) best = &block;
    }
    return best == nullptr ? Block{} : remove(best);
  }

  Block remove(Block* block) {
    const Block removed = *block;
    std::copy(block + 1, idle_.data() + idle_count_--, block);
    idle_bytes_ -= removed.bytes;
    return removed;
  }

  /// A size that was dropped and is wanted again earns room; any other size forfeits some.
  void learn_from_miss(size_t bytes) {
    auto* const dropped = std::ranges::find(dropped_, bytes);
    if (dropped == dropped_.end()) {
      earned_ -= std::min(earned_, bytes);
    } else {
      *dropped = 0;
      earned_ = std::min(earned_ + bytes, most_in_use_);
    }
  }

  void drop_oldest() {
    const Block block = remove(idle_.data());
    munmap(block.data, block.bytes);
    dropped_[drops_++ % dropped_.size()] = block.bytes;
  }

  void shrink_to(size_t bytes) {
    while (idle_bytes_ > bytes) drop_oldest();
  }

  std::array<Block, 1024> idle_{};  ///< The oldest first.
  size_t idle_count_ = 0;
  size_t idle_bytes_ = 0;
  std::array<size_t, 512> dropped_{};  ///< The sizes of the blocks last given back.
  size_t drops_ = 0;
  size_t earned_ = 0;
  size_t in_use_ = 0;
  size_t most_in_use_ = 0;
};

constinit Pool pool;

}  // namespace

Block take_block(size_t bytes) {
  const size_t whole_pages = round_to(bytes, getpagesize());
  const Lock lock(Guarded::pool);
  return pool.take(whole_pages);
}

void return_block(Block block) noexcept {
  const Lock lock(Guarded::pool);
  pool.put(block);
}

void release_idle_blocks() {
  const Lock lock(Guarded::pool);
  pool.release();
}

size_t idle_block_bytes() {
  const Lock lock(Guarded::pool);
  return pool.idle_bytes();
}

}  // namespace tenon
