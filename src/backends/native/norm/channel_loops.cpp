#include "backends/native/norm/channel_loops.hpp"

#include <hwy/cache_control.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/channel_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The terms that a lane sums before the total moves on in f64.
constexpr int64_t terms_per_lane = 32;

template <class T, bool HasDy>
HWY_FLATTEN void sum_channel_rows(const ChannelLines array, const ChannelSums<T> sums, Share rows) {
  for (int64_t top = rows.begin; top < rows.end; top += terms_per_lane) {
    const int64_t bottom = std::min(top + terms_per_lane, rows.end);
    for_vectors<T, 4>(array.channels, [&]<class B>(int64_t channel, B block) HWY_ATTR {
      typename B::Vec centre[B::vectors];
      for (int v = 0; v < B::vectors; ++v) centre[v] = block.load(sums.centre + channel, v);
      LaneSums<T> first;
      LaneSums<T> second;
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
      const auto widen = [&](const LaneSums<T>& from, double* to) HWY_ATTR {
        T parts[B::vectors * B::lanes];
        for (int v = 0; v < B::vectors; ++v)
          hn::StoreU(from.parts[v], TagOf<T>(), parts + v * B::lanes);
        for (int64_t i = 0; i < block; ++i) to[channel + i] += parts[i];
      };
      widen(first, sums.first);
      widen(second, sums.second);
    });
  }
}

template <class T, bool HasDy>
HWY_FLATTEN void sum_planes(const ChannelLines array, const ChannelSums<T> sums, Share planes) {
  constexpr int64_t stretch = terms_per_lane * 4 * lanes_of<T>;
  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    const int64_t channel = plane % array.channels;
    const auto centre = all<T>(sums.centre[channel]);
    for (int64_t done = 0; done < array.inner; done += stretch) {
      const int64_t start = plane * array.inner + done;
      LaneSums<T> first;
      LaneSums<T> second;
      for_vectors<T, 4>(std::min(stretch, array.inner - done), [&](int64_t at,
                                                                   auto block) HWY_ATTR {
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

enum class MapForm : uint8_t { plain, relu, with_dy };

/// The coefficients of one vector of channels, or of one channel in every lane.
template <class T, MapForm Kind>
struct Coefficients {
  template <class Load>
  HWY_INLINE void set(const ChannelMap<T>& map, const Load& load) {
    centre = load(map.centre);
    gain = load(map.gain);
    offset = load(map.offset);
    if (Kind == MapForm::with_dy) dy_gain = load(map.dy_gain);
  }

  /// Maps the vector at `x_at` in x, and at `at` in the other arrays.
  template <class B>
  HWY_INLINE void apply(const ChannelMap<T>& map, B block, int64_t x_at, int64_t at,
                        bool streams) const {
    auto result = hn::MulAdd(hn::Sub(block.load(map.x + x_at), centre), gain, offset);
    if (Kind == MapForm::with_dy) result = hn::MulAdd(block.load(map.dy + at), dy_gain, result);
    if (Kind == MapForm::relu) result = hn::IfThenZeroElse(hn::Lt(result, all<T>(0)), result);
    if (streams)
      hn::Stream(result, TagOf<T>(), map.out + at);
    else
      block.store(result, map.out + at);
  }

  VecOf<T> centre;
  VecOf<T> gain;
  VecOf<T> offset;
  VecOf<T> dy_gain;
};

template <class T, MapForm Kind>
HWY_FLATTEN void map_rows(const ChannelLines array, const ChannelMap<T> map, Share rows,
                          bool streams) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_vectors<T>(array.channels, [&](int64_t channel, auto block) HWY_ATTR {
      Coefficients<T, Kind> each;
      each.set(map, [&](const T* values) HWY_ATTR { return block.load(values + channel); });
      each.apply(map, block, row * array.x_stride + channel, row * array.channels + channel,
                 streams);
    });
  }
}

template <class T, MapForm Kind>
HWY_FLATTEN void map_planes(const ChannelLines array, const ChannelMap<T> map, Share planes,
                            bool streams) {
  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    Coefficients<T, Kind> each;
    each.set(map, [&](const T* values) HWY_ATTR { return all<T>(values[plane % array.channels]); });
    const int64_t start = plane * array.inner;
    for_vectors<T>(array.inner, [&](int64_t at, auto block) HWY_ATTR {
      each.apply(map, block, start + at, start + at, streams);
    });
  }
}

template <class T, MapForm Kind>
void map_as(const ChannelLines& array, const ChannelMap<T>& map, Share lines) {
  // A streaming store saves reading the line that it overwrites, unless that is read anyway.
  const bool streams = array.is_large && map.out != map.x && map.out != map.dy &&
                       array.length() % 16 == 0 && reinterpret_cast<uintptr_t>(map.out) % 64 == 0;
  (array.has_rows() ? map_rows<T, Kind> : map_planes<T, Kind>)(array, map, lines, streams);
  if (streams) hwy::FlushStream();
}

}  // namespace

template <class T>
HWY_FLATTEN void channel_gains(const T* scale, const T* variance, T epsilon, T* gain,
                               int64_t count) {
  for_vectors<T>(count, [&](int64_t at, auto block) HWY_ATTR {
    const auto deviation = hn::Sqrt(hn::Add(block.load(variance + at), all<T>(epsilon)));
    block.store(hn::Div(scale ? block.load(scale + at) : all<T>(1), deviation), gain + at);
  });
}

template <class T>
void sum_channels(const ChannelLines& array, const ChannelSums<T>& sums, Share lines) {
  if (array.has_rows())
    (sums.dy ? sum_channel_rows<T, true> : sum_channel_rows<T, false>)(array, sums, lines);
  else
    (sums.dy ? sum_planes<T, true> : sum_planes<T, false>)(array, sums, lines);
}

template <class T>
void map_channels(const ChannelLines& array, const ChannelMap<T>& map, Share lines) {
  if (map.dy)
    map_as<T, MapForm::with_dy>(array, map, lines);
  else if (map.relu)
    map_as<T, MapForm::relu>(array, map, lines);
  else
    map_as<T, MapForm::plain>(array, map, lines);
}

template <class T>
ChannelLoops<T> own_channel_loops() {
  return {channel_gains<T>, sum_channels<T>, map_channels<T>};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
ChannelLoops<T> channel_loops() {
  HWY_EXPORT_T(loops, own_channel_loops<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)();
}

template ChannelLoops<float> channel_loops();
template ChannelLoops<double> channel_loops();

}  // namespace tenon::native
#endif
