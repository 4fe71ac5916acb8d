#include <algorithm>

#include "backends/native/gemm.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/linear.hpp"
#include "ops/matmul.hpp"
#include "runtime/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/packed_linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/tiles-inl.hpp"

// A linear layer for inference. A large model's weights come from memory on every call, so while
// one piece is multiplied the next is fetched. The packed weight is [panels, terms, features of a
// panel] whatever the number of rows, and nothing is generated, so a new length costs nothing.

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

using namespace tiles;

constexpr int vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = vectors * lanes;
constexpr int64_t register_rows = 6;
// A block of x and two pieces of the weight share the second-level cache.
constexpr int64_t block_rows = 132;
constexpr int64_t piece_terms = 768;
// An activation needs rows this long to hide its latency.
constexpr int64_t epilogue_width = 256;

void pack_weight(const Matrices& weight, const float* from, float* packed) {
  const int64_t terms = weight.columns;
  const auto pack_panel = [&](int64_t panel) HWY_ATTR {
    const int64_t features = std::min(panel_width, weight.rows - panel * panel_width);
    const float* first = from + panel * panel_width * weight.row_stride;
    float* to = packed + panel * terms * panel_width;
    if (features < panel_width) std::fill_n(to, terms * panel_width, 0.0F);
    if (weight.has_rows()) {
      for (int64_t k = 0; k < terms; k += 64) {
        transpose(first + k, weight.row_stride, features, std::min<int64_t>(64, terms - k),
                  to + k * panel_width, panel_width);
      }
      return;
    }
    for (int64_t k = 0; k < terms; ++k) {
      std::copy_n(first + k * weight.column_stride, features, to + k * panel_width);
    }
  };
  parallel_for(ceil_div(weight.rows, panel_width), grain_for(terms * panel_width),
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t panel = begin; panel < end; ++panel) pack_panel(panel);
               });
}

template <int Rows>
HWY_NOINLINE void multiply_rows(const Product& given, int64_t row, uintptr_t ahead, int64_t step) {
  Product product = given;
  product.b_stride = panel_width;
  multiply_in_registers<Rows, vectors>(product, row, 0, [&] {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    ahead += step;
  });
}

/// Multiplies by one piece of a panel, and fetches as much from `next` at an even pace.
void multiply_piece(const Product& product, int64_t rows, const float* next) {
  constexpr std::array by_rows{multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                               multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  const int64_t passes = ceil_div(rows, register_rows);
  const int64_t step = std::min<int64_t>(ceil_div(panel_width * sizeof(float), passes), 64);
  for (int64_t pass = 0; pass < passes; ++pass) {
    const auto [begin, end] = share_of(rows, pass, passes);
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(next) + pass * product.terms * step;
    by_rows[end - begin - 1](product, begin, ahead, step);
  }
}

/// A task is one block of rows times one panel.
struct PackedLinear {
  int64_t spare_floats() const { return ceil_div(size.rows, blocks) * panel_width; }

  void operator()(const Buffers& buffers) const {
    const int64_t panels = ceil_div(size.columns, panel_width);
    parallel(threads, [&](int thread, int team) HWY_ATTR {
      float* spare = static_cast<float*>(buffers.scratch) + thread * spare_floats();
      const auto [begin, end] = share_of(blocks * panels, thread, team);
      for (int64_t block = begin / panels; block * panels < end; ++block) {
        const Share own{std::max<int64_t>(begin - block * panels, 0),
                        std::min(end - block * panels, panels)};
        run_block(buffers, share_of(size.rows, block, blocks), own, spare);
      }
    });
  }

  /// A last panel that is not full goes through `spare`.
  void run_block(const Buffers& buffers, Share rows, Share panels, float* spare) const {
    const int64_t count = rows.end - rows.begin;
    // A few rows stay in the cache whole, and then the weight is best read straight through.
    const int64_t pieces = ceil_div(size.terms, count < 24 ? size.terms : piece_terms);
    int64_t finished = panels.begin * panel_width;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const Share terms = share_of(size.terms, piece, pieces);
      const auto weight_at = [&](int64_t panel, int64_t term) {
        return buffers.in(1) + (panel * size.terms + term) * panel_width;
      };
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t column = panel * panel_width;
        const int64_t width = std::min(panel_width, size.columns - column);
        const bool is_full = width == panel_width;
        float* y = buffers.out() + rows.begin * size.columns + column;
        multiply_piece({buffers.in(0) + rows.begin * size.terms + terms.begin, size.terms,
                        weight_at(panel, terms.begin), panel_width, is_full ? y : spare,
                        is_full ? size.columns : panel_width, terms.end - terms.begin, piece > 0},
                       count,
                       panel + 1 < panels.end ? weight_at(panel + 1, terms.begin)
                                              : weight_at(panels.begin, terms.end % size.terms));
        if (piece + 1 < pieces) continue;
        for (int64_t row = 0; !is_full && row < count; ++row) {
          std::copy_n(spare + row * panel_width, width, y + row * size.columns);
        }
        if (column + width - finished < epilogue_width && panel + 1 < panels.end) continue;
        finish_layer(buffers, activation, size.columns, rows, {finished, column + width});
        finished = column + width;
      }
    }
  }

  GemmSize size;
  Activation activation;
  int threads;
  int64_t blocks;
};

}  // namespace

