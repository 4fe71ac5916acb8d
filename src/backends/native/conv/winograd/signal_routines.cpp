#include "backends/native/conv/winograd/signal_routines.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/winograd/signal_routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/conv/winograd/points-inl.hpp"
#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::winograd::HWY_NAMESPACE {
namespace {

template <class Transform>
HWY_FLATTEN void transform_samples(const float* const* from, int64_t size, float* to,
                                   int64_t point_stride) {
  for_vectors(size, [&](int64_t first, int64_t width) HWY_ATTR {
    Vector in[Transform::inputs];
    Vector out[Transform::outputs];
    for (int i = 0; i < Transform::inputs; ++i) in[i] = load(from[i] + first, width);
    Transform::apply(in, out);
    for (int i = 0; i < Transform::outputs; ++i)
      store(out[i], to + i * point_stride + first, width);
  });
}

template <int Span>
HWY_FLATTEN void recover_samples(const float* from, int64_t point_stride, const SignalTile& given) {
  const SignalTile tile = given;
  for_vectors(tile.channels, [&](int64_t first, int64_t width) HWY_ATTR {
    Vector in[Span];
    Vector out[signal_tile];
    for (int i = 0; i < Span; ++i) in[i] = load(from + i * point_stride + first, width);
    Recovery<Span, signal_tile, false>::apply(in, out);
    const Vector bias = tile.bias != nullptr ? load(tile.bias + first, width) : splat(0);
    for (int i = 0; i < signal_tile && i < tile.count; ++i) {
      Vector value = out[i] + bias;
      if (tile.addend.data != nullptr) value = value + load((tile.addend + i).data + first, width);
      store(native::HWY_NAMESPACE::bounded(value, splat(tile.bounds.low), splat(tile.bounds.high)),
            tile.y.data + i * tile.y.stride + first, width);
    }
  });
}

template <int Taps, int Span = signal_tile + Taps - 1>
constexpr SignalRoutines signal_routines_of{transform_samples<WindowTransform<Span>>,
                                            transform_samples<Evaluation<Span, Taps, true>>,
                                            recover_samples<Span>};

}  // namespace

const SignalRoutines* target_signal_routines(int64_t taps) {
  return taps == 3 ? &signal_routines_of<3> : &signal_routines_of<4>;
}

}  // namespace tenon::native::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native::winograd {

HWY_EXPORT(target_signal_routines);

const SignalRoutines& signal_routines(int64_t taps) {
  return *HWY_DYNAMIC_DISPATCH(target_signal_routines)(taps);
}

}  // namespace tenon::native::winograd
#endif
