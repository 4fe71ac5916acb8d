#include "runtime/dispatch/exit_watch.hpp"

#include <cxxabi.h>

#include <atomic>

#include "core/locks.hpp"

namespace tenon {
namespace {

constinit std::atomic<bool> gone = false;
thread_local bool is_renewing = false;

void note_exit(void* /*nothing*/) {
  if (is_renewing) return;
  // Another thread may be in the middle of making a primitive.
  const Lock preparing(Guarded::preparation);
  gone = true;
}

}  // namespace

bool is_onednn_gone() { return gone.load(std::memory_order_relaxed); }

/// Unlike `atexit`, these calls can withdraw a handler, by running it, so the list does not grow.
ExitWatch::~ExitWatch() {
  void* const owner = &gone;
  const Lock lock(Guarded::settings);
  is_renewing = true;
  abi::__cxa_finalize(owner);
  is_renewing = false;
  abi::__cxa_atexit(note_exit, nullptr, owner);
}

}  // namespace tenon
