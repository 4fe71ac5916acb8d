#include "core/platform/file_guard.hpp"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <string>
#include <thread>

namespace tenon {
namespace {

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

/// Differs after any change to a file, since no one can set its `ctime`.
uint32_t stamp_of(const struct stat& status) {
  const int64_t times[] = {nanoseconds(status.st_ctim), nanoseconds(status.st_mtim)};
  return static_cast<uint32_t>(
      std::hash<std::string_view>()({reinterpret_cast<const char*>(times), sizeof times}));
}

size_t digest_of(int descriptor) {
  std::string chunk(size_t{1} << 18, '\0');
  size_t digest = 0;
  for (off_t offset = 0;;) {
    const ssize_t count = ::pread(descriptor, chunk.data(), chunk.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return digest;
    digest =
        digest * 31 + std::hash<std::string_view>()({chunk.data(), static_cast<size_t>(count)});
    offset += count;
  }
}

}  // namespace

FileGuard::FileGuard(int descriptor, const struct stat& status)
    : descriptor_(descriptor), original_(status), notifications_(Notifications::of(descriptor)) {
  const Tally tally = notifications_ ? notifications_->tally() : Tally();
  writes_ = tally.writes;
  losses_ = tally.losses;
  // No byte was read yet, so what happened before the reports began does not matter.
  struct stat now = status;
  ::fstat(descriptor, &now);
  accepted_ = {stamp_of(now), tally.relabellings};
  if (!notifications_) digest_ = digest_of(descriptor);
}

FileGuard::Verdict FileGuard::judge() const {
  const Accepted accepted = accepted_;
  const Tally tally = notifications_ ? notifications_->tally() : Tally();
  struct stat now{};
  if (::fstat(descriptor_, &now) != 0 || now.st_size != original_.st_size ||
      tally.writes != writes_) {
    return Verdict::written;
  }
  if (stamp_of(now) != accepted.stamp) {
    if (!notifications_) {
      if (digest_of(descriptor_) != digest_) return Verdict::written;
    } else if (tally.losses != losses_) {
      return Verdict::written;
    } else if (tally.relabellings == accepted.reports) {
      // What another machine does to a shared file is not reported, nor is a write to a mapping.
      const bool is_removed =
          now.st_nlink == 0 && nanoseconds(now.st_mtim) == nanoseconds(original_.st_mtim);
      if (!is_removed) return Verdict::unexplained;
    }
  }
  losses_ = tally.losses;
  accepted_ = {stamp_of(now), tally.relabellings};
  return Verdict::intact;
}

bool FileGuard::is_intact() const {
  // A report follows its change, by as long as the process that made it is kept waiting.
  constexpr int patience_ms = 250;
  for (int waited = 0; !is_written_; ++waited) {
    const Verdict verdict = judge();
    if (verdict == Verdict::intact) return true;
    if (verdict == Verdict::written || waited == patience_ms) {
      is_written_ = true;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return false;
}

}  // namespace tenon
