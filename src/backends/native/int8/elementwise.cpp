#include <algorithm>
#include <cmath>

#include "backends/native/int8/grid.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "ops/quantize.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/int8/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/int8/bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void quantize_stretch(const float* x, uint8_t* y, int64_t size, const Grid& grid) {
  const V scale = all(grid.scale);
  WideWriter(grid, {}).stretch(
      [=](int64_t i, int64_t count) HWY_ATTR { return load(x + i, count) / scale; }, y, size);
}

HWY_FLATTEN void dequantize_stretch(const uint8_t* x, float* y, int64_t size, const Grid& grid) {
  const Reader read(grid);
  const V scale = all(grid.scale);
  for_vectors(size, [&](int64_t i, int64_t count)
                        HWY_ATTR { store(read(x + i, count) * scale, y + i, count); });
}

/// Writes the lowest and the highest of the elements and 0; the first is NaN if one is not finite.
HWY_FLATTEN void find_range(const float* x, int64_t size, float* range) {
  V low = all(0);
  V high = all(0);
  auto odd = hn::Zero(du);
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const V values = load(x + i, count);
    low = hn::Min(low, values);
    high = hn::Max(high, values);
    odd = hn::Or(odd, hn::BitCast(du, values * all(0)));
  });
  const bool is_finite = hn::AllTrue(du, hn::ShiftLeft<1>(odd) == hn::Zero(du));
  range[0] = is_finite ? hn::ReduceMin(d, low) : NAN;
  range[1] = hn::ReduceMax(d, high);
}

/// `grids` are those of a, b and y; b may be null.
HWY_FLATTEN void add_stretch(const uint8_t* a, const uint8_t* b, uint8_t* y, int64_t size,
                             const Grid* grids, const Activation& activation) {
  const Adder sum(grids[0], b != nullptr ? grids[1] : Grid(0, nullptr, DType::u8), grids[2]);
  const WideWriter write(grids[2], activation);
  if (b == nullptr) b = a;
  const auto add = [&](const auto read_a, const auto read_b) HWY_ATTR {
    const auto steps = [=](int64_t i, int64_t count)
                           HWY_ATTR { return sum(read_a(a + i, count), read_b(b + i, count)); };
    write.stretch(steps, y, size);
  };
  if (sum.takes_bytes())
    add(PlainReader(), PlainReader());
  else
    add(Reader(grids[0]), Reader(grids[1]));
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(quantize_stretch);
HWY_EXPORT(dequantize_stretch);
HWY_EXPORT(find_range);
HWY_EXPORT(add_stretch);

/// A kernel whose first input and output lie alike, in whichever order of axes that input has.
Kernel flat_kernel(const Call& call, std::string name) {
  Kernel kernel = call.row_major_kernel(std::move(name));
  const Desc& x = call.inputs[0];
  const Layout layout = x.layout.is_blocked() ? Layout::channels_last(x.shape) : x.dense_layout();
  kernel.inputs[0].desc.layout = kernel.outputs[0].desc.layout = layout;
  return kernel;
}

/// Calls `visit(position, count, scale_position, scale_step)` for stretches that cover `share`, in
/// each of which the scale stays or moves on with every element.
template <class Visit>
void for_stretches(const AffineGeometry& geometry, Share share, const Visit& visit) {
  if (geometry.is_per_tensor) return visit(share.begin, share.end - share.begin, 0, 0);
  const auto [outer, size, inner] = geometry.split;
  const int64_t block = geometry.block_size;
  const int64_t row = inner > 1 ? inner : size;
  const bool stays = (inner > 1) == (block == 0);
  const int64_t period = inner == 1 && block > 0 ? block : row;
  for (int64_t i = share.begin; i < share.end;) {
    const int64_t count = std::min({period - i % row % period, row - i % row, share.end - i});
    visit(i, count, geometry.scale_position(i), stays ? 0 : 1);
    i += count;
  }
}

/// For what has no vector loop: i32, and scales that change with every element.
template <class T, bool Quantizes>
void convert_singly(const Buffers& buffers, int64_t first, int64_t count, int64_t at,
                    int64_t step) {
  const float* scales = buffers.in(1);
  const T* zero_points = buffers.in<T>(2);
  for (int64_t i = first; i < first + count; ++i, at += step) {
    const int64_t zero = zero_points != nullptr ? int64_t{zero_points[at]} : 0;
    if constexpr (Quantizes) {
      buffers.out<T>()[i] =
          static_cast<T>(to_grid(buffers.in(0)[i] / scales[at], zero, dtype_of<T>()));
    } else {
      buffers.out()[i] = static_cast<float>(buffers.in<T>(0)[i] - zero) * scales[at];
    }
  }
}

template <class T>
Kernel prepare_affine(const T& op, const Call& call) {
  constexpr bool quantizes = std::is_same_v<T, QuantizeAffine>;
  const AffineGeometry geometry(call.inputs, op.options);
  const DType dtype = (quantizes ? call.outputs[0] : call.inputs[0]).dtype;
  const auto singly = dtype == DType::u8   ? convert_singly<uint8_t, quantizes>
                      : dtype == DType::i8 ? convert_singly<int8_t, quantizes>
                                           : convert_singly<int32_t, quantizes>;
  Kernel kernel =
      geometry.is_per_tensor ? flat_kernel(call, "per_tensor") : call.row_major_kernel("per_axis");
  kernel.run = [=, size = call.inputs[0].size()](const Buffers& buffers) {
    const auto convert = [&](int64_t i, int64_t count, int64_t at, int64_t step) {
      if (step != 0 || dtype == DType::i32) return singly(buffers, i, count, at, step);
      const auto* zero_points = buffers.in<uint8_t>(2);
      const Grid grid(buffers.in(1)[at], zero_points != nullptr ? zero_points + at : nullptr,
                      dtype);
      if constexpr (quantizes) {
        HWY_DYNAMIC_DISPATCH(quantize_stretch)
        (buffers.in(0) + i, buffers.out<uint8_t>() + i, count, grid);
      } else {
        HWY_DYNAMIC_DISPATCH(dequantize_stretch)
        (buffers.in<uint8_t>(0) + i, buffers.out() + i, count, grid);
      }
    };
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      for_stretches(geometry, {begin, end}, convert);
    });
  };
  return kernel;
}

