#include "core/pool.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "core/locks.hpp"
#include "core/platform/pages.hpp"

namespace tenon {
namespace {

constexpr size_t base_allowance = size_t{32} << 20;
constexpr size_t huge_page = size_t{2} << 20;

size_t round_to(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

char* begin_of(Block block) { return static_cast<char*>(block.data); }
char* end_of(Block block) { return begin_of(block) + block.bytes; }
size_t past_huge_page(const char* address) {
  return reinterpret_cast<uintptr_t>(address) % huge_page;
}

/// Whole huge pages, so that few faults and TLB entries cover them. The system maps from the top
/// down, so keeping the upper part makes one mapping adjoin the last.
Block map_block(size_t at_least) {
  const size_t bytes = round_to(at_least, huge_page);
  const size_t slack = huge_page - page_bytes();
  char* const first = static_cast<char*>(map_pages(bytes + slack));
  if (first == nullptr) return {};
  const size_t trail = past_huge_page(first + slack);
  char* const start = first + slack - trail;
  if (start > first) unmap_pages(first, start - first);
  if (trail > 0) unmap_pages(start + bytes, trail);
  prefer_huge_pages(start, bytes);
  return {start, bytes};
}

/// Unused ranges of pages. Neighbours merge and a range splits, so pages that held one size serve
/// any other. The array is fixed, so that nothing can fail and nothing is destroyed at exit.
class IdleRanges {
 public:
  size_t bytes() const { return bytes_; }

  /// The front of the smallest range that is large enough; null if there is none.
  Block take(size_t bytes) {
    Block* best = nullptr;
    for (Block& range : ranges()) {
      if (range.bytes >= bytes && (best == nullptr || range.bytes < best->bytes)) best = &range;
    }
    if (best == nullptr) return {};
    const Block range = remove(*best);
    append({begin_of(range) + bytes, range.bytes - bytes});
    return {range.data, bytes};
  }

  void put(Block block) {
    for (size_t i = count_; i-- > 0;) {
      const Block range = ranges_[i];
      if (end_of(range) != begin_of(block) && end_of(block) != begin_of(range)) continue;
      remove(ranges_[i]);
      block = {std::min(begin_of(range), begin_of(block)), block.bytes + range.bytes};
    }
    if (count_ == ranges_.size()) {
      const Block smallest = remove(*std::ranges::min_element(ranges(), {}, &Block::bytes));
      unmap_pages(smallest.data, smallest.bytes);
    }
    append(block);
  }

  /// Gives pages back to the system until at most `limit` bytes are left, and counts them.
  size_t shrink_to(size_t limit) {
    const size_t before = bytes_;
    while (bytes_ > limit) {
      const size_t excess = bytes_ - limit;
      const Block range = remove(*std::ranges::max_element(ranges(), {}, &Block::bytes));
      size_t kept = range.bytes - std::min(excess, range.bytes);
      kept -= std::min(kept, past_huge_page(begin_of(range) + kept));
      unmap_pages(begin_of(range) + kept, range.bytes - kept);
      append({range.data, kept});
    }
    return before - bytes_;
  }

 private:
  std::span<Block> ranges() { return {ranges_.data(), count_}; }

  void append(Block range) {
    if (range.bytes == 0) return;
    ranges_[count_++] = range;
    bytes_ += range.bytes;
  }

  Block remove(Block& range) {
    bytes_ -= range.bytes;
    return std::exchange(range, ranges_[--count_]);
  }

  std::array<Block, 1024> ranges_{};
  size_t count_ = 0;
  size_t bytes_ = 0;
};

/// Decides how many idle pages are worth keeping.
class Pool {
 public:
  Block take(size_t bytes) {
    Block block = idle_.take(bytes);
    if (block.data == nullptr) block = grow(bytes);
    in_use_ += block.bytes;
    most_in_use_ = std::max(most_in_use_, in_use_);
    return block;
  }

  void put(Block block) {
    in_use_ -= block.bytes;
    last_returned(block.bytes) = block.bytes;
    idle_.put(block);
    dropped_ += idle_.shrink_to(base_allowance + earned_);
  }

  void release() {
    idle_.shrink_to(0);
    returned_.fill(0);
    dropped_ = earned_ = 0;
    most_in_use_ = in_use_;
  }

  size_t idle_bytes() const { return idle_.bytes(); }

 private:
  Block grow(size_t bytes) {
    // Gaps between blocks in use need some room beyond the peak.
    const size_t peak = std::max(most_in_use_, in_use_ + bytes);
    const size_t ceiling = peak + base_allowance + std::min(earned_, peak / 8);
    learn_from_miss(bytes, ceiling);
    dropped_ += idle_.shrink_to(ceiling - in_use_ - bytes);
    Block fresh = map_block(bytes);
    if (fresh.data == nullptr) {
      idle_.shrink_to(0);
      fresh = map_block(bytes);
    }
    if (fresh.data == nullptr) return {};
    idle_.put(fresh);
    return idle_.take(bytes);
  }

  /// A size that comes back after pages were dropped earns room; a new size forfeits some.
  void learn_from_miss(size_t bytes, size_t ceiling) {
    if (last_returned(bytes) != bytes) {
      earned_ -= std::min(earned_, bytes);
      return;
    }
    const size_t regretted = std::min(dropped_, round_to(bytes, huge_page));
    dropped_ -= regretted;
    earned_ = std::min(earned_ + regretted, ceiling);
  }

  size_t& last_returned(size_t bytes) { return returned_[bytes % returned_.size()]; }

  IdleRanges idle_;
  std::array<size_t, 2039> returned_{};  ///< Sizes seen, in a table of prime length.
  size_t dropped_ = 0;
  size_t earned_ = 0;
  size_t in_use_ = 0;
  size_t most_in_use_ = 0;
};

constinit Pool pool;

}  // namespace

Block take_block(size_t bytes) {
  const size_t whole_pages = round_to(bytes, page_bytes());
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
