#include "ops/lrn.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/lrn.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// base^-beta.
template <class T>
HWY_INLINE VecOf<T> attenuation(VecOf<T> base, T beta) {
  if (beta == 0.75F) return hn::Div(all<T>(1), hn::Mul(hn::Sqrt(base), hn::Sqrt(hn::Sqrt(base))));
  const VecOf<T> exponent = hn::Mul(hn::Log(TagOf<T>(), base), all<T>(-beta));
  const auto is_ordinary = hn::And(hn::And(hn::Gt(base, all<T>(1e-30F)), hn::IsFinite(base)),
                                   hn::Lt(hn::Abs(exponent), all<T>(80)));
  if (hn::AllTrue(TagOf<T>(), is_ordinary)) return hn::Exp(TagOf<T>(), exponent);
  T powers[lanes_of<T>];
  hn::StoreU(base, TagOf<T>(), powers);
  for (T& power : powers) power = std::pow(power, -beta);
  return hn::LoadU(TagOf<T>(), powers);
}

/// All channels of one pixel if they are innermost, else of one vector of pixels. In scratch it is
/// dense, with zeros for the channels beyond both ends.
template <class T>
struct LrnTile {
  int64_t channels;
  int64_t inner;
  int64_t width;

  /// In scratch.
  int64_t channel_step() const { return inner == 1 ? 1 : lanes_of<T>; }

  /// Calls `body(place in the array, place in scratch, block)`.
  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    if (inner == 1)
      return for_vectors<T>(channels,
                            [&](int64_t at, auto block) HWY_ATTR { body(at, at, block); });
    const PartialBlock<TagOf<T>> block{{}, width};
    for (int64_t c = 0; c < channels; ++c) body(c * inner, c * lanes_of<T>, block);
  }

  HWY_INLINE VecOf<T> window_sum(const T* centre, int64_t before, int64_t after) const {
    VecOf<T> sum = all<T>(0);
    for (int64_t c = -before; c <= after; ++c)
      sum = hn::Add(sum, hn::LoadU(TagOf<T>(), centre + c * channel_step()));
    return sum;
  }
};

}  // namespace

template <class T>
int64_t lrn_lanes() {
  return lanes_of<T>;
}

/// Forward if `dy` is null. `scratch` has room for two tiles of `tile_floats` with their margins.
template <class T>
HWY_FLATTEN void lrn_tiles(const LrnOptions& options, const AxisSplit& array, const T* x,
                           const T* dy, T* out, T* scratch, int64_t tile_floats, Share tiles) {
  const LrnReach reach(options, array.size);
  const auto beta = static_cast<T>(options.beta);
  const VecOf<T> k = all<T>(static_cast<T>(options.k));
  const VecOf<T> weight = all<T>(static_cast<T>(options.alpha / static_cast<double>(options.size)));
  const VecOf<T> slope = hn::Mul(weight, all<T>(-2 * beta));
  const int64_t per_image = ceil_div(array.inner, lanes_of<T>);
  std::fill_n(scratch, 2 * tile_floats, T{0});
  for (int64_t number = tiles.begin; number < tiles.end; ++number) {
    const int64_t column = number % per_image * lanes_of<T>;
    const int64_t start = number / per_image * array.size * array.inner + column;
    const LrnTile<T> tile{array.size, array.inner, std::min(lanes_of<T>, array.inner - column)};
    T* const squares = scratch + reach.after * tile.channel_step();
    T* const pulls = squares + tile_floats;
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const VecOf<T> value = block.load(x + start + at);
      hn::StoreU(hn::Mul(value, value), TagOf<T>(), squares + held);
    });
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const VecOf<T> base =
          hn::MulAdd(tile.window_sum(squares + held, reach.before, reach.after), weight, k);
      const VecOf<T> value = block.load(x + start + at);
      const VecOf<T> direct =
          hn::Mul(dy ? block.load(dy + start + at) : value, attenuation<T>(base, beta));
      block.store(direct, out + start + at);
      if (dy)
        hn::StoreU(block.inside(hn::Div(hn::Mul(direct, value), base)), TagOf<T>(), pulls + held);
    });
    if (!dy) continue;
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const VecOf<T> pull =
          hn::Mul(tile.window_sum(pulls + held, reach.after, reach.before), slope);
      block.store(hn::MulAdd(pull, block.load(x + start + at), block.load(out + start + at)),
                  out + start + at);
    });
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

template <class T>
Kernel lrn_kernel(const LrnOptions& options, const Call& call) {
  const Desc& x = call.inputs.back();
  const bool channels_last = has_channels_innermost(x);
  Kernel kernel = call.row_major_kernel(channels_last ? "lrn:channels_last" : "lrn:row_major");
  for (KernelInput& input : kernel.inputs) input.desc.layout = nearest_channel_layout(x);
  kernel.outputs[0] = {kernel.inputs[0].desc, {0}};

  AxisSplit array = split_at(x.shape, 1);
  if (channels_last) array = {array.outer * array.inner, array.size, 1};
  HWY_EXPORT_T(widths, lrn_lanes<T>);
  const int64_t lanes = HWY_DYNAMIC_DISPATCH_T(widths)();
  const int64_t with_margins = array.size + 2 * LrnReach(options, array.size).after;
  const int64_t tile_floats = round_up(with_margins * (array.inner == 1 ? 1 : lanes) + lanes, 16);
  const int threads = threads_for(call, per_element * 4 * x.size());
  kernel.scratch_bytes = 2 * tile_floats * threads * sizeof(T);
  HWY_EXPORT_T(loops, lrn_tiles<T>);
  kernel.run = [=, x_index = call.inputs.size() - 1,
                loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    share_out(threads, array.outer * ceil_div(array.inner, lanes), [&](int thread, Share tiles) {
      loop(options, array, buffers.in<T>(x_index), x_index > 0 ? buffers.in<T>(0) : nullptr,
           buffers.out<T>(), static_cast<T*>(buffers.scratch) + 2 * tile_floats * thread,
           tile_floats, tiles);
    });
  };
  return kernel;
}

template <class Op>
Kernel prepare_lrn(const Op& op, const Call& call) {
  return with_real_type(call.require_reals(),
                        [&]<class T>() { return lrn_kernel<T>(op.options, call); });
}

}  // namespace

void implement_lrn(Registry& registry) {
  registry.implement(Backend::native, prepare_lrn<Lrn>);
  registry.implement(Backend::native, prepare_lrn<LrnBackward>);
}

}  // namespace tenon::native
#endif
