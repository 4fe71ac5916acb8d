#include <algorithm>
#include <optional>

#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
#include "core/shapes.hpp"

// A deconvolution and a convolution's data gradient are one computation: from the y of a
// convolution and its weight to its x.

namespace tenon::native {
namespace {

class Transposed {
 public:
  Transposed(const Patches& patches, const std::optional<Activation>& epilogue, int threads)
      : patches_(patches),
        epilogue_(epilogue),
        threads_(threads),
        bands_(patches.bands_per_image(threads)),
        tile_rows_(patches.rows_per_tile()),
        tile_floats_(patches.is_depthwise ? 0 : round_up(tile_rows_ * patches.column_count, 16)) {}

  size_t scratch_bytes() const { return threads_ * tile_floats_ * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    const int64_t channels = patches_.x_channels;
    parallel(threads_, [&](int thread, int team) {
      float* tile = static_cast<float*>(buffers.scratch) + thread * tile_floats_;
      const Share tasks = share_of(patches_.batch * bands_, thread, team);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Patches::Band band = patches_.band(task, bands_);
        std::fill_n(buffers.out() + band.x_pixels.begin * channels,
                    length(band.x_pixels) * channels, 0.0F);
        if (patches_.is_depthwise) {
          depthwise_transposed(patches_, band, buffers.in(0), buffers.in(1), buffers.out());
        } else {
          multiply_and_scatter(buffers, band, tile);
        }
        if (epilogue_) finish_layer(buffers, *epilogue_, channels, band.x_pixels, {0, channels});
      }
    });
  }

 private:
  void multiply_and_scatter(const Buffers& buffers, const Patches::Band& band, float* tile) const {
    const int64_t columns = patches_.column_count;
    const int64_t filters = patches_.group_outputs;
    const Operand<float> y{buffers.in(0), patches_.y_channels};
    const Operand<float> weight{buffers.in(1), columns};
    for (int64_t row = band.rows.begin; row < band.rows.end; row += tile_rows_) {
      const Share rows{row, std::min(row + tile_rows_, band.rows.end)};
      for (int64_t group = 0; group < patches_.groups; ++group) {
        gemm({length(rows), columns, filters}, y.from(row, group * filters),
             weight.from(group * filters, 0), tile, columns);
        patches_.scatter(tile, group, rows, band.x_pixels, buffers.out());
      }
    }
  }

  Patches patches_;
  std::optional<Activation> epilogue_;  ///< Empty for an operator without bias and residual.
  int threads_;
  int bands_;
  int64_t tile_rows_;
  int64_t tile_floats_;
};

Kernel prepare_transposed(const ConvGeometry& geometry, const std::optional<Activation>& epilogue,
                          const Call& call) {
  const Patches patches(geometry);
  Kernel kernel = channels_last_kernel(call, patches);
  if (!patches.is_depthwise) kernel.name = "gemm_col2im";
  kernel.inputs[1] = {.desc = patch_weight(call.inputs[1], patches), .is_weight = true};
  const Transposed transposed(patches, epilogue, threads_for(call, geometry.multiply_adds()));
  kernel.scratch_bytes = transposed.scratch_bytes();
  kernel.run = transposed;
  return kernel;
}

}  // namespace

Kernel prepare_deconv(const Deconv& op, const Call& call) {
  return prepare_transposed(op.geometry(call.inputs), op.activation, call);
}

Kernel prepare_conv_backward_data(const ConvBackwardData& op, const Call& call) {
  return prepare_transposed(op.geometry(call.inputs), std::nullopt, call);
}

}  // namespace tenon::native
