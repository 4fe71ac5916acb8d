#include "runtime/dispatch/cache.hpp"

#include <algorithm>
#include <charconv>
#include <list>
#include <unordered_map>

#include "core/buffer.hpp"
#include "core/locks.hpp"
#include "runtime/dispatch/exit_watch.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/tuning/tuner.hpp"

namespace tenon {
namespace {

constexpr size_t default_bytes = size_t{64} << 20;
constexpr size_t default_entries = 4096;
/// oneDNN's cache keeps evicted kernels alive, so it holds only enough to share recent ones.
constexpr size_t default_onednn_entries = 64;

using Words = std::span<const int64_t>;

size_t bytes_from_environment() {
  const std::string_view value = environment_variable("TENON_CACHE_BYTES");
  if (value.empty()) return default_bytes;
  size_t bytes = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), bytes);
  require(error == std::errc() && end == value.end(),
          "TENON_CACHE_BYTES must be a number of bytes, but is '", value, "'");
  return bytes;
}

void resize_onednn_cache(size_t entries) {
  const auto resize = Registry::instance().hooks.resize_own_cache;
  if (resize == nullptr || is_onednn_gone()) return;
  const ExitWatch watch;
  resize(entries);
}

/// Least recently used plans. Every member needs the cache lock.
struct Cache {
  struct Entry {
    std::vector<int64_t> key;
    PlanPointer plan;
    size_t bytes;
  };
  struct Hash {
    size_t operator()(Words words) const { return hash_words(words); }
  };
  struct Equal {
    bool operator()(Words a, Words b) const { return std::ranges::equal(a, b); }
  };
  /// Evicted entries move to a list of the caller's, which frees them after unlocking.
  using Entries = std::list<Entry>;

  Cache() { resize_onednn_cache(max_onednn_entries); }

  PlanPointer find(Words key) {
    const auto found = index.find(key);
    if (found == index.end()) return nullptr;
    entries.splice(entries.begin(), entries, found->second);
    ++stats.hits;
    return found->second->plan;
  }

  void insert(Words key, const PlanPointer& plan, Entries& evicted) {
    const size_t bytes = plan->bytes() + key.size_bytes();
    if (bytes > max_bytes || max_entries == 0) return;
    Entries added{{{key.begin(), key.end()}, plan, bytes}};
    index.emplace(added.front().key, added.begin());
    entries.splice(entries.begin(), added);
    stats.bytes += bytes;
    shrink(evicted);
  }

  void shrink(Entries& evicted) {
    while (stats.bytes > max_bytes || entries.size() > max_entries) {
      stats.bytes -= entries.back().bytes;
      ++stats.evictions;
      index.erase(entries.back().key);
      evicted.splice(evicted.end(), entries, std::prev(entries.end()));
    }
  }

  Entries entries;  ///< The most recent first.
  std::unordered_map<Words, Entries::iterator, Hash, Equal> index;
  std::vector<Words> pending;  ///< The keys whose plans some thread is making.
  CacheStats stats;
  size_t max_bytes = bytes_from_environment();
  size_t max_entries = default_entries;
  size_t max_onednn_entries = default_onednn_entries;
  std::vector<void (*)()> releasers;
};

/// The cache, locked for as long as this lives.
class LockedCache {
 public:
  Cache* operator->() const { return cache_; }

 private:
  static Cache* instance() {
    static auto* const cache = new Cache;  // Never destroyed, for calls during static destruction.
    return cache;
  }

  Cache* cache_ = instance();
  Lock lock_{Guarded::cache};
};

/// Says that this thread makes the plan for a key, unless another one does.
class Claim {
 public:
  explicit Claim(Words key) : key_(key) {
    const LockedCache cache;
    plan = cache->find(key);
    const auto is_same = [&](Words other) { return Cache::Equal()(key, other); };
    is_granted = !plan && std::ranges::none_of(cache->pending, is_same);
    if (is_granted) cache->pending.push_back(key);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (!is_granted) return;
    std::erase_if(LockedCache()->pending, [&](Words key) { return key.data() == key_.data(); });
  }

  PlanPointer plan;  ///< If it has been made meanwhile.
  bool is_granted = false;

 private:
  Words key_;
};

void sign(const Query& query, Signature& signature) {
  query.op.sign(signature);
  signature.add(query.settings.selection_key() << 9 | static_cast<int>(query.hazard) << 6 |
                int{query.open_sizes} << 5 | int{query.in_program} << 4 |
                int{is_onednn_gone()} << 3 | int{query.training} << 2 |
                int{query.relaxed_nan} << 1 | int{query.non_finite});
  signature.add(std::ssize(query.inputs));
  for (const Desc* input : query.inputs) signature.add(*input);
  for (const OutputQuery& output : query.outputs) {
    signature.add(int{output.wanted} << 1 | int{output.given != nullptr});
    if (output.given != nullptr) signature.add(*output.given);
  }
}

void release_kept_buffers() {
  const std::vector<void (*)()> releasers = LockedCache()->releasers;
  for (const auto release : releasers) release();
}

}  // namespace

PlanPointer find_plan(const Query& query, bool* hit) {
  Signature signature;
  sign(query, signature);
  if (hit != nullptr) *hit = true;
  if (PlanPointer plan = LockedCache()->find(signature.words())) return plan;

  // Threads that miss together wait here, and all but the first then find the plan.
  for (;; wait_a_moment()) {
    const SharedLock preparing(Guarded::preparation);
    const Claim claim(signature.words());
    if (claim.plan) return claim.plan;
    if (!claim.is_granted) continue;
    if (hit != nullptr) *hit = false;
    PlanPointer plan = tuning::make_tuned_plan(query);
    Cache::Entries evicted;
    const LockedCache cache;
    ++cache->stats.misses;
    if (!query.open_sizes || plan->backend == Backend::onednn)
      cache->insert(signature.words(), plan, evicted);
    return plan;
  }
}

CacheStats cache_stats() {
  const LockedCache cache;
  CacheStats stats = cache->stats;
  stats.entries = cache->entries.size();
  return stats;
}

void clear_cache() {
  const Lock preparing(Guarded::preparation);
  resize_onednn_cache(0);
  resize_onednn_cache(cache_limits().onednn_entries.value_or(0));
  Cache::Entries dropped;
  const LockedCache cache;
  cache->index = {};
  cache->stats.bytes = 0;
  dropped.swap(cache->entries);
}

void set_cache_limits(const CacheLimits& limits) {
  const Lock preparing(Guarded::preparation);
  Cache::Entries evicted;
  {
    const LockedCache cache;
    cache->max_bytes = limits.bytes.value_or(cache->max_bytes);
    cache->max_entries = limits.entries.value_or(cache->max_entries);
    cache->max_onednn_entries = limits.onednn_entries.value_or(cache->max_onednn_entries);
    cache->shrink(evicted);
  }
  if (limits.onednn_entries) resize_onednn_cache(*limits.onednn_entries);
}

CacheLimits cache_limits() {
  const LockedCache cache;
  return {cache->max_bytes, cache->max_entries, cache->max_onednn_entries};
}

void on_release_memory(void (*release)()) { LockedCache()->releasers.push_back(release); }

void release_memory() {
  release_kept_buffers();
  clear_cache();
  release_pool();
}

void set_allocator(Allocator allocator) {
  replace_allocator(std::move(allocator));
  release_kept_buffers();
  release_pool();
}

}  // namespace tenon