int64_t features_per_panel() { return panel_width; }

void build_kernel(const Linear& op, const Call& call, Kernel& kernel) {
  const Matrices weight = matrix_of(kernel.inputs[1].desc);
  const GemmSize size{call.outputs[0].size() / weight.rows, weight.rows, weight.columns};
  const int64_t panels = ceil_div(size.columns, panel_width);
  kernel.inputs[1].packing = std::make_shared<const Packing>(
      Packing{text("panels of ", panel_width), panels * panel_width * size.terms * sizeof(float),
              [weight](const void* from, void* packed) HWY_ATTR {
                pack_weight(weight, static_cast<const float*>(from), static_cast<float*>(packed));
              }});

  const int threads = threads_for(call, size.multiply_adds());
  int64_t blocks = ceil_div(size.rows, block_rows);
  if (blocks * panels % threads != 0 && blocks * panels < 8 * threads) {
    blocks = std::min(round_up(blocks, threads), ceil_div(size.rows, register_rows));
  }
  const PackedLinear layer{size, op.activation, threads, blocks};
  kernel.scratch_bytes = threads * layer.spare_floats() * sizeof(float);
  kernel.run = layer;
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(features_per_panel);
HWY_EXPORT(build_kernel);

Kernel prepare_packed_linear(const Linear& op, const Call& call) {
  call.require_floats();
  decline_unless(!call.training, "would pack the weight at every step of training");
  Kernel kernel = call.row_major_kernel("packed_gemm");
  const Desc& weight = call.inputs[1];
  decline_unless(2 * weight.shape[0] > HWY_DYNAMIC_DISPATCH(features_per_panel)(),
                 "has too few output features to fill a panel");
  if (!weight.layout.is_blocked() && matrix_of(weight).suits_gemm()) kernel.inputs[1].desc = weight;
  kernel.inputs[1].is_weight = true;
  HWY_DYNAMIC_DISPATCH(build_kernel)(op, call, kernel);
  return kernel;
}

/// With AVX-512 and a last panel that is nearly full, it is faster on few rows and level on many.
/// The rows do not decide, so that a model keeps one packed copy for all lengths.
bool beats_onednn(const Call& call) {
  const int64_t width = HWY_DYNAMIC_DISPATCH(features_per_panel)();
  const int64_t features = call.inputs[1].shape[0];
  const int64_t unused = round_up(features, width) - features;
  return call.inputs[0].dtype == DType::f32 && !call.training && width == 64 &&
         32 * unused <= features;
}

}  // namespace

void implement_packed_linear(Registry& registry) {
  registry.implement(Backend::native, prepare_packed_linear, beats_onednn);
}

}  // namespace tenon::native
#endif
