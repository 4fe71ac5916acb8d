#include "ops/lrn.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/channel_layout.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/lrn.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/native/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// base^-beta.
HWY_INLINE V attenuation(V base, float beta) {
  if (beta == 0.75F)
    return hn::Div(hn::Set(d, 1), hn::Mul(hn::Sqrt(base), hn::Sqrt(hn::Sqrt(base))));
  const V exponent = hn::Mul(hn::Log(d, base), hn::Set(d, -beta));
  const auto is_ordinary = hn::And(hn::And(hn::Gt(base, hn::Set(d, 1e-30F)), hn::IsFinite(base)),
                                   hn::Lt(hn::Abs(exponent), hn::Set(d, 80)));
  if (hn::AllTrue(d, is_ordinary)) return hn::Exp(d, exponent);
  float powers[lanes];
  hn::StoreU(base, d, powers);
  for (float& power : powers) power = std::pow(power, -beta);
  return hn::LoadU(d, powers);
}

/// All channels of one pixel if they are innermost, else of one vector of pixels. In scratch it is
/// dense, with zeros for the channels beyond both ends.
struct Tile {
  int64_t channels;
  int64_t inner;
  int64_t width;

  /// In scratch.
  int64_t channel_step() const { return inner == 1 ? 1 : lanes; }

  /// Calls `body(place in the array, place in scratch, block)`.
  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    if (inner == 1)
      return for_blocks(channels, [&](int64_t at, auto block) HWY_ATTR { body(at, at, block); });
    const PartialBlock block{{}, static_cast<size_t>(width)};
    for (int64_t c = 0; c < channels; ++c) body(c * inner, c * lanes, block);
  }

  HWY_INLINE V window_sum(const float* centre, int64_t before, int64_t after) const {
    V sum = hn::Zero(d);
    for (int64_t c = -before; c <= after; ++c)
      sum = hn::Add(sum, hn::LoadU(d, centre + c * channel_step()));
    return sum;
  }
};

}  // namespace

int64_t lrn_lanes() { return lanes; }

/// Forward if `dy` is null. `scratch` has room for two tiles of `tile_floats` with their margins.
HWY_FLATTEN void lrn_tiles(const LrnOptions& options, const AxisSplit& array, const float* x,
                           const float* dy, float* out, float* scratch, int64_t tile_floats,
                           Share tiles) {
  const LrnReach reach(options, array.size);
  const auto beta = static_cast<float>(options.beta);
  const V k = hn::Set(d, static_cast<float>(options.k));
  const V weight =
      hn::Set(d, static_cast<float>(options.alpha / static_cast<double>(options.size)));
  const V slope = hn::Mul(weight, hn::Set(d, -2 * beta));
  const int64_t per_image = ceil_div(array.inner, lanes);
  std::fill_n(scratch, 2 * tile_floats, 0.0F);
  for (int64_t number = tiles.begin; number < tiles.end; ++number) {
    const int64_t column = number % per_image * lanes;
    const int64_t start = number / per_image * array.size * array.inner + column;
    const Tile tile{array.size, array.inner, std::min(lanes, array.inner - column)};
    float* const squares = scratch + reach.after * tile.channel_step();
    float* const pulls = squares + tile_floats;
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const V value = block.load(x + start + at);
      hn::StoreU(hn::Mul(value, value), d, squares + held);
    });
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const V base =
          hn::MulAdd(tile.window_sum(squares + held, reach.before, reach.after), weight, k);
      const V value = block.load(x + start + at);
      const V direct = hn::Mul(dy ? block.load(dy + start + at) : value, attenuation(base, beta));
      block.store(direct, out + start + at);
      if (dy) hn::StoreU(block.inside(hn::Div(hn::Mul(direct, value), base)), d, pulls + held);
    });
    if (!dy) continue;
    tile.for_each([&](int64_t at, int64_t held, auto block) HWY_ATTR {
      const V pull = hn::Mul(tile.window_sum(pulls + held, reach.after, reach.before), slope);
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

HWY_EXPORT(lrn_lanes);
HWY_EXPORT(lrn_tiles);

Kernel lrn_kernel(const LrnOptions& options, const Call& call) {
  call.require_floats();
  const Desc& x = call.inputs.back();
  const bool channels_last = has_channels_innermost(x);
  Kernel kernel = call.row_major_kernel(channels_last ? "lrn:channels_last" : "lrn:row_major");
  for (KernelInput& input : kernel.inputs) input.desc.layout = nearest_channel_layout(x);
  kernel.outputs[0] = {kernel.inputs[0].desc, {0}};

  AxisSplit array = split_at(x.shape, 1);
  if (channels_last) array = {array.outer * array.inner, array.size, 1};
  const int64_t lanes = HWY_DYNAMIC_DISPATCH(lrn_lanes)();
  const int64_t with_margins = array.size + 2 * LrnReach(options, array.size).after;
  const int64_t tile_floats = round_up(with_margins * (array.inner == 1 ? 1 : lanes) + lanes, 16);
  const int threads = team_for(call.settings.threads, 4 * x.size());
  kernel.scratch_bytes = 2 * tile_floats * threads * sizeof(float);
  kernel.run = [=, x_index = call.inputs.size() - 1,
                loop = HWY_DYNAMIC_POINTER(lrn_tiles)](const Buffers& buffers) {
    share_out(threads, array.outer * ceil_div(array.inner, lanes), [&](int thread, Share tiles) {
      loop(options, array, buffers.in(x_index), x_index > 0 ? buffers.in(0) : nullptr,
           buffers.out(), static_cast<float*>(buffers.scratch) + 2 * tile_floats * thread,
           tile_floats, tiles);
    });
  };
  return kernel;
}

template <class T>
Kernel prepare(const T& op, const Call& call) {
  return lrn_kernel(op.options, call);
}

}  // namespace

void implement_lrn(Registry& registry) {
  registry.implement(Backend::native, prepare<Lrn>);
  registry.implement(Backend::native, prepare<LrnBackward>);
}

}  // namespace tenon::native
#endif
