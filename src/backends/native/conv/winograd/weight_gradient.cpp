#include "backends/native/conv/winograd/weight_gradient.hpp"

#include <algorithm>

#include "backends/native/conv/winograd/fold.hpp"
#include "backends/native/conv/winograd/lookahead.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"

namespace tenon::native::winograd {
namespace {

/// Where each tap of row-major filters lies in sums laid out as [depth][taps][taps][width].
std::vector<int64_t> places_of_taps(const Geometry& geometry, int64_t width) {
  const int64_t kernel = geometry.kernel;
  const int64_t taps = geometry.taps();
  const Filters<void> filters{
      .in_stride = kernel * kernel, .row_stride = kernel, .column_stride = 1};
  std::vector<int64_t> places(geometry.in_channels * kernel * kernel);
  for (int64_t channel = 0; channel < geometry.depth(); ++channel) {
    const FoldedTaps folded = folded_taps(geometry, filters, channel);
    for (int row = 0; row < folded.rows; ++row) {
      for (int column = 0; column < folded.columns; ++column) {
        places[folded.offset + geometry.stride * (row * kernel + column)] =
            ((channel * taps + row) * taps + column) * width;
      }
    }
  }
  return places;
}

}  // namespace

/// One thread's buffers.
class WeightGradient::Worker {
 public:
  Worker(const WeightGradient& plan, bool sums_bias, float* scratch)
      : plan_(plan),
        sums_bias_(sums_bias),
        routines_(*plan.routines_),
        variant_(plan.schedule_.variant),
        transforms_(routines_.transforms(variant_, plan.geometry_.dtype)),
        depth_(plan.geometry_.depth()),
        width_(routines_.panel()),
        zeros_(scratch),
        windows_(zeros_ + odd_lines(depth_ + width_)),
        gradients_(windows_ + variant_.points() * plan.window_stride_),
        products_(gradients_ + variant_.points() * plan.gradient_stride_) {
    std::fill_n(zeros_, depth_ + width_, 0.0F);
  }

  /// Writes the sums over `tiles` for `panels`.
  void work(const PaddedImages& input, const Images<const void>& output_gradient, Interval tiles,
            Interval panels, float* sums) const {
    const int64_t blocks = ceil_div(tiles.size(), plan_.schedule_.block);
    const int64_t filter_floats = plan_.filter_sums_ / depth_;
    for (int64_t index = 0; index < blocks; ++index) {
      const Interval block = tiles.part(index, blocks);
      transform_input(input, block);
      Lookahead lookahead;
      if (index + 1 < blocks) {
        const Geometry& geometry = plan_.geometry_;
        const Interval next = tiles.part(index + 1, blocks);
        lookahead.add(input, depth_, plan_.tiling_, next, variant_.span());
        lookahead.add({output_gradient, geometry.out_height, geometry.out_width},
                      panels.size() * width_, plan_.tiling_, next, variant_.tile);
        lookahead.deal(panels.size() * variant_.points() * ceil_div(depth_, routines_.max_rows),
                       ceil_div(block.size(), routines_.lanes));
      }
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        float* const filters = sums + panel * plan_.panel_sums_;
        float* const bias = filters + plan_.filter_sums_;
        if (index == 0) std::fill_n(bias, width_, 0.0F);
        transform_gradient(output_gradient, block, panel, bias);
        for (int64_t first = 0; first < depth_; first += slab_channels) {
          const Interval channels{first, std::min(first + slab_channels, depth_)};
          multiply(block.size(), channels, lookahead);
          for (int64_t n = 0; n < channels.size(); ++n) {
            transforms_.filter_gradient(products_ + n * width_, plan_.product_stride_,
                                        filters + (first + n) * filter_floats, /*add=*/index > 0);
          }
        }
      }
    }
  }

 private:
  /// Fills `windows_` as [point][tile][depth].
  void transform_input(const PaddedImages& input, Interval block) const {
    const void* pixels[max_span * max_span];
    for (int64_t index = 0; index < block.size(); ++index) {
      input.square(plan_.tiling_.corner(block.first + index), variant_.span(), zeros_, pixels);
      transforms_.window(
          pixels, depth_,
          {windows_ + index * plan_.tile_stride_, plan_.window_stride_, routines_.lanes});
    }
  }

  /// Fills `gradients_` as [point][tile][channel], and adds to the sums of the bias.
  void transform_gradient(Images<const void> gradient, Interval block, int64_t panel,
                          float* bias) const {
    const Geometry& geometry = plan_.geometry_;
    const int64_t channels = std::min(width_, geometry.out_channels - panel * width_);
    // The transform would leave a whole vector of stale values, which may be slow to multiply.
    if (channels <= routines_.lanes) std::fill(gradients_, products_, 0.0F);
    gradient.data = gradient.at(0, 0, 0, panel * width_);
    const PaddedImages source{gradient, geometry.out_height, geometry.out_width};
    float block_sums[max_panel] = {};
    const void* pixels[max_span * max_span];
    for (int64_t index = 0; index < block.size(); ++index) {
      source.square(plan_.tiling_.corner(block.first + index), variant_.tile, zeros_, pixels);
      transforms_.gradient(pixels, channels,
                           {gradients_ + index * width_, plan_.gradient_stride_, routines_.lanes});
      if (sums_bias_) transforms_.bias_gradient(pixels, channels, block_sums);
    }
    for (int64_t n = 0; n < channels; ++n) bias[n] += block_sums[n];
  }

