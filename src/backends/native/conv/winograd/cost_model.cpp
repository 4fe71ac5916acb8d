#include "backends/native/conv/winograd/cost_model.hpp"
#include "runtime/dispatch/cpu.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace tenon::native::winograd {
namespace {

// The unit of cost is the time of one vector multiply-add at peak rate, which lets one set of
// constants serve every vector width.

// Streaming one vector on one core. More cores than `cores_per_memory` share the same bandwidth.
constexpr double from_memory = 16;
constexpr double from_l3 = 7;
constexpr double cores_per_memory = 8;

/// The largest buffer that is still read at about the speed of the second-level cache.
double near_bytes() { return static_cast<double>(cpu().cache_share(1.5)); }

// For each vector of each point.
constexpr double tile_transform = 13;
constexpr double filter_transform = 20;
constexpr double slab_transform = 10;  // the same into a buffer that stays in L2
constexpr double filter_recovery = 7;
constexpr double spill = 4;  // more, if the buffer exceeds L2
// More again, if it exceeds L2 several times while the weights are transformed beside it.
constexpr double crowding = 10;

constexpr double fold_copy = 3;  // for each float
constexpr double fork_and_join = 4000;
constexpr double direct_efficiency = 0.92;
constexpr double direct_gradient_efficiency = 0.85;
constexpr double direct_weight_reorder = 12;  // for each vector

/// Eight points round five times as much as six, so they must be clearly faster.
double rounding_penalty(Variant variant) { return variant.span() >= 8 ? 1.05 : 1; }

/// Nine points round too much for f32, but far less than a bf16 result is rounded.
bool suits(Variant variant, const Geometry& geometry) {
  return variant.taps == geometry.taps() && (variant.span() <= 8 || geometry.dtype == DType::bf16);
}

/// The error of F(6, 3) grows with depth, and here reaches about 1e-5 of the largest output.
constexpr int64_t max_depth_for_tile_6 = 128;

/// The time of two activities that overlap, though not perfectly.
double overlapped(double a, double b) { return std::max(a, b) + 0.15 * std::min(a, b); }

/// The costs of the steps that one convolution consists of.
class Costs {
 public:
  Costs(const Geometry& geometry, const Routines& routines)
      : geometry_(geometry),
        routines_(routines),
        depth_(geometry.depth()),
        depth_vectors_(ceil_div(geometry.depth(), routines.lanes)),
        panels_(ceil_div(geometry.out_channels, routines.panel())) {}

  int64_t panels() const { return panels_; }

  double direct(int threads, double efficiency, bool reorders_weights) const {
    const double weight_vectors = static_cast<double>(geometry_.in_channels) * geometry_.kernel *
                                  geometry_.kernel *
                                  ceil_div(geometry_.out_channels, routines_.lanes);
    const double pixels = geometry_.batch * pixels_per_tap();
    const double alone = weight_vectors * (std::max(pixels / efficiency, memory(threads)) +
                                           (reorders_weights ? direct_weight_reorder : 0));
    return std::min(alone, alone / threads + fork_and_join);
  }

