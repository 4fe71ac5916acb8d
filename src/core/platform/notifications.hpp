#pragma once

#include <cstdint>
#include <memory>

namespace tenon {

/// What the kernel has reported of a file so far. Only the differences between two tallies count.
struct Tally {
  uint32_t writes = 0;
  /// Changes of its times, permissions, owner or names.
  uint32_t relabellings = 0;
  /// The times that reports, of any file, were dropped.
  uint32_t losses = 0;
};

/// Follows one open file through inotify, which tells a write from a `touch` without reading it.
/// It is safe from many threads, and goes on working in both processes after a fork.
class Notifications {
 public:
  /// Null if the system will not report on the file, as when the user's watches are used up.
  static std::unique_ptr<Notifications> of(int descriptor);

  Notifications(size_t slot, uint64_t forks) : slot_(slot), forks_(forks) {}
  Notifications(const Notifications&) = delete;
  Notifications& operator=(const Notifications&) = delete;
  ~Notifications();

  Tally tally() const;

 private:
  size_t slot_;
  uint64_t forks_;
};

}  // namespace tenon
