#pragma once

#include <string>

#include "cli/timing.hpp"

namespace tenon::cli {

/// A line on standard error that tells what the tool is doing, if that is a terminal.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  /// Shows the share of the work that is done. It may be called often.
  void update(double share);

  /// Clears the line for other text.
  static void erase();

 private:
  std::string activity_;
  Stopwatch since_drawn_;
};

}  // namespace tenon::cli
