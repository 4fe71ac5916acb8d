#pragma once

#include <atomic>
#include <cstdint>

namespace tenon {

/// The library's locks. A thread takes them only in this order, and `fork` takes them all, so a
/// child never inherits one that is held.
enum class Guarded : uint8_t {
  compilation,  ///< Shared by all who trace, bind or pack.
  preparation,  ///< Shared by all who prepare a kernel.
  measurement,  ///< Recursive, as are those before it.
  choices,
  registry,
  cache,
  programs,
  storage,  ///< One of several, chosen by the storage's address.
  growth,
  pool,
  constants,
  settings,
};

/// Holds a lock for as long as it lives. One that can be shared waits until no other thread does.
class Lock {
 public:
  explicit Lock(Guarded what, const void* object = nullptr);
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

 private:
  void* mutex_;
};

/// Holds one of the first two locks together with any number of other threads.
class SharedLock {
 public:
  explicit SharedLock(Guarded what);
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
  ~SharedLock();

 private:
  Guarded what_;
};

/// A recursive lock for the slow work on one function or constant.
class ObjectMutex {
 private:
  friend class ObjectLock;

  std::atomic<const void*> owner_ = nullptr;
};

/// Holds such a lock, and with it a share of the compilation lock. It waits without that share, so
/// the thread that it waits for may fork.
class ObjectLock {
 public:
  explicit ObjectLock(ObjectMutex& mutex);
  ObjectLock(const ObjectLock&) = delete;
  ObjectLock& operator=(const ObjectLock&) = delete;
  ~ObjectLock();

 private:
  ObjectMutex* taken_ = nullptr;  ///< Null if the thread held it already.
};

/// Sleeps between two looks at slow work that another thread does.
void wait_a_moment();

/// Whether this thread shares the compilation lock.
bool is_compiling();

/// Whether this process is a forked child, which runs on one thread.
bool is_forked_child();

}  // namespace tenon
