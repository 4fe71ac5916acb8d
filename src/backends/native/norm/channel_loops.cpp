#include "backends/native/norm/channel_loops.hpp"

#include <hwy/cache_control.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/channel_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The terms that a lane sums in f32 before the total moves on in f64.
constexpr int64_t terms_per_lane = 32;

template <bool HasDy>
HWY_FLATTEN void sum_rows(const ChannelLines array, const ChannelSums sums, Share rows) {
  for (int64_t top = rows.begin; top < rows.end; top += terms_per_lane) {
    const int64_t bottom = std::min(top + terms_per_lane, rows.end);
    for_blocks<4>(array.channels, [&]<class B>(int64_t channel, B block) HWY_ATTR {
      typename B::Vec centre[B::vectors];
      for (int v = 0; v < B::vectors; ++v) centre[v] = block.load(sums.centre + channel, v);
      LaneSums first;
      LaneSums second;
      for (int64_t row = top; row < bottom; ++row) {
        for (int v = 0; v < B::vectors; ++v) {
          const auto deviation =
              hn::Sub(block.load(sums.x + row * array.x_stride + channel, v), centre[v]);
          const auto term =
              HasDy ? block.load(sums.dy + row * array.channels + channel, v) : deviation;
          first.add(v, term);
          second.add_product(v, term, deviation);
        }
      }
      const auto widen = [&](const LaneSums& from, double* to) HWY_ATTR {
        float parts[B::vectors * B::lanes];
        for (int v = 0; v < B::vectors; ++v) hn::StoreU(from.parts[v], d, parts + v * B::lanes);
        for (int64_t i = 0; i < block.size(); ++i) to[channel + i] += parts[i];
      };
      widen(first, sums.first);
      widen(second, sums.second);
    });
  }
}

template <bool HasDy>
HWY_FLATTEN void sum_planes(const ChannelLines array, const ChannelSums sums, Share planes) {
  constexpr int64_t stretch = terms_per_lane * 4 * lanes;
  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    const int64_t channel = plane % array.channels;
    const auto centre = hn::Set(d, sums.centre[channel]);
    for (int64_t done = 0; done < array.inner; done += stretch) {
      const int64_t start = plane * array.inner + done;
      LaneSums first;
      LaneSums second;
      for_blocks<4>(std::min(stretch, array.inner - done), [&](int64_t at, auto block) HWY_ATTR {
        for (int v = 0; v < block.vectors; ++v) {
          const auto deviation = block.inside(hn::Sub(block.load(sums.x + start + at, v), centre));
          const auto term = HasDy ? block.load(sums.dy + start + at, v) : deviation;
          first.add(v, term);
          second.add_product(v, term, deviation);
        }
      });
      sums.first[channel] += first.total();
      sums.second[channel] += second.total();
    }
  }
}

enum class Form : uint8_t { plain, relu, with_dy };

/// The coefficients of one vector of channels, or of one channel in every lane.
template <Form Kind>
struct Coefficients {
  template <class Load>
  HWY_INLINE void set(const ChannelMap& map, const Load& load) {
    centre = load(map.centre);
    gain = load(map.gain);
    offset = load(map.offset);
    if (Kind == Form::with_dy) dy_gain = load(map.dy_gain);
  }

  /// Maps the vector at `x_at` in x, and at `at` in the other arrays.
  template <class B>
  HWY_INLINE void apply(const ChannelMap& map, B block, int64_t x_at, int64_t at,
                        bool streams) const {
    auto result = hn::MulAdd(hn::Sub(block.load(map.x + x_at), centre), gain, offset);
    if (Kind == Form::with_dy) result = hn::MulAdd(block.load(map.dy + at), dy_gain, result);
    if (Kind == Form::relu) result = hn::IfThenZeroElse(hn::Lt(result, hn::Zero(d)), result);
    if (streams)
      hn::Stream(result, d, map.out + at);
    else
      block.store(result, map.out + at);
  }

  V centre;
  V gain;
  V offset;
  V dy_gain;
};

template <Form Kind>
HWY_FLATTEN void map_rows(const ChannelLines array, const ChannelMap map, Share rows,
                          bool streams) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_blocks(array.channels, [&](int64_t channel, auto block) HWY_ATTR {
      Coefficients<Kind> each;
      each.set(map, [&](const float* values) HWY_ATTR { return block.load(values + channel); });
      each.apply(map, block, row * array.x_stride + channel, row * array.channels + channel,
                 streams);
    });
  }
}

template <Form Kind>
HWY_FLATTEN void map_planes(const ChannelLines array, const ChannelMap map, Share planes,
                            bool streams) {
  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    Coefficients<Kind> all;
    all.set(map, [&](const float* values)
                     HWY_ATTR { return hn::Set(d, values[plane % array.channels]); });
    const int64_t start = plane * array.inner;
    for_blocks(array.inner, [&](int64_t at, auto block) HWY_ATTR {
      all.apply(map, block, start + at, start + at, streams);
    });
  }
}

template <Form Kind>
void map_as(const ChannelLines& array, const ChannelMap& map, Share lines) {
  // A streaming store saves reading the line that it overwrites, unless that is read anyway.
  const bool streams = array.is_large && map.out != map.x && map.out != map.dy &&
                       array.length() % 16 == 0 && reinterpret_cast<uintptr_t>(map.out) % 64 == 0;
  (array.has_rows() ? map_rows<Kind> : map_planes<Kind>)(array, map, lines, streams);
  if (streams) hwy::FlushStream();
}

}  // namespace

void channel_gains(const float* scale, const float* variance, float epsilon, float* gain,
                   int64_t count) {
  for_blocks(count, [&](int64_t at, auto block) HWY_ATTR {
    const auto deviation = hn::Sqrt(hn::Add(block.load(variance + at), hn::Set(d, epsilon)));
    block.store(hn::Div(scale ? block.load(scale + at) : hn::Set(d, 1), deviation), gain + at);
  });
}

void sum_channels(const ChannelLines& array, const ChannelSums& sums, Share lines) {
  if (array.has_rows())
    (sums.dy ? sum_rows<true> : sum_rows<false>)(array, sums, lines);
  else
    (sums.dy ? sum_planes<true> : sum_planes<false>)(array, sums, lines);
}

void map_channels(const ChannelLines& array, const ChannelMap& map, Share lines) {
  if (map.dy)
    map_as<Form::with_dy>(array, map, lines);
  else if (map.relu)
    map_as<Form::relu>(array, map, lines);
  else
    map_as<Form::plain>(array, map, lines);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(channel_gains);
HWY_EXPORT(sum_channels);
HWY_EXPORT(map_channels);

ChannelLoops channel_loops() {
  return {HWY_DYNAMIC_POINTER(channel_gains), HWY_DYNAMIC_POINTER(sum_channels),
          HWY_DYNAMIC_POINTER(map_channels)};
}

}  // namespace tenon::native
#endif
