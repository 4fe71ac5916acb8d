// From the sums of a quantised layer to its result. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_INT8_FINISH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_INT8_FINISH_INL_HPP
#undef TENON_NATIVE_INT8_FINISH_INL_HPP
#else
#define TENON_NATIVE_INT8_FINISH_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backends/native/int8/tiles-inl.hpp"
#include "backends/native/matmul/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Where a panel lies in the weight and in y.
struct PanelPlace {
  /// `index` is counted through all groups.
  PanelPlace(const Int8Layer& layer, const Buffers& buffers, int64_t first_matrix, int64_t index) {
    const Panels& panels = layer.panels;
    const int64_t panel = index % panels.per_matrix();
    group = index / panels.per_matrix();
    channel = group * panels.channels + panel * panels.width;
    columns = std::min(panels.width, panels.channels - panel * panels.width);
    width = round_up(columns, lanes);
    weights = buffers.in<int32_t>(slot::weight) + panels.offset(first_matrix + group, panel) / quad;
    sums = weights + panels.quads() * width;
  }

  int64_t group;
  int64_t channel;
  int64_t columns;
  int64_t width;  ///< The columns in whole vectors.
  const int32_t* weights;
  const int32_t* sums;  ///< Of each channel's weights.
};

/// What each channel of a panel needs. With x and w as kernels hold them, over K terms,
///   sum (x - zx)(w - zw) = sum x w - zx (sum w - K zw) - zw sum x.
/// Loops that take a centre c from x lack c sum w.
struct Channels {
  /// Multipliers and shifts are multiplied by `gain`.
  Channels(const Int8Layer& layer, const Buffers& buffers, const PanelPlace& panel, float gain) {
    const int64_t first = panel.channel;
    const int64_t count = panel.columns;
    const Grid x(buffers, slot::x_scale, layer.x_dtype);
    const Integers centre = hn::Set(di, layer.x_centre());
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
      const Integers sums = hn::Load(di, panel.sums + i);
      hn::Store((terms * zero - sums) * hn::Set(di, x.zero) + sums * centre, di, starts + i);
      hn::Store(scale * all(x.scale) * all(gain), d, multipliers + i);
      hn::Store(biases != nullptr ? load(biases + first + i, part) * all(gain) : all(0), d,
                shifts + i);
    }
  }

  HWY_INLINE V affine(V sum, int64_t column) const {
    return hn::MulAdd(sum, hn::Load(d, multipliers + column), hn::Load(d, shifts + column));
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

/// Has the lines of y that some rows will write on their way while they are multiplied.
HWY_INLINE void fetch_result(const Int8Layer& layer, const Buffers& buffers, int64_t position,
                             int64_t rows) {
  const int64_t element = is_byte(layer.y_dtype) ? 1 : 4;
  const int64_t stride = layer.y_stride() * element;
  const uintptr_t first = reinterpret_cast<uintptr_t>(buffers.outputs[0]) + position * element;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < panel_width * element; i += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(first + row * stride + i), 1, 2);
  }
}

/// For steps that are those of y already.
struct AsTheyAre {
  HWY_INLINE V operator()(V steps, int64_t /*at*/, int64_t /*count*/) const { return steps; }
};

/// From steps of the inner grid to those of y, with the bits that a quantized_add would give.
template <class Read>
struct RoundedSum {
  HWY_INLINE V operator()(V steps, int64_t at, int64_t count) const {
    const V inner = round.saturated(steps + all(rounder)) - hn::Set(d, origin);
    return add(inner, read(residual + at, count));
  }

  Read read;
  Writer round;
  Adder add;
  float origin;  ///< `rounder`, less what the adder takes for the number 0.
  const uint8_t* residual;
};

/// Turns sums into y.
class Finisher {
 public:
  Finisher(const Int8Layer& layer, const Buffers& buffers)
      : layer_(layer),
        buffers_(buffers),
        residual_(buffers, slot::residual_scale, layer.residual_dtype),
        y_(buffers, slot::y_scale, layer.y_dtype),
        rounds_twice_(buffers.inputs[slot::inner_scale] != nullptr),
        first_(rounds_twice_ ? Grid(buffers, slot::inner_scale, layer.inner_dtype) : y_),
        is_direct_(is_byte(layer.y_dtype) ? only_bounds(layer.activation) : !layer.activation),
        counts_steps_(is_direct_ && is_byte(layer.x_dtype) && is_byte(layer.y_dtype) &&
                      (rounds_twice_ || buffers.inputs[slot::residual] == nullptr)),
        write_(y_, is_direct_ ? layer.activation : Activation{}),
        write_wide_(y_, is_direct_ ? layer.activation : Activation{}),
        round_(first_),
        add_(first_, residual_, y_) {}

  /// For the Channels that it is given.
  float gain() const { return counts_steps_ ? 1 / first_.scale : 1; }

  HWY_INLINE void operator()(const Chunk& chunk, const Channels& channels) const {
    if (!counts_steps_) return finish_numbers(chunk, channels);
    if (!rounds_twice_) return write_steps(chunk, channels, AsTheyAre());
    if (add_.takes_bytes()) return write_steps(chunk, channels, plain_sum());
    write_steps(chunk, channels, rounded_sum(Reader(residual_), 0));
  }

