#include "core/locks.hpp"

#include <pthread.h>

#include <array>
#include <cstddef>

#include "core/platform/machine.hpp"
#include "core/platform/thread_runtime.hpp"

namespace tenon {
namespace {

constexpr size_t stripes = 8;
constexpr auto first_stripe = static_cast<size_t>(Guarded::storage);
constexpr size_t lock_count = static_cast<size_t>(Guarded::settings) + stripes;

struct alignas(64) Slot {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

constexpr std::array<Slot, lock_count> fresh_slots() {
  std::array<Slot, lock_count> fresh{};
  for (const Guarded recursive : {Guarded::compilation, Guarded::preparation}) {
    fresh[static_cast<size_t>(recursive)].mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  }
  return fresh;
}

constinit std::array<Slot, lock_count> slots = fresh_slots();
constinit bool forked = false;
constexpr const void* compilation_mutex = &slots[static_cast<size_t>(Guarded::compilation)].mutex;
constinit thread_local int compilations = 0;

void lock_all() {
  for (Slot& slot : slots) pthread_mutex_lock(&slot.mutex);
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
  pthread_mutex_lock(static_cast<pthread_mutex_t*>(mutex_));
  if (mutex_ == compilation_mutex) ++compilations;
}

Lock::~Lock() {
  if (mutex_ == compilation_mutex) --compilations;
  pthread_mutex_unlock(static_cast<pthread_mutex_t*>(mutex_));
}

bool is_compiling() { return compilations > 0; }

bool is_forked_child() { return forked; }

}  // namespace tenon
