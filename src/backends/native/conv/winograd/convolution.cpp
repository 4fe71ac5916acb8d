#include "backends/native/conv/winograd/convolution.hpp"

#include <algorithm>

#include "backends/native/conv/winograd/fold.hpp"
#include "backends/native/conv/winograd/lookahead.hpp"
#include "backends/native/matmul/epilogue.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/parallel.hpp"

namespace tenon::native::winograd {

std::optional<Ramp> as_ramp(const Activation& activation) {
  const auto alpha = static_cast<float>(activation.alpha);
  switch (activation.kind) {
    case Activation::Kind::none: return Ramp{};
    case Activation::Kind::relu: return Ramp{.low = 0};
    case Activation::Kind::leaky_relu: return Ramp{.slope = alpha};
    case Activation::Kind::clip:
      return Ramp{.low = alpha, .high = static_cast<float>(activation.beta)};
    default: return std::nullopt;
  }
}

/// One thread's buffers. A job is one panel of output channels for one block of tiles.
class Convolution::Worker {
 public:
  Worker(const Convolution& plan, const Operands& operands, const PaddedImages& input,
         const float* weights, float* scratch)
      : plan_(plan),
        routines_(*plan.routines_),
        variant_(plan.schedule_.variant),
        transforms_(routines_.transforms(variant_, plan.geometry_.dtype)),
        operands_(operands),
        ramp_(as_ramp(operands.activation)),
        input_(input),
        weights_(weights),
        zeros_(scratch),
        windows_(zeros_ + odd_lines(plan.padded_depth_)),
        products_(windows_ + variant_.points() * plan.window_stride_),
        slab_(products_ + variant_.points() * plan.product_stride_) {
    std::fill_n(zeros_, plan.padded_depth_, 0.0F);
  }

  /// Does `job`, while fetching what the job that probably follows will need.
  void work(int64_t job, int64_t following) {
    const FilterTransform& filters = plan_.filters_;
    const int64_t panel = job % filters.panels();
    if (job / filters.panels() != block_) transform_block(job / filters.panels());
    Lookahead lookahead = look_ahead(panel, following / filters.panels());
    if (plan_.schedule_.weights == WeightTiming::per_panel) {
      multiply_by_slabs(panel, lookahead);
    } else {
      multiply(weights_ + panel * filters.panel_floats(),
               weights_ + following % filters.panels() * filters.panel_floats(), lookahead);
    }
    recover(panel);
  }

 private:
  Interval tiles_of(int64_t block) const {
    return Interval{0, plan_.tiling_.count()}.part(block, plan_.schedule_.blocks);
  }

  /// The tiles of the block that one product takes, counted from the block's start.
  Interval group(int64_t index) const { return Interval{0, tiles_.size()}.part(index, groups_); }

  /// Fills `windows_` as [point][group][vector of channels][tile][lane].
  void transform_block(int64_t block) {
    block_ = block;
    tiles_ = tiles_of(block);
    groups_ = ceil_div(tiles_.size(), routines_.max_rows);
    const void* pixels[max_span * max_span];
    for (int64_t index = 0; index < groups_; ++index) {
      const Interval rows = group(index);
      float* to = windows_ + rows.first * plan_.padded_depth_;
      for (int64_t row = rows.first; row < rows.end; ++row, to += routines_.lanes) {
        input_.square(plan_.tiling_.corner(tiles_.first + row), variant_.span(), zeros_, pixels);
        transforms_.window(pixels, plan_.geometry_.depth(),
                           {to, plan_.window_stride_, rows.size() * routines_.lanes});
      }
    }
  }