  double convolution(const Schedule& schedule) const {
    const double points = schedule.variant.points();
    const int64_t tiles =
        ceil_div(Tiling(geometry_, schedule.variant.tile).count(), schedule.blocks);
    const int64_t jobs = ceil_div(schedule.blocks * panels_, schedule.threads);
    const int64_t blocks = ceil_div(jobs, panels_);
    const double panel_vectors = points * depth_ * 2;
    const double panel_bytes = bytes(panel_vectors);

    const double arithmetic = points * product(tiles, depth_);
    const auto job = [&](double per_vector) {
      return overlapped(arithmetic, panel_vectors * per_vector);
    };
    const int64_t first_uses = std::min(jobs, panels_);
    const double reuse = streaming(panel_bytes * first_uses, schedule.threads);
    double cost = 0;
    if (schedule.weights == WeightTiming::per_panel) {
      const double reading = 2.0 * depth_ * geometry_.taps() * geometry_.taps() * from_memory;
      cost = jobs * (reading + panel_vectors * slab_transform + arithmetic);
    } else {
      // A model's other layers have pushed the weights out of L2, and large ones out of L3 too.
      // Threads that read the same panel share its way from memory.
      const int streams = static_cast<int>(std::min<int64_t>(schedule.threads, panels_));
      const double cold = panel_bytes * panels_ <= near_bytes() ? from_l3 : memory(streams);
      cost = first_uses * job(cold) + (jobs - first_uses) * job(reuse);
    }
    if (schedule.weights == WeightTiming::per_call) {
      cost += ceil_div(panels_, schedule.threads) * panel_vectors * (filter_transform + reuse);
    }

    const double window_vectors = points * tiles * depth_vectors_;
    const double product_vectors = points * tiles * 2;
    const double held = window_vectors + product_vectors;
    const bool is_crowded =
        schedule.weights != WeightTiming::ahead && bytes(held) > 4 * near_bytes();
    const double transform = tile_transform + spilling(held) + (is_crowded ? crowding : 0);
    return cost + (blocks * window_vectors + jobs * product_vectors) * transform +
           overhead(schedule.threads);
  }

  double gradient(const GradientSchedule& schedule) const {
    const double points = schedule.variant.points();
    const int64_t tiles =
        ceil_div(Tiling(geometry_, schedule.variant.tile).count(), schedule.tile_parts);
    const int64_t blocks = ceil_div(tiles, schedule.block);
    const int64_t panels = ceil_div(panels_, schedule.panel_parts);
    const double panel_vectors = points * depth_ * 2;
    const double per_block = points * product(depth_, ceil_div(tiles, blocks)) +
                             panel_vectors * (filter_recovery + spill);
    const double transforms =
        points * tiles * (depth_vectors_ + 2 * panels) * (tile_transform + spill);
    const double sum_vectors = 2.0 * panels_ * depth_ * geometry_.taps() * geometry_.taps();
    const double summing = sum_vectors * (schedule.tile_parts * from_memory + routines_.lanes) /
                           std::min<int64_t>(schedule.threads(), panels_);
    return blocks * panels * per_block + transforms + summing + overhead(schedule.threads());
  }

 private:
  /// A direct convolution skips the rows at which a tap falls into the padding. It skips such
  /// columns too, but gains by that only on the wide margins of a dilation.
  double pixels_per_tap() const {
    const double columns =
        geometry_.dilation > 1
            ? positions_per_tap(geometry_.in_width, geometry_.out_width, geometry_.pad_left)
            : geometry_.out_width;
    return positions_per_tap(geometry_.in_height, geometry_.out_height, geometry_.pad_top) *
           columns;
  }

  double positions_per_tap(int64_t input, int64_t output, int64_t padding) const {
    int64_t positions = 0;
    for (int64_t tap = 0; tap < geometry_.kernel; ++tap) {
      const int64_t skipped = std::abs(tap * geometry_.dilation - padding) / geometry_.stride;
      positions += std::clamp<int64_t>(ceil_div(input, geometry_.stride) - skipped, 0, output);
    }
    return static_cast<double>(positions) / geometry_.kernel;
  }

  double bytes(double vectors) const { return vectors * routines_.lanes * sizeof(float); }
  double spilling(double vectors) const { return bytes(vectors) > near_bytes() ? spill : 0; }

  static double memory(int threads) {
    return from_memory * std::max(1.0, threads / cores_per_memory);
  }

  static double streaming(double bytes, int threads) {
    if (bytes <= near_bytes()) return 0;
    return bytes <= static_cast<double>(cpu().shared_cache) ? from_l3 : memory(threads);
  }

  /// One panel of a matrix product. With few rows, loads and latency set the pace.
  double product(int64_t rows, int64_t depth) const {
    const double groups = ceil_div(rows, routines_.max_rows);
    const double step = std::max(2 * rows / groups + 1, 10.0);
    return groups * (depth * step + 30) + 4.0 * rows;
  }

  double overhead(int threads) const {
    const double fork = threads > 1 ? fork_and_join : 0;
    if (geometry_.stride == 1) return fork;
    const double floats = geometry_.batch * geometry_.out_height * geometry_.out_width * depth_;
    return 2 * fork + floats * fold_copy / threads;
  }

