#include "core/locks.hpp"

#include <pthread.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <thread>

#include "core/platform/machine.hpp"
#include "core/platform/thread_runtime.hpp"

namespace tenon {
namespace {

constexpr size_t stripes = 8;
constexpr auto first_stripe = static_cast<size_t>(Guarded::storage);
constexpr size_t lock_count = static_cast<size_t>(Guarded::settings) + stripes;
constexpr size_t shared_count = static_cast<size_t>(Guarded::preparation) + 1;

struct alignas(64) Slot {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

constexpr std::array<Slot, lock_count> fresh_slots() {
  std::array<Slot, lock_count> fresh{};
  for (size_t i = 0; i <= static_cast<size_t>(Guarded::measurement); ++i)
    fresh[i].mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  return fresh;
}

constinit std::array<Slot, lock_count> slots = fresh_slots();
constinit bool forked = false;
/// The threads that share each lock, and how many times over this one does.
constinit std::array<std::atomic<int>, shared_count> sharers{};
constinit thread_local std::array<int, shared_count> own_shares{};

void begin_share(Guarded what) {
  const auto slot = static_cast<size_t>(what);
  if (own_shares[slot]++ > 0) return;
  pthread_mutex_lock(&slots[slot].mutex);
  ++sharers[slot];
  pthread_mutex_unlock(&slots[slot].mutex);
}

void end_share(Guarded what) {
  const auto slot = static_cast<size_t>(what);
  if (--own_shares[slot] == 0) --sharers[slot];
}

void lock_slot(size_t slot) {
  // It sets its own share aside meanwhile, or two such threads would wait for each other.
  const int own = slot < shared_count && own_shares[slot] > 0 ? 1 : 0;
  if (own > 0) --sharers[slot];
  pthread_mutex_lock(&slots[slot].mutex);
  if (slot >= shared_count) return;
  while (sharers[slot] > 0) wait_a_moment();
  sharers[slot] += own;
}

void lock_all() {
  for (size_t slot = 0; slot < lock_count; ++slot) lock_slot(slot);
}

void unlock_all() {
  for (Slot& slot : slots) pthread_mutex_unlock(&slot.mutex);
}

/// The child's thread has a new identity, under which it could not unlock the recursive locks.
void start_child() {
  slots = fresh_slots();
  forked = true;
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(lock_all, unlock_all, start_child);
  // OpenMP would wait for the threads that it had in the parent.
  if (!has_own_threads) forked = was_forked_without_exec();
}

size_t slot_of(Guarded what, const void* object) {
  const auto index = static_cast<size_t>(what);
  if (what == Guarded::storage) return index + (reinterpret_cast<uintptr_t>(object) >> 6) % stripes;
  return index > first_stripe ? index + stripes - 1 : index;
}

}  // namespace

Lock::Lock(Guarded what, const void* object) : mutex_(&slots[slot_of(what, object)].mutex) {
  lock_slot(slot_of(what, object));
}

Lock::~Lock() { pthread_mutex_unlock(static_cast<pthread_mutex_t*>(mutex_)); }

SharedLock::SharedLock(Guarded what) : what_(what) { begin_share(what); }

SharedLock::~SharedLock() { end_share(what_); }

ObjectLock::ObjectLock(ObjectMutex& mutex) {
  // Unlike a thread's number, this address stays the same in a forked child.
  const void* const self = &own_shares;
  for (;; wait_a_moment()) {
    begin_share(Guarded::compilation);
    const void* owner = nullptr;
    if (mutex.owner_.compare_exchange_strong(owner, self)) taken_ = &mutex;
    if (owner == nullptr || owner == self) return;
    end_share(Guarded::compilation);
  }
}

ObjectLock::~ObjectLock() {
  if (taken_ != nullptr) taken_->owner_ = nullptr;
  end_share(Guarded::compilation);
}

void wait_a_moment() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

bool is_compiling() { return own_shares[static_cast<size_t>(Guarded::compilation)] > 0; }

bool is_forked_child() { return forked; }

}  // namespace tenon
