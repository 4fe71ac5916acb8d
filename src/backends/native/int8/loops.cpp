#include <algorithm>
#include <numeric>

#include "backends/native/epilogue.hpp"
#include "backends/native/int8/layer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/int8/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/int8/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// Sums wait in the first cache until this many tiles can be finished together.
constexpr int64_t tiles_per_chunk = 4;
constexpr int64_t vnni_rows = 6;

/// What each channel of a panel needs. With x and w as kernels hold them, over K terms,
///   sum (x - zx)(w - zw) = sum x w - zx (sum w - K zw) - zw sum x.
struct Channels {
  Channels(const Int8Layer& layer, const Buffers& buffers, const int32_t* weight_sums,
           int64_t first, int64_t count) {
    const Grid x(buffers, slot::x_scale, layer.x_dtype);
    const float* scales = buffers.in(slot::weight_scale);
    const auto* zeros = buffers.in<uint8_t>(slot::weight_zero_point);
    const float* biases = buffers.in(slot::bias);
    const Integers flip = hn::Set(di, layer.weight_dtype == DType::i8 ? 0x80 : 0);
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t part = std::min(lanes, count - i);
      V scale = all(scales != nullptr ? *scales : 1);
      if (layer.scale_step != 0) scale = load(scales + first + i, part);
      Integers zero = hn::Set(di, zeros != nullptr ? *zeros : 0);
      if (layer.zero_point_step != 0) zero = load_bytes(zeros + first + i, part);
      zero = hn::IfThenElseZero(hn::FirstN(di, part), hn::Xor(zero, flip) - hn::Set(di, 128));
      has_zero_points |= !hn::AllTrue(di, zero == hn::Zero(di));
      const Integers terms = hn::Set(di, static_cast<int32_t>(layer.panels.terms()));
      hn::Store(zero, di, zero_points + i);
      hn::Store((terms * zero - hn::Load(di, weight_sums + i)) * hn::Set(di, x.zero), di,
                starts + i);
      hn::Store(scale * all(x.scale), d, multipliers + i);
      hn::Store(biases != nullptr ? load(biases + first + i, part) : all(0), d, shifts + i);
    }
  }

  HWY_ALIGN int32_t starts[panel_width];
  HWY_ALIGN int32_t zero_points[panel_width];
  HWY_ALIGN float multipliers[panel_width];
  HWY_ALIGN float shifts[panel_width];
  bool has_zero_points = false;
};

/// Finished sums, and their place in y.
struct Chunk {
  int32_t* sums;
  int64_t rows;
  int64_t columns;
  int64_t position;
};

/// Turns sums into y.
class Finisher {
 public:
  Finisher(const Int8Layer& layer, const Buffers& buffers)
      : layer_(layer),
        buffers_(buffers),
        residual_(buffers, slot::residual_scale, layer.residual_dtype),
        y_(buffers, slot::y_scale, layer.y_dtype),
        is_direct_(is_byte(layer.y_dtype) ? only_bounds(layer.activation) : !layer.activation),
        write_(y_, is_direct_ ? layer.activation : Activation{}) {}

  HWY_FLATTEN void operator()(const Chunk& chunk, const Channels& channels) const {
    if (layer_.y_dtype == DType::i32) {
      return each(chunk, [y = buffers_.out<int32_t>()](int32_t* sums, int64_t /*column*/,
                                                       int64_t at, int64_t count)
                             HWY_ATTR { hn::StoreN(hn::Load(di, sums), di, y + at, count); });
    }
    const bool is_plain = is_byte(layer_.x_dtype) && buffers_.inputs[slot::residual] == nullptr;
    if (is_plain && is_direct_ && is_byte(layer_.y_dtype) && panel_vectors == 4 &&
        chunk.columns == panel_width)
      return requantize(chunk, channels);
    const auto to_bytes = [y = buffers_.out<uint8_t>(), write = write_, steps = all(1 / y_.scale)](
                              V value, int32_t* /*sums*/, int64_t at, int64_t count) HWY_ATTR {
      write(hn::MulAdd(value, steps, all(rounder)), y + at, count);
    };
    const auto to_floats =
        [y = buffers_.out()](V value, int32_t* /*sums*/, int64_t at, int64_t count)
            HWY_ATTR { store(value, y + at, count); };
    const auto deliver = [&](const auto& source) HWY_ATTR {
      return is_byte(layer_.y_dtype) ? source(to_bytes) : source(to_floats);
    };
    if (is_direct_) return deliver([&](const auto& to) HWY_ATTR { scale(chunk, channels, to); });

    scale(chunk, channels, [](V value, int32_t* sums, int64_t /*at*/, int64_t /*count*/) HWY_ATTR {
      hn::Store(value, d, reinterpret_cast<float*>(sums));
    });
    const int64_t size = chunk.rows * round_up(chunk.columns, lanes);
    apply_epilogue({reinterpret_cast<float*>(chunk.sums), 1, size, size}, layer_.activation);
    deliver([&](const auto& to) HWY_ATTR {
      each(chunk, [to](int32_t* sums, int64_t /*column*/, int64_t at, int64_t count) HWY_ATTR {
        to(hn::Load(d, reinterpret_cast<float*>(sums)), sums, at, count);
      });
    });
  }