  const Geometry& geometry_;
  const Routines& routines_;
  int64_t depth_, depth_vectors_, panels_;
};

/// Keeps the cheapest schedule that it is shown.
template <class S>
class Cheapest {
 public:
  void consider(const S& schedule, double cost) {
    const double rank = cost * rounding_penalty(schedule.variant);
    if (rank >= rank_) return;
    schedule_ = schedule;
    rank_ = rank;
  }

  Choice<S> against(double direct_cost) const { return {schedule_, direct_cost / rank_}; }

 private:
  S schedule_;
  double rank_ = std::numeric_limits<double>::infinity();
};

}  // namespace

// An instruction takes two input channels, which gains little where there are few.
double direct_bf16_speedup(const Geometry& geometry) {
  return 2.0 * geometry.in_channels / (round_up(geometry.in_channels, 2) + 1);
}

bool has_variant(const Geometry& geometry) {
  return geometry.kernel <= max_kernel &&
         std::ranges::find(variants, geometry.taps(), &Variant::taps) != variants.end();
}

std::vector<Variant> accurate_variants(const Geometry& geometry) {
  std::vector<Variant> accurate;
  for (const Variant variant : variants) {
    const bool is_too_deep = variant.tile == 6 && geometry.dtype == DType::f32 &&
                             geometry.depth() > max_depth_for_tile_6;
    if (suits(variant, geometry) && !is_too_deep) accurate.push_back(variant);
  }
  return accurate;
}

Choice<Schedule> choose_schedule(const Geometry& geometry, const Routines& routines, int threads,
                                 bool constant_weights, int tile) {
  const Costs costs(geometry, routines);
  Cheapest<Schedule> cheapest;
  const auto consider = [&](Variant variant, int64_t blocks, int team) {
    team = static_cast<int>(std::min<int64_t>(team, blocks * costs.panels()));
    for (const WeightTiming weights :
         {WeightTiming::ahead, WeightTiming::per_call, WeightTiming::per_panel}) {
      if ((weights == WeightTiming::ahead) != constant_weights) continue;
      const Schedule schedule{variant, blocks, team, weights};
      cheapest.consider(schedule, costs.convolution(schedule));
    }
  };
  for (const Variant variant : accurate_variants(geometry)) {
    if (tile != 0 && variant.tile != tile) continue;
    const int64_t tiles = Tiling(geometry, variant.tile).count();
    for (int team = threads; team >= 1; team /= 2) {
      for (const int groups : {1, 2, 3, 4, 6, 8, 12}) {
        const int64_t blocks = ceil_div(tiles, int64_t{groups} * routines.max_rows);
        consider(variant, blocks, team);
        consider(variant, std::min(round_up(blocks, team), tiles), team);
      }
    }
  }
  return cheapest.against(costs.direct(threads, direct_efficiency, !constant_weights));
}

Choice<GradientSchedule> choose_gradient_schedule(const Geometry& geometry,
                                                  const Routines& routines, int threads, int tile) {
  const Costs costs(geometry, routines);
  // Each block ends by recovering all filters, so deep layers want long blocks.
  const int64_t block = std::clamp<int64_t>(geometry.depth(), 32, 128);
  Cheapest<GradientSchedule> cheapest;
  for (const Variant variant : variants) {
    if (!suits(variant, geometry) || (tile != 0 && variant.tile != tile)) continue;
    const int64_t tiles = Tiling(geometry, variant.tile).count();
    for (int tile_parts = 1; tile_parts <= std::min<int64_t>(threads, tiles); ++tile_parts) {
      const GradientSchedule schedule{
          variant, std::min(block, ceil_div(tiles, tile_parts)), tile_parts,
          static_cast<int>(std::min<int64_t>(threads / tile_parts, costs.panels()))};
      cheapest.consider(schedule, costs.gradient(schedule));
    }
  }
  return cheapest.against(costs.direct(threads, direct_gradient_efficiency, true));
}

}  // namespace tenon::native::winograd
