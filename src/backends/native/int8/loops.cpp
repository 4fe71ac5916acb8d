#include <algorithm>
#include <numeric>

#include "backends/native/int8/layer.hpp"
#include "runtime/dispatch/cpu.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/int8/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/int8/finish-inl.hpp"
#include "backends/native/int8/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// Sums wait in the first cache until this many rows can be finished together.
constexpr int64_t chunk_rows = 24;

TileLoops loops_for(const Int8Layer& layer, bool has_zero_points) {
  if (layer.is_depthwise) return tile_loops<Method::depthwise, 4>();
  if (layer.x_dtype == DType::f32) {
    return has_zero_points ? tile_loops<Method::floats_with_zero_points, 4>()
                           : tile_loops<Method::floats, 4>();
  }
#if HWY_TARGET == HWY_AVX3
  if (layer.dots == ByteDots::vnni) return tile_loops<Method::vnni, vnni_rows>();
#elif HWY_ARCH_ARM_A64
  if (layer.dots == ByteDots::i8mm) return tile_loops<Method::vnni, vnni_rows>();
  if (layer.dots == ByteDots::dotprod) return tile_loops<Method::signed_dots, vnni_rows>();
#endif
  return tile_loops<follows_order ? Method::ordered : Method::widening, byte_rows, byte_vectors>();
}

void sum_rows(const Source& source, const Int8Block& block, const uint8_t* x) {
  for (int64_t row = 0; row < block.rows; ++row) {
    uint32_t sum = 0;
    for (const int64_t segment : source.segments) {
      const uint8_t* terms = x + block.offsets[row] + segment;
      sum = std::accumulate(terms, terms + source.segment_terms, sum);
    }
    block.row_sums[row] = static_cast<int32_t>(sum);
  }
}

void subtract_rows(const Chunk& chunk, const int32_t* row_sums, const int32_t* zero_points) {
  int32_t* sums = chunk.sums;
  for (int64_t row = 0; row < chunk.rows; ++row) {
    for (int64_t i = 0; i < chunk.columns; i += lanes, sums += lanes) {
      const Integers excess = hn::Set(di, row_sums[row]) * hn::Load(di, zero_points + i);
      hn::Store(hn::Load(di, sums) - excess, di, sums);
    }
  }
}

/// Has what follows a panel's weights on its way: its sums and its order.
void fetch_tail(const Panels& panels, uintptr_t panel) {
  const int64_t bytes = panels.bytes_of(panels.width);
  for (int64_t at = panels.quads() * panels.width * quad; at < bytes; at += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(panel + at), 0, 2);
}

void run_panel(const Int8Layer& layer, const Buffers& buffers, Int8Block& block,
               const Int8Task& task, int64_t index, const Finisher& finish) {
  HWY_ALIGN int32_t sums[chunk_rows * panel_width];
  const Source& source = layer.source;
  const PanelPlace panel(layer, buffers, block.first_matrix, index);
  const Channels channels(layer, buffers, panel, finish.gain());
  const uint8_t* x =
      block.x + (layer.is_depthwise ? panel.channel : panel.group * layer.group_inputs);
  const bool needs_row_sums =
      channels.has_zero_points && !layer.is_depthwise && is_byte(layer.x_dtype);
  if (needs_row_sums && std::exchange(block.summed_group, panel.group) != panel.group)
    sum_rows(source, block, x);
  const bool is_plain = panel.columns == panel_width && !needs_row_sums;
  // The padding holds the zero point, and adds nothing if that is 0, as it is after a ReLU.
  const bool skips_padding = source.pads_segments() &&
                             Grid(buffers, slot::x_scale, layer.x_dtype).zero == 0 &&
                             layer.x_centre() == 0;
  const int64_t image_row = block.y_row % source.rows();
  const int64_t segment_weights = ceil_div(source.segment_terms, quad) * panel.width;
  const int64_t segment_order = layer.panels.segment_order();

  const TileLoops loops = loops_for(layer, channels.has_zero_points);
  const RowTiles cut(block.rows, loops.most_rows);
  const int64_t quad_bytes = (layer.panels.width + (layer.panels.is_ordered ? 1 : 0)) * quad;
  const int64_t step = std::min<int64_t>(ceil_div(quad_bytes, cut.count), 64);
  const int64_t tile_fetch = layer.panels.quads() * step;
  // With several tiles, their steps are short enough to get from this panel's order to the next's.
  auto next_panel = reinterpret_cast<uintptr_t>(panel.sums + panel.width);
  if (cut.count == 1) {
    next_panel = reinterpret_cast<uintptr_t>(panel.weights) + layer.panels.bytes_of(panel.columns);
    fetch_tail(layer.panels, next_panel);
  }
  const Share own = share_of(cut.count, task.slice, task.slices);
  Chunk chunk{sums, 0, panel.columns, 0};
  for (int64_t i = own.begin; i < own.end; ++i) {
    const int64_t row = cut.first_row(i);
    const int64_t rows = cut.first_row(i + 1) - row;
    const int64_t position = (block.y_row + row) * layer.y_stride() + panel.channel;
    fetch_result(layer, buffers, position, rows);
    const Share live = skips_padding
                           ? source.live_segments({image_row + row, image_row + row + rows})
                           : Share{0, layer.panels.segments};
    const Tile tile{.x = x,
                    .offsets = block.offsets + row,
                    .segments = source.segments.data() + live.begin,
                    .segment_count = live.end - live.begin,
                    .segment_terms = source.segment_terms,
                    .weights = panel.weights + live.begin * segment_weights,
                    .starts = channels.starts,
                    .zero_points = channels.zero_points,
                    .sums = sums + chunk.rows * panel.width,
                    .ahead = next_panel + i * tile_fetch,
                    .step = step,
                    .order = panel.sums + panel.width + live.begin * segment_order};
    if (is_plain && chunk.rows == 0 && finish.multiply(tile, rows, position, channels)) continue;
    loops.of(rows, panel.width / lanes)(tile);
    if (chunk.rows == 0) chunk.position = position;
    chunk.rows += rows;
    if (i + 1 < own.end && chunk.rows + loops.most_rows <= chunk_rows) continue;
    if (needs_row_sums)
      subtract_rows(chunk, block.row_sums + row + rows - chunk.rows, channels.zero_points);
    finish(chunk, channels);
    chunk.rows = 0;
  }
}

void run_task(const Int8Layer& layer, const Buffers& buffers, Int8Block& block,
              const Int8Task& task) {
  const Finisher finish(layer, buffers);
  for (int64_t index = task.panel; index < task.panel + task.panels; ++index)
    run_panel(layer, buffers, block, task, index, finish);
}

Int8Loops target_loops() {
  return {lanes,
          panel_width,
          follows_order && byte_dots() == ByteDots::none ? byte_vectors * lanes : 0,
          run_task,
          transform_block,
          run_winograd_task};
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {
HWY_EXPORT(target_loops);
}

ByteDots byte_dots() {
  if (cpu().native_vnni) return ByteDots::vnni;
  if (cpu().i8mm) return ByteDots::i8mm;
  return cpu().dotprod ? ByteDots::dotprod : ByteDots::none;
}

Int8Loops int8_loops() { return HWY_DYNAMIC_DISPATCH(target_loops)(); }

}  // namespace tenon::native
#endif