  Lookahead look_ahead(int64_t panel, int64_t following_block) const {
    const Geometry& geometry = plan_.geometry_;
    Lookahead lookahead;
    if (plan_.schedule_.blocks <= plan_.schedule_.threads) return lookahead;
    if (panel == 0) {
      const auto add = [&](const Images<const void>& images) {
        lookahead.add({images, geometry.out_height, geometry.out_width}, geometry.out_channels,
                      plan_.tiling_, tiles_, variant_.tile);
      };
      const Images<void>& output = operands_.output;
      add({output.data, output.element_bytes, output.batch_stride, output.row_stride,
           output.pixel_stride});
      if (operands_.addend.data && operands_.addend.data != output.data) add(operands_.addend);
    }
    if (following_block != block_) {
      lookahead.add(input_, geometry.depth(), plan_.tiling_, tiles_of(following_block),
                    variant_.span());
    }
    const int64_t depth = plan_.schedule_.weights == WeightTiming::per_panel
                              ? std::min(slab_channels, plan_.padded_depth_)
                              : plan_.padded_depth_;
    lookahead.deal(variant_.points() * groups_ * (plan_.padded_depth_ / depth),
                   depth / routines_.lanes);
    return lookahead;
  }

  /// The product of one group's windows at one point with the weights of some input channels.
  Product product_of(int point, Interval rows, Interval channels, const float* weights) const {
    return {.left = windows_ + point * plan_.window_stride_ + rows.first * plan_.padded_depth_ +
                    channels.first * rows.size(),
            .right = weights,
            .result = products_ + point * plan_.product_stride_ + rows.first * routines_.panel(),
            .depth = channels.size(),
            .continues = channels.first > 0};
  }

  /// Fills `products_` as [point][tile][channel]. The groups share the fetching of the next point.
  void multiply(const float* weights, const float* following_weights, Lookahead& lookahead) const {
    const int64_t depth = plan_.geometry_.depth();
    const int64_t step = ceil_div(routines_.panel(), groups_);
    for (int point = 0; point < variant_.points(); ++point) {
      const float* const next = weights + plan_.filters_.point_stride();
      const float* const upcoming = point + 1 < variant_.points() ? next : following_weights;
      for (int64_t index = 0; index < groups_; ++index) {
        const Interval rows = group(index);
        Product product = product_of(point, rows, {0, depth}, weights);
        product.upcoming = upcoming + index * step * depth;
        product.upcoming_step = step * int64_t{sizeof(float)};
        lookahead.assign(product);
        routines_.multiply(static_cast<int>(rows.size()), product);
      }
      weights = next;
    }
  }

  /// The same from the original weights. Those of a slab stay in cache, so here it is the windows
  /// that are fetched ahead.
  void multiply_by_slabs(int64_t panel, Lookahead& lookahead) const {
    const int64_t depth = plan_.geometry_.depth();
    for (int64_t first = 0; first < depth; first += slab_channels) {
      const Interval channels{first, std::min(first + slab_channels, depth)};
      plan_.filters_.transform(operands_.weights, panel, channels, slab_, plan_.slab_stride_);
      for (int point = 0; point < variant_.points(); ++point) {
        for (int64_t index = 0; index < groups_; ++index) {
          const Interval rows = group(index);
          Product product = product_of(point, rows, channels, slab_ + point * plan_.slab_stride_);
          product.upcoming = product.left + plan_.window_stride_;
          product.upcoming_step = rows.size() * int64_t{sizeof(float)};
          lookahead.assign(product);
          routines_.multiply(static_cast<int>(rows.size()), product);
        }
      }
    }
  }

  void recover(int64_t panel) const {
    const Geometry& geometry = plan_.geometry_;
    const Images<const void>& addend = operands_.addend;
    const int64_t width = routines_.panel();
    const int64_t channel = panel * width;
    const Tiling& tiling = plan_.tiling_;
    OutputTile tile{.row_stride = operands_.output.row_stride * tiling.step(),
                    .pixel_stride = operands_.output.pixel_stride * tiling.step(),
                    .addend_row_stride = addend.row_stride * tiling.step(),
                    .addend_pixel_stride = addend.pixel_stride * tiling.step(),
                    .bias = operands_.bias ? operands_.bias + channel : nullptr,
                    .channels = std::min(width, geometry.out_channels - channel),
                    .ramp = ramp_.value_or(Ramp{})};
    for (int64_t index = 0; index < tiles_.size(); ++index) {
      const auto [image, row, column, step] = tiling.corner(tiles_.first + index);
      tile.data = operands_.output.at(image, row, column, channel);
      if (addend.data) tile.addend = addend.at(image, row, column, channel);
      tile.rows = tiling.pixels(row, geometry.out_height);
      tile.columns = tiling.pixels(column, geometry.out_width);
      transforms_.output(products_ + index * width, plan_.product_stride_, tile);
    }
    if (!ramp_) activate(channel, tile.channels);
  }

