#include "core/buffer.hpp"

#include <algorithm>
#include <atomic>
#include <new>

#include "core/errors.hpp"
#include "core/locks.hpp"
#include "core/platform/pages.hpp"
#include "core/pool.hpp"
#include "core/sanitizers.hpp"
#include "core/small_blocks.hpp"

namespace tenon {
namespace {

/// Below this, whole pages would waste too much. AddressSanitizer must see every allocation.
constexpr size_t smallest_pooled = has_address_sanitizer ? SIZE_MAX : size_t{32} << 10;

constexpr auto relaxed = std::memory_order_relaxed;

constinit std::atomic<size_t> live_bytes = 0;
constinit std::atomic<size_t> peak_bytes = 0;
constinit std::atomic<size_t> packed_bytes = 0;
constinit std::atomic<size_t> program_bytes = 0;
constinit std::atomic<uint64_t> allocations = 0;
constinit std::atomic<uint64_t> weights_packed = 0;
constinit std::atomic<int64_t> until_failure = -1;

using AllocatorPointer = std::shared_ptr<const Allocator>;

constinit std::atomic<bool> has_hosts_allocator = false;

/// Never destroyed, so that calls work during static destruction. Needs the settings lock.
AllocatorPointer& hosts_allocator() {
  static auto* const instance = new AllocatorPointer;
  return *instance;
}

AllocatorPointer current_allocator() {
  if (!has_hosts_allocator.load(relaxed)) return nullptr;
  const Lock lock(Guarded::settings);
  return hosts_allocator();
}

Block take_from(const Allocator& allocator, size_t bytes) {
  Block block{nullptr, std::max<size_t>(bytes, 1)};
  try {
    block.data = allocator.allocate(block.bytes, buffer_alignment);
  } catch (const std::bad_alloc&) {
    return {};
  }
  if (reinterpret_cast<uintptr_t>(block.data) % buffer_alignment == 0) return block;
  allocator.deallocate(block.data, block.bytes, buffer_alignment);
  fail("the allocator gave memory that is not aligned to ", buffer_alignment, " bytes");
}

void count_allocation(size_t bytes) {
  allocations.fetch_add(1, relaxed);
  const size_t live = live_bytes.fetch_add(bytes, relaxed) + bytes;
  size_t peak = peak_bytes.load(relaxed);
  while (live > peak && !peak_bytes.compare_exchange_weak(peak, live, relaxed)) continue;
}

/// Owns the memory behind a Buffer.
class Allocation {
 public:
  Allocation(size_t bytes, Purpose purpose) : bytes_(bytes), purpose_(purpose) {
    if (until_failure.load(relaxed) < 0 || until_failure.fetch_sub(1) != 0) {
      if (allocator_)
        block_ = take_from(*allocator_, bytes);
      else if (bytes >= smallest_pooled)
        block_ = take_block(bytes);
      else
        block_.data = take_small_block(bytes + buffer_alignment);
    }
    require<OutOfMemory>(block_.data != nullptr, "out of memory: cannot allocate ", bytes,
                         " bytes");
    count_allocation(bytes);
    if (purpose == Purpose::packed_weight) {
      packed_bytes.fetch_add(bytes, relaxed);
      weights_packed.fetch_add(1, relaxed);
    }
  }

  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation() {
    live_bytes.fetch_sub(bytes_, relaxed);
    if (purpose_ == Purpose::packed_weight) packed_bytes.fetch_sub(bytes_, relaxed);
    if (allocator_)
      allocator_->deallocate(block_.data, block_.bytes, buffer_alignment);
    else if (bytes_ >= smallest_pooled)
      return_block(block_);
    else
      return_small_block(block_.data, bytes_ + buffer_alignment);
  }

  std::byte* aligned() const {
    const auto address = reinterpret_cast<uintptr_t>(block_.data);
    return static_cast<std::byte*>(block_.data) + (-address & (buffer_alignment - 1));
  }

 private:
  AllocatorPointer allocator_ = current_allocator();
  Block block_;
  size_t bytes_;
  Purpose purpose_;
};

}  // namespace

Buffer allocate_buffer(size_t bytes, Purpose purpose) {
  require<OutOfMemory>(bytes <= PTRDIFF_MAX / 2, "out of memory: cannot allocate ", bytes,
                       " bytes");
  auto allocation = std::make_shared<Allocation>(bytes, purpose);
  std::byte* const data = allocation->aligned();
  return {std::move(allocation), data};
}

Buffer counted_buffer(std::byte* data, size_t bytes) {
  count_allocation(bytes);
  return {data, [bytes](std::byte* /*data*/) { live_bytes.fetch_sub(bytes, relaxed); }};
}

ProgramBytes::ProgramBytes(size_t bytes) : bytes_(bytes) {
  program_bytes.fetch_add(bytes, relaxed);
}

ProgramBytes::~ProgramBytes() { program_bytes.fetch_sub(bytes_, relaxed); }

void replace_allocator(Allocator allocator) {
  require(!allocator.allocate == !allocator.deallocate,
          "set_allocator: needs both allocate and deallocate, or neither");
  AllocatorPointer shared =
      allocator.allocate ? std::make_shared<const Allocator>(std::move(allocator)) : nullptr;
  AllocatorPointer& current = hosts_allocator();
  const Lock lock(Guarded::settings);
  current.swap(shared);
  has_hosts_allocator = current != nullptr;
}

void release_pool() {
  release_idle_blocks();
  release_small_blocks();
  peak_bytes = live_bytes.load();
  trim_heap();
}

void fail_allocation_after(int64_t count) { until_failure = count; }

MemoryStats memory_stats() {
  return {.live_bytes = live_bytes,
          .peak_bytes = peak_bytes,
          .pooled_bytes = idle_block_bytes(),
          .packed_bytes = packed_bytes,
          .allocations = allocations,
          .weights_packed = weights_packed,
          .program_bytes = program_bytes};
}

}  // namespace tenon
