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

/// Gives this thread its own mode back from a DenormalGuard, for as long as it lives.
class DenormalPause {
 public:
  DenormalPause();
  DenormalPause(const DenormalPause&) = delete;
  DenormalPause& operator=(const DenormalPause&) = delete;
  ~DenormalPause();

 private:
  int depth_;
};

}  // namespace tenon
