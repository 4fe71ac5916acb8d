#include "compile/arena.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/locks.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cache.hpp"

namespace tenon {
namespace {

size_t padded(size_t bytes) { return round_up(static_cast<int64_t>(bytes), buffer_alignment); }

/// The free ranges of an arena that grows at its end.
class Gaps {
 public:
  size_t size() const { return size_; }

  /// The smallest gap that fits, or else the end, where a last gap counts towards the need.
  size_t take(size_t bytes) {
    Pair gap{size_, 0};
    if (const auto fit = std::ranges::lower_bound(by_size_, Pair{bytes, 0}); fit != by_size_.end())
      gap = {fit->second, fit->first};
    else if (!by_offset_.empty() && by_offset_.back().first + by_offset_.back().second == size_)
      gap = by_offset_.back();
    const auto [offset, room] = gap;
    if (room > 0) remove(gap);
    if (room > bytes) insert({offset + bytes, room - bytes});
    size_ = std::max<size_t>(
        size_, checked_add(static_cast<int64_t>(offset), static_cast<int64_t>(bytes)));
    return offset;
  }

  void give(size_t offset, size_t bytes) {
    const auto next = std::ranges::lower_bound(by_offset_, Pair{offset, 0});
    const Pair after = next != by_offset_.end() ? *next : Pair{};
    const Pair before = next != by_offset_.begin() ? *std::prev(next) : Pair{};
    Pair gap{offset, bytes};
    if (after.first == offset + bytes) {
      remove(after);
      gap.second += after.second;
    }
    if (before.second > 0 && before.first + before.second == offset) {
      remove(before);
      gap = {before.first, before.second + gap.second};
    }
    insert(gap);
  }

 private:
  using Pair = std::pair<size_t, size_t>;

  void insert(const Pair& gap) {
    const Pair swapped{gap.second, gap.first};
    by_offset_.insert(std::ranges::lower_bound(by_offset_, gap), gap);
    by_size_.insert(std::ranges::lower_bound(by_size_, swapped), swapped);
  }

  void remove(const Pair& gap) {
    by_offset_.erase(std::ranges::lower_bound(by_offset_, gap));
    by_size_.erase(std::ranges::lower_bound(by_size_, Pair{gap.second, gap.first}));
  }

  // There are seldom more than a few, so sorted vectors beat trees.
  std::vector<Pair> by_offset_;  ///< Offsets and sizes.
  std::vector<Pair> by_size_;    ///< Sizes and offsets.
  size_t size_ = 0;
};

/// Those that are not empty, by counting.
std::vector<Tenancy*> sorted_by(size_t Tenancy::* step, std::vector<Tenancy>& tenancies) {
  std::vector<uint32_t> starts(1);
  for (const Tenancy& tenancy : tenancies) {
    if (tenancy.bytes == 0) continue;
    if (starts.size() < tenancy.*step + 2) starts.resize(2 * (tenancy.*step + 1));
    ++starts[tenancy.*step + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Tenancy*> sorted(starts.back());
  for (Tenancy& tenancy : tenancies) {
    if (tenancy.bytes > 0) sorted[starts[tenancy.*step]++] = &tenancy;
  }
  return sorted;
}

using IdleArenas = std::array<Arena::Memory, 64>;

/// Never destroyed, and made without allocating, since destructors call this. Its elements need the
/// programs lock.
IdleArenas& idle_arenas() {
  alignas(IdleArenas) static std::byte place[sizeof(IdleArenas)];
  static auto* const idle = new (place) IdleArenas;
  return *idle;
}

}  // namespace

size_t plan_arena(std::vector<Tenancy>& tenancies) {
  std::vector<Tenancy*> arrivals = sorted_by(&Tenancy::first, tenancies);
  const std::vector<Tenancy*> departures = sorted_by(&Tenancy::last, tenancies);
  // Within a step, the largest comes first.
  for (size_t i = 1; i < arrivals.size(); ++i) {
    for (Tenancy** at = &arrivals[i]; at > arrivals.data(); --at) {
      if (at[-1]->first != at[0]->first || at[-1]->bytes >= at[0]->bytes) break;
      std::swap(at[-1], at[0]);
    }
  }

  Gaps gaps;
  auto departure = departures.begin();
  for (Tenancy* tenancy : arrivals) {
    for (; (*departure)->last < tenancy->first; ++departure) {
      gaps.give((*departure)->offset, padded((*departure)->bytes));
    }
    tenancy->offset = gaps.take(padded(tenancy->bytes));
  }
  return gaps.size();
}

Arena::Arena(size_t bytes) {
  [[maybe_unused]] static const bool is_registered = (on_release_memory(release_idle), true);
  IdleArenas& idle = idle_arenas();
  {
    const Lock lock(Guarded::programs);
    std::swap(memory_, *std::ranges::max_element(idle, {}, &Memory::bytes));
  }
  if (memory_.buffer && memory_.bytes >= bytes) return;
  memory_ = {};
  memory_ = {allocate_buffer(bytes), std::max<size_t>(bytes, 1)};
}

Arena::~Arena() {
  IdleArenas& idle = idle_arenas();
  const Lock lock(Guarded::programs);
  auto* const vacant = std::ranges::find(idle, size_t{0}, &Memory::bytes);
  if (vacant != idle.end()) std::swap(memory_, *vacant);
}

void Arena::release_idle() {
  IdleArenas& idle = idle_arenas();
  const Lock lock(Guarded::programs);
  idle.fill({});
}

}  // namespace tenon
