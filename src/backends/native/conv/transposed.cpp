#include <algorithm>
#include <optional>

#include "backends/native/conv/depthwise.hpp"
#include "backends/native/conv/kernels.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"

// A deconvolution and a convolution's data gradient are one computation: from the y of a
// convolution and its weight to its x.

namespace tenon::native {
namespace {

template <class T>
class Transposed {
 public:
  Transposed(const Patches& patches, const std::optional<Activation>& epilogue, int threads)
      : patches_(patches),
        epilogue_(epilogue),
        threads_(threads),
        bands_(patches.bands_per_image(threads)),
        tile_rows_(patches.rows_per_tile()),
        tile_size_(patches.is_depthwise ? 0 : round_up(tile_rows_ * patches.column_count, 16)) {}

  size_t scratch_bytes() const { return threads_ * tile_size_ * sizeof(T); }

  void operator()(const Buffers& buffers) const {
    const int64_t channels = patches_.x_channels;
    parallel(threads_, [&](int thread, int team) {
      T* tile = static_cast<T*>(buffers.scratch) + thread * tile_size_;
      const Share tasks = share_of(patches_.batch * bands_, thread, team);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Patches::Band band = patches_.band(task, bands_);
        std::fill_n(buffers.out<T>() + band.x_pixels.begin * channels,
                    length(band.x_pixels) * channels, T{0});
        if (patches_.is_depthwise) {
          depthwise_loops<T>().transposed(patches_, band, buffers.in<T>(0), buffers.in<T>(1),
                                          buffers.out<T>());
        } else {
          multiply_and_scatter(buffers, band, tile);
        }
        if (epilogue_) finish_layer<T>(buffers, *epilogue_, channels, band.x_pixels, {0, channels});
      }
    });
  }

 private:
  void multiply_and_scatter(const Buffers& buffers, const Patches::Band& band, T* tile) const {
    const int64_t columns = patches_.column_count;
    const int64_t filters = patches_.group_outputs;
    const Operand<T> y{buffers.in<T>(0), patches_.y_channels};
    const Operand<T> weight{buffers.in<T>(1), columns};
    for (int64_t row = band.rows.begin; row < band.rows.end; row += tile_rows_) {
      const Share rows{row, std::min(row + tile_rows_, band.rows.end)};
      for (int64_t group = 0; group < patches_.groups; ++group) {
        gemm({length(rows), columns, filters}, y.from(row, group * filters),
             weight.from(group * filters, 0), tile, columns);
        patches_.scatter(tile, group, rows, band.x_pixels, buffers.out<T>());
      }
    }
  }

  Patches patches_;
  std::optional<Activation> epilogue_;  ///< Empty for an operator without bias and residual.
  int threads_;
  int bands_;
  int64_t tile_rows_;
  int64_t tile_size_;
};

Kernel prepare_transposed(const ConvGeometry& geometry, const std::optional<Activation>& epilogue,
                          const Call& call) {
  const Patches patches(geometry);
  Kernel kernel = channels_last_kernel(call, patches);
  if (!patches.is_depthwise) kernel.name = "gemm_col2im";
  kernel.inputs[1] = {.desc = patch_weight(call.inputs[1], patches), .is_weight = true};
  with_real_type(call.require_reals(), [&]<class T>() {
    const Transposed<T> transposed(patches, epilogue, threads_for(call, geometry.multiply_adds()));
    kernel.scratch_bytes = transposed.scratch_bytes();
    kernel.run = transposed;
  });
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