 private:
  /// The usual case in a quantised network, with all that the channels need in registers.
  HWY_INLINE void requantize(const Chunk chunk, const Channels& channels) const {
    const WideWriter write(y_, layer_.activation);
    V multipliers[4];
    V shifts[4];
    for (int i = 0; i < panel_vectors; ++i) {
      multipliers[i] = hn::Load(d, channels.multipliers + i * lanes) * all(1 / y_.scale);
      shifts[i] = hn::Load(d, channels.shifts + i * lanes) * all(1 / y_.scale);
    }
    const int64_t y_stride = layer_.groups * layer_.panels.channels;
    uint8_t* y = buffers_.out<uint8_t>() + chunk.position;
    for (int64_t row = 0; row < chunk.rows; ++row) {
      const auto steps = [&](int64_t i) HWY_ATTR {
        const V sum = hn::ConvertTo(d, hn::Load(di, chunk.sums + row * panel_width + i));
        return hn::MulAdd(sum, multipliers[i / lanes], shifts[i / lanes]);
      };
      write(steps, y + row * y_stride);
    }
  }

  /// `step` is taken by value, so that stores of bytes cannot alias what it holds.
  template <class Step>
  HWY_INLINE void each(const Chunk chunk, const Step step) const {
    const int64_t y_stride = layer_.groups * layer_.panels.channels;
    const int64_t stride = round_up(chunk.columns, lanes);
    for (int64_t row = 0; row < chunk.rows; ++row) {
      const auto visit = [&](int64_t i, int64_t count) HWY_ATTR {
        step(chunk.sums + row * stride + i, i, chunk.position + row * y_stride + i, count);
      };
      if (chunk.columns == panel_width)
        for_vectors(panel_width, visit);
      else
        for_vectors(chunk.columns, visit);
    }
  }

  /// Passes on the numbers that the sums stand for, with bias and residual.
  template <class To>
  HWY_INLINE void scale(const Chunk& chunk, const Channels& channels, const To& to) const {
    const auto affine = [&channels](V sum, int64_t column) HWY_ATTR {
      return hn::MulAdd(sum, hn::Load(d, channels.multipliers + column),
                        hn::Load(d, channels.shifts + column));
    };
    const void* residual = buffers_.inputs[slot::residual];
    const bool is_real = layer_.x_dtype == DType::f32;
    if (residual == nullptr && !is_real) {
      return each(chunk, [=](int32_t* sums, int64_t column, int64_t at, int64_t count) HWY_ATTR {
        to(affine(hn::ConvertTo(d, hn::Load(di, sums)), column), sums, at, count);
      });
    }
    each(chunk, [=, has_bytes = is_byte(layer_.residual_dtype), read = Reader(residual_),
                 step = all(residual_.scale)](int32_t* sums, int64_t column, int64_t at,
                                              int64_t count) HWY_ATTR {
      const Integers sum = hn::Load(di, sums);
      V value = affine(is_real ? hn::BitCast(d, sum) : hn::ConvertTo(d, sum), column);
      if (has_bytes)
        value = hn::MulAdd(read(static_cast<const uint8_t*>(residual) + at, count), step, value);
      else if (residual != nullptr)
        value = value + load(static_cast<const float*>(residual) + at, count);
      to(value, sums, at, count);
    });
  }

  const Int8Layer& layer_;
  const Buffers& buffers_;
  Grid residual_;
  Grid y_;
  bool is_direct_;  ///< The activation needs no pass of its own.
  Writer write_;
};