  /// Multiplies a tile of a whole panel and finishes it from the registers, in the usual cases of
  /// a quantised network. For others it does nothing and gives false.
  HWY_INLINE bool multiply([[maybe_unused]] const Tile& tile, [[maybe_unused]] int64_t rows,
                           [[maybe_unused]] int64_t position,
                           [[maybe_unused]] const Channels& channels) const {
#if HWY_TARGET == HWY_AVX3
    const auto run = [&](const auto& adjust) HWY_ATTR {
      if (rows == vnni_rows) write_tile<vnni_rows>(tile, position, channels, adjust);
      if (rows == vnni_rows - 1) write_tile<vnni_rows - 1>(tile, position, channels, adjust);
      return rows >= vnni_rows - 1;
    };
    if (!counts_steps_ || layer_.dots != ByteDots::vnni || layer_.is_depthwise) return false;
    return rounds_twice_ ? add_.takes_bytes() && run(plain_sum()) : run(AsTheyAre());
#else
    return false;
#endif
  }

 private:
  template <class Read>
  RoundedSum<Read> rounded_sum(const Read& read, int zero) const {
    return {read, round_, add_, rounder - zero, buffers_.in<uint8_t>(slot::residual)};
  }
  RoundedSum<PlainReader> plain_sum() const { return rounded_sum(PlainReader(), first_.zero); }

  template <int Rows, class Adjust>
  HWY_NOINLINE HWY_FLATTEN void write_tile(const Tile& tile, int64_t at, const Channels& channels,
                                           const Adjust& adjust) const {
    auto sums = started<Rows, panel_vectors>(tile);
    sum_bytes<Method::vnni>(tile, sums);
    const int64_t y_stride = layer_.y_stride();
    uint8_t* const y = buffers_.out<uint8_t>();
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row, at += y_stride) {
      const auto steps = [&](int64_t i) HWY_ATTR {
        const V sum = hn::ConvertTo(d, sums.at(row, static_cast<int>(i / lanes)));
        return adjust(channels.affine(sum, i), at + i, lanes);
      };
      write_wide_(steps, y + at);
    }
  }

  /// Writes `adjust(steps, at, count)`. All is copied, so that stores of bytes cannot alias it.
  template <class Adjust>
  HWY_NOINLINE HWY_FLATTEN void write_steps(const Chunk& chunk, const Channels& channels,
                                            const Adjust adjust) const {
    const WideWriter write = write_wide_;
    const int64_t y_stride = layer_.y_stride();
    uint8_t* const y = buffers_.out<uint8_t>();
    const auto write_rows = [&](int64_t columns, const auto& affine) HWY_ATTR {
      const int32_t* sums = chunk.sums;
      int64_t at = chunk.position;
      for (int64_t left = chunk.rows; left > 0; --left, at += y_stride) {
        const auto steps = [&](int64_t i, int64_t count) HWY_ATTR {
          return adjust(affine(hn::ConvertTo(d, hn::Load(di, sums + i)), i), at + i, count);
        };
        write.stretch(steps, y + at, columns);
        sums += round_up(columns, lanes);
      }
    };
    if (chunk.columns < panel_width)
      return write_rows(chunk.columns,
                        [&](V sum, int64_t i) HWY_ATTR { return channels.affine(sum, i); });
    V multipliers[panel_vectors];
    V shifts[panel_vectors];
    for (int i = 0; i < panel_vectors; ++i) {
      multipliers[i] = hn::Load(d, channels.multipliers + i * lanes);
      shifts[i] = hn::Load(d, channels.shifts + i * lanes);
    }
    write_rows(panel_width, [&](V sum, int64_t i) HWY_ATTR {
      return hn::MulAdd(sum, multipliers[i / lanes], shifts[i / lanes]);
    });
  }

  HWY_NOINLINE HWY_FLATTEN void finish_numbers(const Chunk& chunk, const Channels& channels) const {
    if (layer_.y_dtype == DType::i32) {
      return each(chunk, [y = buffers_.out<int32_t>()](int32_t* sums, int64_t /*column*/,
                                                       int64_t at, int64_t count)
                             HWY_ATTR { hn::StoreN(hn::Load(di, sums), di, y + at, count); });
    }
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

  /// `step` is taken by value, so that stores of bytes cannot alias what it holds.
  template <class Step>
  HWY_INLINE void each(const Chunk chunk, const Step step) const {
    const int64_t y_stride = layer_.y_stride();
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
    const void* residual = buffers_.inputs[slot::residual];
    const bool is_real = layer_.x_dtype == DType::f32;
    if (residual == nullptr && !is_real) {
      return each(
          chunk, [=, &channels](int32_t* sums, int64_t column, int64_t at, int64_t count) HWY_ATTR {
            to(channels.affine(hn::ConvertTo(d, hn::Load(di, sums)), column), sums, at, count);
          });
    }
    each(chunk, [=, &channels, has_bytes = is_byte(layer_.residual_dtype), read = Reader(residual_),
                 step = all(residual_.scale)](int32_t* sums, int64_t column, int64_t at,
                                              int64_t count) HWY_ATTR {
      const Integers sum = hn::Load(di, sums);
      V value = channels.affine(is_real ? hn::BitCast(d, sum) : hn::ConvertTo(d, sum), column);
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
  bool rounds_twice_;
  Grid first_;         ///< To which the sums are rounded.
  bool is_direct_;     ///< The activation needs no pass of its own.
  bool counts_steps_;  ///< Sums are scaled straight to steps of `first_`.
  Writer write_;
  WideWriter write_wide_;
  Writer round_;
  Adder add_;
};

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
