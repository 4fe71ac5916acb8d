#pragma once

namespace tenon {

/// If asked to, flushes denormals on each available thread, and then restores each one's mode.
class DenormalGuard {
 public:
  explicit DenormalGuard(bool flush);
  DenormalGuard(const DenormalGuard&) = delete;
  DenormalGuard& operator=(const DenormalGuard&) = delete;
  ~DenormalGuard();

 private:
  int threads_ = 0;
};

}  // namespace tenon
