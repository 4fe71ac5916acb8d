#include "runtime/tuning/race.hpp"

#include <algorithm>
#include <vector>

namespace tenon::tuning {
namespace {

constexpr size_t fewest_race_rounds = 3;
constexpr size_t fewest_duel_rounds = 10;
constexpr size_t most_rounds = 50;
/// Noise only ever adds time, so a candidate whose best run is this far behind cannot win.
constexpr double hopeless = 1.3;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

struct Runner {
  double typical() const { return median(seconds); }
  double best() const { return std::ranges::min(seconds); }

  size_t candidate;
  std::vector<double> seconds = {};
};

}  // namespace

size_t fastest(size_t count, Timer time, Deadline is_over) {
  std::vector<Runner> runners;
  for (size_t candidate = 0; candidate < count; ++candidate) runners.push_back({candidate});
  const auto leader = [&] { return std::ranges::min_element(runners, {}, &Runner::typical); };
  for (size_t round = 1; runners.size() > 1; ++round) {
    for (size_t turn = 0; turn < runners.size(); ++turn) {
      Runner& runner = runners[(turn + round) % runners.size()];
      runner.seconds.push_back(time(runner.candidate));
    }
    if (round < fewest_race_rounds) continue;
    if (round == most_rounds || is_over()) return leader()->candidate;
    const double limit = hopeless * leader()->typical();
    std::erase_if(runners, [&](const Runner& runner) { return runner.best() > limit; });
  }
  return runners[0].candidate;
}

Duel duel(Timer time, Deadline is_over, double min_speedup) {
  std::vector<double> seconds[2];
  std::vector<double> speedups;
  for (size_t round = 0; round < fewest_duel_rounds || (round < most_rounds && !is_over());
       ++round) {
    for (const size_t candidate : {round % 2, 1 - round % 2})
      seconds[candidate].push_back(time(candidate));
    speedups.push_back(seconds[0].back() / std::max(seconds[1].back(), 1e-9));
  }
  const auto wins = std::ranges::count_if(speedups, [](double speedup) { return speedup > 1; });
  return {median(seconds[0]), median(seconds[1]),
          5 * wins >= 4 * std::ssize(speedups) && median(speedups) >= min_speedup};
}

}  // namespace tenon::tuning