TileLoops loops_for(const Int8Layer& layer, bool has_zero_points) {
  if (layer.is_depthwise) return tile_loops<Method::depthwise, 4>();
  if (layer.x_dtype == DType::f32) {
    return has_zero_points ? tile_loops<Method::floats_with_zero_points, 4>()
                           : tile_loops<Method::floats, 4>();
  }
#if HWY_TARGET == HWY_AVX3
  if (layer.has_vnni) return tile_loops<Method::vnni, vnni_rows>();
#endif
  return tile_loops<Method::widening, 4>();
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

/// Has the lines of y that a chunk will write on their way while it is multiplied.
void fetch_result(const Int8Layer& layer, const Buffers& buffers, int64_t position, int64_t rows) {
  const int64_t element = is_byte(layer.y_dtype) ? 1 : 4;
  const int64_t stride = layer.groups * layer.panels.channels * element;
  const uintptr_t first = reinterpret_cast<uintptr_t>(buffers.outputs[0]) + position * element;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < panel_width * element; i += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(first + row * stride + i), 1, 2);
  }
}

void run_task(const Int8Layer& layer, const Buffers& buffers, Int8Block& block,
              const Int8Task& task) {
  HWY_ALIGN int32_t sums[tiles_per_chunk * vnni_rows * panel_width];
  const Panels& panels = layer.panels;
  const int64_t quads = panels.quads();
  const int64_t group = task.panel / panels.per_matrix();
  const int64_t panel = task.panel % panels.per_matrix();
  const int64_t columns = std::min(panel_width, panels.channels - panel * panel_width);
  const int64_t width = round_up(columns, lanes);
  const int64_t channel = group * panels.channels + panel * panel_width;
  const int32_t* weights =
      buffers.in<int32_t>(slot::weight) + panels.offset(block.first_matrix + group, panel) / quad;
  const Channels channels(layer, buffers, weights + quads * width, channel, columns);
  const Finisher finish(layer, buffers);
  const uint8_t* x = block.x + (layer.is_depthwise ? channel : group * layer.group_inputs);
  const bool needs_row_sums =
      channels.has_zero_points && !layer.is_depthwise && is_byte(layer.x_dtype);
  if (needs_row_sums && std::exchange(block.summed_group, group) != group)
    sum_rows(layer.source, block, x);

  const TileLoops loops = loops_for(layer, channels.has_zero_points);
  const int64_t tiles = ceil_div(block.rows, loops.most_rows);
  const auto first_row = [least = block.rows / tiles, longer = block.rows % tiles](int64_t tile) {
    return tile * least + std::min(tile, longer);
  };
  const int64_t step = std::min<int64_t>(ceil_div(panel_width * quad, tiles), 64);
  const auto next_panel = reinterpret_cast<uintptr_t>(weights + (quads + 1) * width);
  const int64_t y_stride = layer.groups * panels.channels;
  const Share own = share_of(tiles, task.slice, task.slices);
  for (int64_t first = own.begin; first < own.end; first += tiles_per_chunk) {
    const int64_t end = std::min(own.end, first + tiles_per_chunk);
    const int64_t start = first_row(first);
    const Chunk chunk{sums, first_row(end) - start, columns,
                      (block.y_row + start) * y_stride + channel};
    for (int64_t i = first; i < end; ++i) {
      const int64_t row = first_row(i);
      const int64_t rows = first_row(i + 1) - row;
      fetch_result(layer, buffers, chunk.position + (row - start) * y_stride, rows);
      loops.of(rows, width / lanes)(
          {x, block.offsets + row, layer.source.segments.data(), panels.segments,
           panels.segment_terms, weights, channels.starts, channels.zero_points,
           sums + (row - start) * width, next_panel + i * quads * step, step});
    }
    if (needs_row_sums) subtract_rows(chunk, block.row_sums + start, channels.zero_points);
    finish(chunk, channels);
  }
}

Int8Loops target_loops() {
  return {lanes, panel_width, HWY_TARGET == HWY_AVX3 && has_avx512_vnni(), run_task};
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {
HWY_EXPORT(target_loops);
}

Int8Loops int8_loops() { return HWY_DYNAMIC_DISPATCH(target_loops)(); }

}  // namespace tenon::native
#endif