  /// Applies the activation to the block's outputs, which are still in cache.
  void activate(int64_t channel, int64_t channels) const {
    const Geometry& geometry = plan_.geometry_;
    const Tiling& tiling = plan_.tiling_;
    tiling.for_each_strip(tiles_, [&](const Tiling::Corner& corner, int64_t tiles) {
      for (int64_t n = 0; n < tiling.pixels(corner.row, geometry.out_height); ++n) {
        const int64_t row = corner.row + n * corner.step;
        void* const y = operands_.output.at(corner.image, row, corner.column, channel);
        apply_epilogue({.y = static_cast<float*>(y),
                        .rows = tiling.pixels(corner.column, geometry.out_width, tiles),
                        .columns = channels,
                        .stride = operands_.output.pixel_stride * corner.step},
                       operands_.activation);
      }
    });
  }

  const Convolution& plan_;
  const Routines& routines_;
  const Variant variant_;
  const Transforms& transforms_;
  const Operands& operands_;
  const std::optional<Ramp> ramp_;
  const PaddedImages& input_;
  const float* const weights_;
  float* const zeros_;
  float* const windows_;
  float* const products_;
  float* const slab_;
  int64_t block_ = -1;  // the one that `windows_` holds
  Interval tiles_;
  int64_t groups_ = 0;
};

Convolution::Convolution(const Geometry& geometry, const Schedule& schedule,
                         const Routines& routines)
    : geometry_(geometry),
      schedule_(schedule),
      routines_(&routines),
      filters_(geometry, schedule.variant, routines),
      tiling_(geometry, schedule.variant.tile),
      padded_depth_(round_up(geometry.depth(), routines.lanes)),
      window_stride_(odd_lines(ceil_div(tiling_.count(), schedule.blocks) * padded_depth_)),
      product_stride_(odd_lines(ceil_div(tiling_.count(), schedule.blocks) * routines.panel())),
      slab_stride_(odd_lines(std::min(slab_channels, geometry.depth()) * routines.panel())) {}

int64_t Convolution::shared_floats() const {
  return folded_floats(geometry_) +
         (schedule_.weights == WeightTiming::per_call ? filters_.floats() : 0);
}

int64_t Convolution::worker_floats() const {
  return odd_lines(padded_depth_) +
         schedule_.variant.points() * (window_stride_ + product_stride_) +
         (schedule_.weights == WeightTiming::per_panel ? schedule_.variant.points() * slab_stride_
                                                       : 0);
}

int64_t Convolution::scratch_floats() const {
  return shared_floats() + schedule_.threads * worker_floats();
}

void Convolution::run(const Operands& operands, float* scratch) const {
  const int threads = schedule_.threads;
  float* const folded = scratch;
  const PaddedImages input = stride_one_input(geometry_, operands.input, folded, threads);

  const auto* weights = static_cast<const float*>(operands.weights.data);
  if (schedule_.weights == WeightTiming::per_call) {
    float* const transformed = folded + folded_floats(geometry_);
    filters_.all_panels(operands.weights, transformed, threads);
    weights = transformed;
  }

  const int64_t count = schedule_.blocks * filters_.panels();
  Tasks jobs(count, threads);
  parallel(threads, [&](int thread, int) {
    Worker worker(*this, operands, input, weights,
                  scratch + shared_floats() + thread * worker_floats());
    while (const std::optional<int64_t> job = jobs.next(thread))
      worker.work(*job, std::clamp<int64_t>(jobs.after(*job, thread), 0, count - 1));
  });
}

}  // namespace tenon::native::winograd
