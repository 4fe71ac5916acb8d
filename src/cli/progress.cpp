#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/text.hpp"

namespace tenon::cli {
namespace {

void draw(const std::string& line) {
  static const bool is_terminal = ::isatty(STDERR_FILENO) == 1;
  if (is_terminal) std::cerr << "\r\x1b[K" + line << std::flush;
}

}  // namespace

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  draw(activity_ + "...");
}

void Progress::update(double share) {
  constexpr double seconds_between_draws = 0.2;
  if (since_drawn_.seconds() < seconds_between_draws) return;
  since_drawn_ = {};
  constexpr size_t width = 20;
  share = std::clamp(share, 0.0, 1.0);
  std::string bar(static_cast<size_t>(share * width), '#');
  bar.resize(width, ' ');
  draw(activity_ + "... [" + bar + "] " + fixed(100 * share, 0) + "%");
}

void Progress::erase() { draw(""); }

}  // namespace tenon::cli