  /// Fills `products_` as [point][input channel of the slab][channel].
  void multiply(int64_t tiles, Interval channels, Lookahead& lookahead) const {
    const int64_t groups = ceil_div(channels.size(), routines_.max_rows);
    const int64_t step = ceil_div(width_, groups);
    for (int point = 0; point < variant_.points(); ++point) {
      const float* const right = gradients_ + point * plan_.gradient_stride_;
      for (int64_t index = 0; index < groups; ++index) {
        const Interval rows = Interval{0, channels.size()}.part(index, groups);
        Product product{
            .left = windows_ + point * plan_.window_stride_ + channels.first + rows.first,
            .right = right,
            .result = products_ + point * plan_.product_stride_ + rows.first * width_,
            .depth = tiles,
            .upcoming = right + plan_.gradient_stride_ + index * step * tiles,
            .upcoming_step = step * int64_t{sizeof(float)}};
        lookahead.assign(product);
        const int64_t ahead = index + 1 < groups ? rows.size() : plan_.window_stride_ - rows.first;
        routines_.multiply_transposed(static_cast<int>(rows.size()), plan_.tile_stride_, ahead,
                                      product);
      }
    }
  }

  const WeightGradient& plan_;
  const bool sums_bias_;
  const Routines& routines_;
  const Variant variant_;
  const Transforms& transforms_;
  const int64_t depth_;
  const int64_t width_;
  float* const zeros_;
  float* const windows_;
  float* const gradients_;
  float* const products_;
};

WeightGradient::WeightGradient(const Geometry& geometry, const GradientSchedule& schedule,
                               const Routines& routines)
    : geometry_(geometry),
      schedule_(schedule),
      routines_(&routines),
      tiling_(geometry, schedule.variant.tile),
      panels_(ceil_div(geometry.out_channels, routines.panel())),
      tile_stride_(odd_lines(geometry.depth())),
      window_stride_(odd_lines(schedule.block * tile_stride_)),
      gradient_stride_(odd_lines(schedule.block * routines.panel())),
      product_stride_(odd_lines(std::min(slab_channels, geometry.depth()) * routines.panel())),
      filter_sums_(geometry.depth() * geometry.taps() * geometry.taps() * routines.panel()),
      panel_sums_(filter_sums_ + routines.panel()),
      part_sums_(odd_lines(panels_ * panel_sums_)),
      sources_(places_of_taps(geometry, routines.panel())) {}

int64_t WeightGradient::worker_floats() const {
  return odd_lines(geometry_.depth() + routines_->panel()) +
         schedule_.variant.points() * (window_stride_ + gradient_stride_ + product_stride_);
}

int64_t WeightGradient::scratch_floats() const {
  return folded_floats(geometry_) + schedule_.tile_parts * part_sums_ +
         schedule_.threads() * worker_floats();
}

void WeightGradient::run(const Images<const void>& input, const Images<const void>& output_gradient,
                         void* result, float* bias, float* scratch) const {
  const int parts = schedule_.threads();
  const PaddedImages source = stride_one_input(geometry_, input, scratch, parts);
  float* const sums = scratch + folded_floats(geometry_);
  float* const buffers = sums + schedule_.tile_parts * part_sums_;
  parallel(parts, [&](int thread, int team) {
    const Worker worker(*this, bias != nullptr, buffers + thread * worker_floats());
    for (int part = thread; part < parts; part += team) {
      const int tile_part = part / schedule_.panel_parts;
      worker.work(source, output_gradient,
                  Interval{0, tiling_.count()}.part(tile_part, schedule_.tile_parts),
                  Interval{0, panels_}.part(part % schedule_.panel_parts, schedule_.panel_parts),
                  sums + tile_part * part_sums_);
    }
  });
  parallel(parts, [&](int thread, int team) {
    const Interval panels = Interval{0, panels_}.part(thread, team);
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      float* const total = sums + panel * panel_sums_;
      for (int part = 1; part < schedule_.tile_parts; ++part) {
        const float* const more = total + part * part_sums_;
        for (int64_t n = 0; n < panel_sums_; ++n) total[n] += more[n];
      }
      const int64_t first = panel * routines_->panel();
      const int64_t count = std::min<int64_t>(routines_->panel(), geometry_.out_channels - first);
      const int64_t size = std::ssize(sources_);
      routines_->transforms(schedule_.variant, geometry_.dtype)
          .write_filters({.sums = total,
                          .sources = sources_.data(),
                          .size = size,
                          .data = advanced(result, first * size, geometry_.dtype),
                          .count = count});
      if (bias) std::copy_n(total + filter_sums_, count, bias + first);
    }
  });
}

}  // namespace tenon::native::winograd
