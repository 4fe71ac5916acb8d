#include "backends/native/winograd/weight_gradient.hpp"

#include <algorithm>

#include "backends/native/winograd/fold.hpp"
#include "backends/native/winograd/lookahead.hpp"
#include "core/parallel.hpp"

namespace tenon::native::winograd {

/// One thread's buffers.
class WeightGradient::Worker {
 public:
  Worker(const WeightGradient& plan, bool sums_bias, float* scratch)
      : plan_(plan),
        sums_bias_(sums_bias),
        routines_(*plan.routines_),
        variant_(plan.schedule_.variant),
        transforms_(routines_.transforms(variant_)),
        depth_(plan.geometry_.depth()),
        width_(routines_.panel()),
        groups_(ceil_div(depth_, routines_.max_rows)),
        zeros_(scratch),
        windows_(zeros_ + odd_lines(depth_ + width_)),
        gradients_(windows_ + variant_.points() * plan.window_stride_),
        products_(gradients_ + variant_.points() * plan.gradient_stride_) {
    std::fill_n(zeros_, depth_ + width_, 0.0F);
  }

  /// Writes the sums over `tiles` for `panels`.
  void work(const PaddedImages& input, const Images<const float>& output_gradient, Interval tiles,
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
        lookahead.deal(panels.size() * variant_.points() * groups_,
                       ceil_div(block.size(), routines_.lanes));
      }
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        float* const filters = sums + panel * plan_.panel_sums_;
        float* const bias = filters + plan_.filter_sums_;
        if (index == 0) std::fill_n(bias, width_, 0.0F);
        transform_gradient(output_gradient, block, panel, bias);
        multiply(block.size(), lookahead);
        for (int64_t channel = 0; channel < depth_; ++channel) {
          transforms_.filter_gradient(products_ + channel * width_, plan_.product_stride_,
                                      filters + channel * filter_floats,
                                      /*add=*/index > 0);
        }
      }
    }
  }

 private:
  /// Fills `windows_` as [point][tile][depth].
  void transform_input(const PaddedImages& input, Interval block) const {
    const float* pixels[max_span * max_span];
    for (int64_t index = 0; index < block.size(); ++index) {
      input.square(plan_.tiling_.corner(block.first + index), variant_.span(), zeros_, pixels);
      transforms_.window(
          pixels, depth_,
          {windows_ + index * plan_.tile_stride_, plan_.window_stride_, routines_.lanes});
    }
  }

  /// Fills `gradients_` as [point][tile][channel], and adds to the sums of the bias.
  void transform_gradient(Images<const float> gradient, Interval block, int64_t panel,
                          float* bias) const {
    const Geometry& geometry = plan_.geometry_;
    const int64_t channels = std::min(width_, geometry.out_channels - panel * width_);
    // The transform would leave a whole vector of stale values, which may be slow to multiply.
    if (channels <= routines_.lanes) std::fill(gradients_, products_, 0.0F);
    gradient.data += panel * width_;
    const PaddedImages source{gradient, geometry.out_height, geometry.out_width};
    float block_sums[max_panel] = {};
    const float* pixels[max_span * max_span];
    for (int64_t index = 0; index < block.size(); ++index) {
      source.square(plan_.tiling_.corner(block.first + index), variant_.tile, zeros_, pixels);
      transforms_.gradient(pixels, channels,
                           {gradients_ + index * width_, plan_.gradient_stride_, routines_.lanes});
      if (!sums_bias_) continue;
      for (int pixel = 0; pixel < variant_.tile * variant_.tile; ++pixel) {
        for (int64_t n = 0; n < channels; ++n) block_sums[n] += pixels[pixel][n];
      }
    }
    for (int64_t n = 0; n < channels; ++n) bias[n] += block_sums[n];
  }

  /// Fills `products_` as [point][depth][channel].
  void multiply(int64_t tiles, Lookahead& lookahead) const {
    const int64_t step = ceil_div(width_, groups_);
    for (int point = 0; point < variant_.points(); ++point) {
      const float* const right = gradients_ + point * plan_.gradient_stride_;
      for (int64_t index = 0; index < groups_; ++index) {
        const Interval rows = Interval{0, depth_}.part(index, groups_);
        Product product{.left = windows_ + point * plan_.window_stride_ + rows.first,
                        .right = right,
                        .result = products_ + point * plan_.product_stride_ + rows.first * width_,
                        .depth = tiles,
                        .upcoming = right + plan_.gradient_stride_ + index * step * tiles,
                        .upcoming_step = step * int64_t{sizeof(float)}};
        lookahead.assign(product);
        routines_.multiply_transposed(static_cast<int>(rows.size()), plan_.tile_stride_, product);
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
  const int64_t groups_;  // of input channels, one for each product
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
      product_stride_(odd_lines(geometry.depth() * routines.panel())),
      filter_sums_(geometry.depth() * geometry.taps() * geometry.taps() * routines.panel()),
      panel_sums_(filter_sums_ + routines.panel()),
      part_sums_(odd_lines(panels_ * panel_sums_)) {}

int64_t WeightGradient::worker_floats() const {
  return odd_lines(geometry_.depth() + routines_->panel()) +
         schedule_.variant.points() * (window_stride_ + gradient_stride_ + product_stride_);
}

int64_t WeightGradient::scratch_floats() const {
  return folded_floats(geometry_) + schedule_.tile_parts * part_sums_ +
         schedule_.threads() * worker_floats();
}

void WeightGradient::write_panel(const float* sums, int64_t panel,
                                 const Filters<float>& result) const {
  const int64_t width = routines_->panel();
  const int64_t taps = geometry_.taps();
  const int64_t count = std::min(width, geometry_.out_channels - panel * width);
  // A few input channels at a time, so that both sides of the transposition stay in L1.
  constexpr int64_t chunk = 8;
  int64_t sources[chunk * max_taps * max_taps];
  int64_t targets[chunk * max_taps * max_taps];
  for (int64_t first = 0; first < geometry_.depth(); first += chunk) {
    int size = 0;
    for (int64_t channel = first; channel < std::min(first + chunk, geometry_.depth()); ++channel) {
      const FoldedTaps folded = folded_taps(geometry_, result, channel);
      for (int row = 0; row < folded.rows; ++row) {
        for (int column = 0; column < folded.columns; ++column, ++size) {
          sources[size] = ((channel * taps + row) * taps + column) * width;
          targets[size] = folded.offset + geometry_.stride * (row * result.row_stride +
                                                              column * result.column_stride);
        }
      }
    }
    for (int64_t out = 0; out < count; ++out) {
      float* const to = result.data + (panel * width + out) * result.out_stride;
      for (int n = 0; n < size; ++n) to[targets[n]] = sums[sources[n] + out];
    }
  }
}

void WeightGradient::run(const Images<const float>& input,
                         const Images<const float>& output_gradient, const Filters<float>& result,
                         float* bias, float* scratch) const {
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
    team_barrier();
    const Interval panels = Interval{0, panels_}.part(thread, team);
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      float* const total = sums + panel * panel_sums_;
      for (int part = 1; part < schedule_.tile_parts; ++part) {
        const float* const more = total + part * part_sums_;
        for (int64_t n = 0; n < panel_sums_; ++n) total[n] += more[n];
      }
      write_panel(total, panel, result);
      if (!bias) continue;
      const int64_t first = panel * routines_->panel();
      std::copy_n(total + filter_sums_,
                  std::min<int64_t>(routines_->panel(), geometry_.out_channels - first),
                  bias + first);
    }
  });
}

}  // namespace tenon::native::winograd
