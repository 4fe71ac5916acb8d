#include <algorithm>

#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "backends/native/simd/reals.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// Each task multiplies one tile of one group's patches by one part of that group's filters.
template <class T>
class Forward {
 public:
  Forward(const Patches& patches, const Activation& activation, int threads, bool redoes_borders)
      : patches_(patches),
        activation_(activation),
        threads_(threads),
        redoes_borders_(redoes_borders),
        tiles_(ceil_div(patches.row_count, patches.rows_per_tile())) {
    const int64_t groups = patches.is_depthwise ? 1 : patches.groups;
    if (tiles_ * groups < threads && patches.group_outputs > patches.row_count / tiles_) {
      parts_ = static_cast<int>(std::min(threads / (tiles_ * groups), patches.group_outputs));
    } else if (tiles_ * groups % threads != 0) {
      tiles_ = std::min(round_up(tiles_, threads), patches.row_count);
    }
    tasks_ = tiles_ * groups * parts_;
    if (!patches.is_pointwise && !patches.is_depthwise) {
      tile_size_ = round_up(ceil_div(patches.row_count, tiles_) * patches.column_count, 16);
    }
  }

  size_t scratch_bytes() const { return threads_ * tile_size_ * sizeof(T); }

  void operator()(const Buffers& buffers) const {
    parallel(threads_, [&](int thread, int team) {
      T* tile = static_cast<T*>(buffers.scratch) + thread * tile_size_;
      const Share tasks = share_of(tasks_, thread, team);
      const int64_t per_tile = tasks_ / tiles_;
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Share rows = share_of(patches_.row_count, task / per_tile, tiles_);
        Share filters{0, patches_.y_channels};
        if (patches_.is_depthwise) {
          depthwise_loops<T>().forward(patches_, rows, buffers.in<T>(0), buffers.in<T>(1),
                                       buffers.out<T>());
        } else {
          filters = multiply(buffers, rows, task % per_tile / parts_, task % parts_, tile);
        }
        finish_layer<T>(buffers, activation_, patches_.y_channels, rows, filters);
      }
    });
  }

 private:
  /// Returns the filters that it applied.
  Share multiply(const Buffers& buffers, Share rows, int64_t group, int part, T* tile) const {
    const int64_t terms = patches_.column_count;
    const Share own = share_of(patches_.group_outputs, part, parts_);
    const int64_t first = group * patches_.group_outputs + own.begin;
    const T* filters = buffers.in<T>(1) + first * terms;
    T* y = buffers.out<T>() + first;
    const int64_t y_stride = patches_.y_channels;
    gemm({length(rows), length(own), terms}, patches_.matrix(buffers.in<T>(0), group, rows, tile),
         {filters, 1, terms}, y + rows.begin * y_stride, y_stride);
    for (int64_t row = rows.begin; redoes_borders_ && row < rows.end; ++row) {
      patches_.redo_if_padded(buffers.in<T>(0), group, row, filters, length(own),
                              y + row * y_stride);
    }
    return {first, first + length(own)};
  }

  Patches patches_;
  Activation activation_;
  int threads_;
  bool redoes_borders_;
  int parts_ = 1;
  int64_t tiles_;
  int64_t tasks_;
  int64_t tile_size_ = 0;
};

/// Patches hold zeros for the padding, which would spread a weight's NaN or infinity too far. So
/// the first offer needs finite weights, and the second computes the borders again.
template <bool RedoesBorders, class T>
Kernel prepare_patches(const Conv& op, const Call& call) {
  const ConvGeometry geometry = op.geometry(call.inputs);
  const Patches patches(geometry);
  Kernel kernel = channels_last_kernel(call, patches);
  kernel.inputs[1] = {.desc = patch_weight(call.inputs[1], patches), .is_weight = true};
  kernel.inputs[1].needs_finite = !RedoesBorders && geometry.has_padding() && !call.relaxed_nan;
  const Forward<T> forward(patches, op.activation, threads_for(call, geometry.multiply_adds()),
                           RedoesBorders);
  kernel.scratch_bytes = forward.scratch_bytes();
  kernel.run = forward;
  return kernel;
}

}  // namespace

void implement_conv(Registry& registry) {
  registry.implement(Backend::native, prepare_grouped_conv, "grouped");
  offer_for_reals<prepare_patches<false, float>, prepare_patches<false, double>>(registry,
                                                                                 "patches");
  offer_for_reals<prepare_patches<true, float>, prepare_patches<true, double>>(
      registry, "patches with exact borders");
  registry.implement(Backend::native, prepare_deconv);
  registry.implement(Backend::native, prepare_conv_backward_data);
  registry.implement(Backend::native, prepare_conv_backward_weights);
}

}  // namespace tenon::native
