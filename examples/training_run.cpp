#include "training_run.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <filesystem>

namespace examples {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

void RunOptions::add_to(CLI::App& app) {
  app.add_option("--checkpoint", checkpoint,
                 "Written now and then, and on Ctrl-C; if it exists, the run resumes from it");
  app.add_option("--batch", batch, "Of all ranks together")->check(CLI::PositiveNumber);
  app.add_option("--learning-rate", learning_rate, "At its peak");
  app.add_option("--seed", seed);
  app.add_option("--stop-at", stop_at, "Stop after this step")->default_str("");
  app.add_option("--threads", threads, "0 uses every core");
}

TrainingRun::TrainingRun(const Group& group, const RunOptions& options, tenon::TrainingState state,
                         const std::string& recipe)
    : group_(group),
      options_(options),
      state_(std::move(state)),
      recipe_(recipe + " --batch " + std::to_string(options.batch) + " --learning-rate " +
              std::to_string(options.learning_rate) + " --seed " + std::to_string(options.seed)),
      shows_progress_(group.rank() == 0 && isatty(STDOUT_FILENO) != 0) {
  if (options.checkpoint.empty()) return;
  // On Ctrl-C mpirun sends SIGTERM.
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int /*signal*/) { interrupted = 1; });
  if (!group.any(group.rank() == 0 && std::filesystem::exists(options.checkpoint))) {
    save();  // A path that cannot be written should fail now, not after an epoch.
    return;
  }
  const std::string saved = group.load_checkpoint(options.checkpoint, state_)["recipe"];
  if (saved != recipe_)
    throw tenon::InvalidArgument("the checkpoint is of a run with " + saved + ", not " + recipe_);
  print("Resuming after step %d", static_cast<int>(steps()));
}

bool TrainingRun::must_stop() const {
  return group_.any(interrupted != 0 || steps() >= options_.stop_at);
}

void TrainingRun::save() const {
  if (options_.checkpoint.empty()) return;
  group_.save_checkpoint(options_.checkpoint, state_, {{"recipe", recipe_}});
}

void TrainingRun::show_progress(const std::string& title, int64_t done, int64_t total,
                                double loss) {
  if (!shows_progress_ || Clock::now() - drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = Clock::now();
  constexpr int width = 30;
  const std::string bar(width * done / total, '#');
  std::printf("%s [%-*s] %3d%%  loss %.3f\r", title.c_str(), width, bar.c_str(),
              static_cast<int>(100 * done / total), loss);
  std::fflush(stdout);
}

void TrainingRun::print(const char* format, ...) const {
  if (group_.rank() != 0) return;
  if (shows_progress_) std::printf("\r\033[K");
  va_list values;
  va_start(values, format);
  std::vprintf(format, values);
  va_end(values);
  std::puts("");
  std::fflush(stdout);
}

}  // namespace examples
