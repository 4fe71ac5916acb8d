#pragma once

#include <cstdint>

namespace tenon {

/// The library's locks. A thread takes them only in this order, and `fork` takes them all, so a
/// child never inherits one that is held.
enum class Guarded : uint8_t {
  compilation,  ///< Recursive.
  preparation,  ///< Recursive.
  registry,
  cache,
  programs,
  storage,  ///< One of several, chosen by the storage's address.
  pool,
  settings,
};

/// Holds a lock for as long as it lives.
class Lock {
 public:
  explicit Lock(Guarded what, const void* object = nullptr);
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

 private:
  void* mutex_;
};

/// Whether this thread holds the compilation lock.
bool is_compiling();

/// Whether this process is a forked child, which runs on one thread.
bool is_forked_child();

}  // namespace tenon