Kernel prepare_dynamic(const DynamicQuantize& /*op*/, const Call& call) {
  constexpr int64_t line = 16;  // Floats between the ranges of two threads.
  const int64_t size = call.inputs[0].size();
  const int threads = threads_for(call, per_element * size);
  Kernel kernel = flat_kernel(call, "range_then_round");
  kernel.scratch_bytes = threads * line * sizeof(float);
  kernel.run = [=, measure = HWY_DYNAMIC_POINTER(find_range),
                round = HWY_DYNAMIC_POINTER(quantize_stretch)](const Buffers& buffers) {
    auto* const ranges = static_cast<float*>(buffers.scratch);
    parallel(threads, [&](int thread, int team) {
      for (int part = thread; part < threads; part += team) {
        const auto [begin, end] = share_of(size, part, threads);
        measure(buffers.in(0) + begin, end - begin, ranges + part * line);
      }
    });
    float low = 0;
    float high = 0;
    for (int part = 0; part < threads; ++part) {
      const float* range = ranges + part * line;
      low = std::isnan(range[0]) ? NAN : std::min(low, range[0]);
      high = std::max(high, range[1]);
    }
    const auto [scale, zero_point] = DynamicQuantize::grid_for(low, high);
    const Grid grid(scale, &zero_point, DType::u8);
    parallel(threads, [&](int thread, int team) {
      const auto [begin, end] = share_of(size, thread, team);
      round(buffers.in(0) + begin, buffers.out<uint8_t>() + begin, end - begin, grid);
    });
    *buffers.out(1) = scale;
    *buffers.out<uint8_t>(2) = zero_point;
  };
  return kernel;
}

Kernel prepare_add(const QuantizedAdd& op, const Call& call) {
  Kernel kernel = flat_kernel(call, "int8_add");
  const std::array dtypes = {call.inputs[0].dtype, call.inputs[3].dtype, call.outputs[0].dtype};
  if (call.inputs[3]) kernel.inputs[3].desc.layout = kernel.inputs[0].desc.layout;
  for (const size_t operand : {0, 1}) {
    if (dtypes[operand] == dtypes[2]) kernel.outputs[0].in_place.push_back(3 * operand);
  }
  kernel.run = [=, size = call.inputs[0].size(),
                add = HWY_DYNAMIC_POINTER(add_stretch)](const Buffers& buffers) {
    const Grid grids[] = {
        {buffers, 1, dtypes[0]}, {buffers, 4, dtypes[1]}, {buffers, 6, dtypes[2]}};
    const auto* b = buffers.in<uint8_t>(3);
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      add(buffers.in<uint8_t>(0) + begin, b != nullptr ? b + begin : nullptr,
          buffers.out<uint8_t>() + begin, end - begin, grids, op.activation);
    });
  };
  return kernel;
}

}  // namespace

void implement_quantize(Registry& registry) {
  registry.implement(Backend::native, prepare_affine<QuantizeAffine>);
  registry.implement(Backend::native, prepare_affine<DequantizeAffine>);
  registry.implement(Backend::native, prepare_dynamic);
  registry.implement(Backend::native, prepare_add);
}

}  // namespace tenon::native
#endif
