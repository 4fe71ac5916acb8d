#include "backends/native/conv/direct/schedule.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/team/tasks.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native::direct {
namespace {

/// The shares of the second-level cache for weights that stay there, and else for a band of x.
constexpr double resident_share = 5.0 / 8;
constexpr double band_share = 13.0 / 16;
/// With fewer pixels in a band, weights cannot arrive from memory as fast as they are used.
constexpr int64_t fewest_pixels = 48;

/// The busiest thread's time with this many bands, for each term and in multiplications of a
/// vector.
double time_with(const Dense& dense, int64_t bands, int threads) {
  // A vector of weights takes as long to arrive as some pixels to multiply. Each thread that works
  // on a band has to fetch its pixels, and with pairs to scale them.
  constexpr double per_weight = 16;
  const double per_staged_pixel = !dense.pairs() ? 0.25 : dense.is_pointwise() ? 0.6 : 1;
  const int64_t units = dense.pixels() / dense.unit();
  const double pixels = 1.0 * dense.unit() * std::ceil(1.0 * units / bands);
  const double products = dense.pairs() ? 2 * pixels / 3 : pixels;
  const double per_vector = std::max(products, per_weight) + std::min(products, per_weight) / 2;
  const int64_t tasks = ceil_div(bands * dense.panels(), threads);
  const bool straddles = bands % threads != 0 && threads % bands != 0;
  const int64_t staged = ceil_div(tasks, dense.panels()) + (straddles ? 1 : 0);
  return per_vector * tasks * dense.vectors() / dense.panels() + per_staged_pixel * staged * pixels;
}

/// With many threads, more bands share a layer's few panels more evenly, and each is staged by
/// fewer threads.
int64_t bands_for_all(const Dense& dense, int64_t bands, int threads) {
  const int64_t most = std::min(bands + threads, dense.pixels() / dense.unit());
  // A smaller gain is within the estimate's error.
  double shortest = 0.95 * time_with(dense, bands, threads);
  for (int64_t more = bands + 1; more <= most; ++more) {
    const double time = time_with(dense, more, threads);
    if (time >= shortest) continue;
    shortest = time;
    bands = more;
  }
  return bands;
}

}  // namespace

Schedule::Schedule(const Dense& dense, int threads)
    : dense_(dense),
      threads_(threads),
      is_resident_(dense.weight_bytes() <= cpu().cache_share(resident_share)) {
  // Beside resident weights a band of x should fit the first-level cache, else the second.
  const int64_t pixel_bytes = dense.bytes_per_pixel();
  const int64_t band =
      is_resident_ ? std::clamp<int64_t>(cpu().first_cache / 2 / pixel_bytes / 24 * 24, 24, 96)
                   : std::clamp<int64_t>(cpu().cache_share(band_share) / pixel_bytes,
                                         dense.pairs() ? 128 : 64, 256);
  const int64_t units = dense.pixels() / dense.unit();
  bands_ = ceil_div(
      units, ceil_div(dense.is_pointwise() || dense.pairs() ? band : std::max<int64_t>(band, 96),
                      dense.unit()));
  // Threads that keep to their own pixels find them in their own caches from layer to layer.
  if (dense.pixels() >= fewest_pixels * threads)
    bands_ = std::min(round_up(bands_, threads), units);
  if (threads > 1) bands_ = bands_for_all(dense, bands_, threads);
  const int64_t together = dense.pairs() ? 1 : panels_together(dense.pixels());
  if (dense.panels() >= threads * together) together_ = together;
  groups_ = is_resident_ && bands_ >= 4 * threads ? 1 : ceil_div(dense.panels(), together_);
  thread_scratch_ = dense.scratch_bytes(ceil_div(units, bands_) * dense.unit());
}

Share Schedule::pixels_of(int64_t task) const {
  const Share units = share_of(dense_.pixels() / dense_.unit(), static_cast<int>(task / groups_),
                               static_cast<int>(bands_));
  return {units.begin * dense_.unit(), units.end * dense_.unit()};
}

Share Schedule::panels_of(int64_t task) const {
  if (groups_ == 1) return {0, dense_.panels()};
  const int64_t first = task % groups_ * together_;
  return {first, std::min(first + together_, dense_.panels())};
}

void Schedule::run(const Dense::Operands& operands, Pixels<float> y, Pixels<const float> residual,
                   void* scratch) const {
  const int64_t count = bands_ * groups_;
  Tasks tasks(count, threads_);
  parallel(threads_, [&](int thread, int /*team*/) {
    std::byte* const own = static_cast<std::byte*>(scratch) + thread * thread_scratch_;
    int64_t staged = -1;
    int64_t panels_seen = 0;
    bool is_first = true;
    while (const std::optional<int64_t> task = tasks.next(thread)) {
      const Share pixels = pixels_of(*task);
      const Share panels = panels_of(*task);
      if (std::exchange(staged, pixels.begin) != pixels.begin) {
        // Nothing has fetched the first weights of a thread.
        const Upcoming first = is_first ? dense_.weights_of(operands, panels.begin) : Upcoming{};
        dense_.stage(operands, pixels, own, first);
        is_first = false;
      }
      const Dense::Band band{pixels.end - pixels.begin, y + pixels.begin, residual + pixels.begin};
      if (together_ > 1) {
        dense_.multiply_together(operands, band, panels, own);
        dense_.activate(band, panels);
        continue;
      }
      const int64_t next = std::clamp<int64_t>(tasks.after(*task, thread), 0, count - 1);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        // While it multiplies, it fetches the next weights if they are cold, and else the next
        // pixels.
        const int64_t next_panel = panel + 1 < panels.end ? panel + 1 : panels_of(next).begin;
        const bool is_cold = !is_resident_ || ++panels_seen < dense_.panels();
        const Upcoming upcoming = is_cold
                                      ? dense_.weights_of(operands, next_panel)
                                      : dense_.inputs_of(operands, pixels_of(next))
                                            .part(panel - panels.begin, panels.end - panels.begin);
        dense_.multiply(operands, band, panel, upcoming, own);
      }
      dense_.activate(band, panels);
    }
  });
}

}  // namespace tenon::native::direct
