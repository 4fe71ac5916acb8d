#pragma once

#include <sys/stat.h>

#include <atomic>

#include "core/platform/notifications.hpp"

namespace tenon {

/// Tells whether an open file still has the bytes that it had.
///
/// Its status cannot tell: a copy that keeps size and time changes no more of it than `chmod` does,
/// and `touch` as much as a write. Nor is a digest free, which reads the whole file at the start.
/// So a change of status must be one that the kernel reported as no write, and the digest serves
/// only where the kernel reports nothing.
class FileGuard {
 public:
  /// `status` is that of `descriptor`, which must stay open.
  FileGuard(int descriptor, const struct stat& status);

  /// Ask after reading. Once it is false, it stays so. Safe from many threads.
  bool is_intact() const;

 private:
  enum class Verdict : uint8_t { intact, written, unexplained };

  /// A status that is known to go with the original bytes, and the reports that it accounts for.
  struct alignas(8) Accepted {
    uint32_t stamp;
    uint32_t reports;
  };

  Verdict judge() const;

  int descriptor_;
  struct stat original_;
  std::unique_ptr<Notifications> notifications_;
  uint32_t writes_ = 0;
  size_t digest_ = 0;
  mutable std::atomic<uint32_t> losses_ = 0;
  mutable std::atomic<Accepted> accepted_;
  mutable std::atomic<bool> is_written_ = false;
};

}  // namespace tenon
