#include "ops/pool.hpp"

#include <algorithm>
#include <array>

#include "backends/native/int8/pool.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "ops/quantize.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/int8/pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/int8/bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The window of one pixel of y.
struct Taps {
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (int64_t i = 0; i < spans[0].count; ++i) {
      for (int64_t j = 0; j < spans[1].count; ++j) {
        for (int64_t k = 0; k < spans[2].count; ++k)
          visit(corner + i * step[0] + j * step[1] + k * step[2]);
      }
    }
  }

  const uint8_t* corner;
  std::array<PoolSpan, 3> spans;
  std::array<int64_t, 3> step;
};

/// Calls `visit(taps, y)` for each pixel of some lines of y, which are counted over the batch.
template <class Visit>
HWY_INLINE void for_pixels(const BytePool& pool, const uint8_t* x, uint8_t* y, Share lines,
                           const Visit& visit) {
  const auto& [depths, rows, columns] = pool.spans;
  y += lines.begin * std::ssize(columns) * pool.channels;
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t slice = line / std::ssize(rows);
    const PoolSpan depth = depths[slice % std::ssize(depths)];
    const PoolSpan row = rows[line % std::ssize(rows)];
    const uint8_t* start = x + slice / std::ssize(depths) * pool.image_bytes +
                           depth.first * pool.pitch[0] + row.first * pool.pitch[1];
    for (const PoolSpan& column : columns) {
      visit(Taps{start + column.first * pool.pitch[2], {depth, row, column}, pool.step}, y);
      y += pool.channels;
    }
  }
}

HWY_FLATTEN void take_maxima(const BytePool& pool, const uint8_t* x, uint8_t* y, Share lines,
                             uint8_t top_bit) {
  const hn::ScalableTag<uint8_t> bytes;
  const auto flip = hn::Set(bytes, top_bit);
  const int64_t channels = pool.channels;
  for_pixels(pool, x, y, lines, [&](const Taps& taps, uint8_t* pixel) HWY_ATTR {
    for (int64_t i = 0; i < channels; i += 4 * lanes) {
      auto best = hn::Zero(bytes);
      taps.each([&](const uint8_t* tap) HWY_ATTR {
        best = hn::Max(best, hn::Xor(hn::LoadN(bytes, tap + i, channels - i), flip));
      });
      hn::StoreN(hn::Xor(best, flip), bytes, pixel + i, channels - i);
    }
  });
}

HWY_FLATTEN void take_means(const BytePool& pool, const uint8_t* x, uint8_t* y, Share lines,
                            const Grid& from, const Grid& to) {
  const Reader read(from);
  const Writer write(to);
  const V ratio = all(from.scale / to.scale);
  for_pixels(pool, x, y, lines, [&](const Taps& taps, uint8_t* pixel) HWY_ATTR {
    const V divisor = all(taps.spans[0].divisor * taps.spans[1].divisor * taps.spans[2].divisor);
    for_vectors(pool.channels, [&](int64_t i, int64_t count) HWY_ATTR {
      Integers sum = hn::Zero(di);
      taps.each([&](const uint8_t* tap) HWY_ATTR { sum = sum + read.integers(tap + i, count); });
      write(hn::ConvertTo(d, sum) * ratio / divisor + all(rounder), pixel + i, count);
    });
  });
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(take_maxima);
HWY_EXPORT(take_means);

/// `loop` takes the pool, the buffers and some lines of y.
template <class Loop>
Kernel pool_kernel(const PoolGeometry& geometry, const Call& call, Loop loop) {
  decline_unless(is_byte(call.inputs[0].dtype), "this kernel is for u8 and i8");
  Kernel kernel = call.row_major_kernel("int8_pool");
  for (Desc* desc : {&kernel.inputs[0].desc, &kernel.outputs[0].desc})
    desc->layout = Layout::channels_last(desc->shape);
  const BytePool pool(geometry);
  for (const auto& spans : pool.spans) kernel.held_bytes += spans.size() * sizeof(PoolSpan);
  const int64_t lines = call.outputs[0].size() / pool.channels / geometry.output.back();
  const int threads = threads_for(call, per_element * call.largest_size() / 4);
  kernel.run = [=](const Buffers& buffers) {
    share_out(threads, lines, [&](int /*thread*/, Share share) { loop(pool, buffers, share); });
  };
  return kernel;
}

template <class T>
Kernel prepare_max(const T& op, const Call& call) {
  const uint8_t flip = call.inputs[0].dtype == DType::i8 ? 0x80 : 0;
  return pool_kernel(op.geometry(call.inputs), call,
                     [flip, loop = HWY_DYNAMIC_POINTER(take_maxima)](
                         const BytePool& pool, const Buffers& buffers, Share lines) {
                       loop(pool, buffers.in<uint8_t>(0), buffers.out<uint8_t>(), lines, flip);
                     });
}

Kernel prepare_mean(const QuantizedAvgPool& op, const Call& call) {
  const PoolGeometry geometry = op.geometry(call.inputs);
  decline_unless(geometry.taps() <= INT32_MAX / UINT8_MAX, "a window's sum could overflow");
  return pool_kernel(
      geometry, call,
      [x = call.inputs[0].dtype, y = call.outputs[0].dtype, loop = HWY_DYNAMIC_POINTER(take_means)](
          const BytePool& pool, const Buffers& buffers, Share lines) {
        loop(pool, buffers.in<uint8_t>(0), buffers.out<uint8_t>(), lines, {buffers, 1, x},
             {buffers, 3, y});
      });
}

}  // namespace

void implement_byte_pool(Registry& registry) {
  registry.implement(Backend::native, prepare_max<MaxPool>, "bytes");
  registry.implement(Backend::native, prepare_max<AdaptiveMaxPool>, "bytes");
  registry.implement(Backend::native, prepare_mean);
}

}  // namespace tenon::native
#endif
