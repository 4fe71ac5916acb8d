#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <tenon/tenon.hpp>

#include "ranks.hpp"

namespace examples {

/// The flags of every example that trains.
struct RunOptions {
  void add_to(CLI::App& app);

  int64_t batch;
  double learning_rate;
  std::string checkpoint = {};
  int64_t stop_at = INT64_MAX;
  uint64_t seed = 1;
  int threads = 0;
};

/// A run of training that shows its progress, stops on Ctrl-C and resumes from its checkpoint.
class TrainingRun {
 public:
  /// Resumes if the checkpoint exists. `recipe` spells out what else must be as it was then.
  TrainingRun(const Group& group, const RunOptions& options, tenon::TrainingState state,
              const std::string& recipe);

  int64_t steps() const { return state_.optimizers[0]->steps(); }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  /// The same on all ranks, whichever of them was interrupted.
  bool must_stop() const;
  void save() const;

  /// Redraws one line on a terminal, and stays silent in a log.
  void show_progress(const std::string& title, int64_t done, int64_t total, double loss);
  /// Writes a line in place of that one, once for all ranks.
  [[gnu::format(printf, 2, 3)]] void print(const char* format, ...) const;

 private:
  using Clock = std::chrono::steady_clock;

  const Group& group_;
  RunOptions options_;
  tenon::TrainingState state_;
  std::string recipe_;
  bool shows_progress_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace examples
