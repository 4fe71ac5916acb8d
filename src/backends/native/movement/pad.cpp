#include "ops/pad.hpp"

#include <algorithm>
#include <array>

#include "backends/native/movement/layouts.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/rearrange.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// Consecutive positions of a padded axis whose sources lie `step` apart.
struct Run {
  int64_t source;  ///< -1 for the constant.
  int64_t step;
  int64_t count;
};

Run run_at(const PaddedAxis& axis, int64_t at) {
  const int64_t source = axis.source(at);
  const int64_t rest = axis.size - at;
  if (axis.kept == 1 && axis.mode != PadMode::constant) return {source, 0, rest};
  const bool repeats = axis.mode == PadMode::wrap || axis.mode == PadMode::reflect;
  if (!repeats && at < axis.before) return {source, 0, axis.before - at};
  if (!repeats && at >= axis.before + axis.kept) return {source, 0, rest};
  if (axis.mode == PadMode::reflect && axis.source(at + 1) < source) {
    return {source, -1, std::min(rest, source - axis.first + 1)};
  }
  return {source, 1, std::min(rest, axis.first + axis.kept - source)};
}

/// Pads a dense array, seen in memory order. The axes after the last that changes form a `cell`.
struct Padding {
  template <class T>
  void write_run(const Run& run, const T* row, T* y, T constant) const {
    if (run.source < 0) return void(std::fill_n(y, run.count * cell, constant));
    const T* x = row + run.source * cell;
    if (run.count * cell == 1) {
      *y = *x;
    } else if (run.step == 1) {
      std::copy_n(x, run.count * cell, y);
    } else if (cell > 1) {
      for (int64_t i = 0; i < run.count; ++i)
        std::copy_n(x + i * run.step * cell, cell, y + i * cell);
    } else if (run.step == 0) {
      std::fill_n(y, run.count, *x);
    } else {
      std::reverse_copy(x + 1 - run.count, x + 1, y);
    }
  }

  /// Where the row of x behind a row of the result starts; -1 if that is all constant.
  int64_t source_of(const Dims& row) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < row.size(); ++axis) {
      const int64_t source = axes[axis].source(row[axis]);
      if (source < 0) return -1;
      offset += source * strides[axis];
    }
    return offset;
  }

  template <class T>
  void write_cells(const T* x, T* y, int64_t begin, int64_t end) const {
    const PaddedAxis& last = axes.back();
    Dims row = index_at(begin / last.size, rows);
    for (int64_t at = begin % last.size; begin < end; at = 0, next_index(row, rows)) {
      const int64_t source = source_of(row);
      if (source >= 0 && at == 0 && end - begin >= last.size && !whole_row.empty()) {
        for (const Run& run : whole_row) {
          write_run(run, x + source, y + begin * cell, static_cast<T>(bits));
          begin += run.count;
        }
        continue;
      }
      while (at < last.size && begin < end) {
        Run run = source < 0 ? Run{-1, 0, last.size - at} : run_at(last, at);
        run.count = std::min(run.count, end - begin);
        write_run(run, x + std::max<int64_t>(source, 0), y + begin * cell, static_cast<T>(bits));
        at += run.count;
        begin += run.count;
      }
    }
  }

  void operator()(const Buffers& buffers) const {
    parallel_for(rows.product() * axes.back().size, grain_for(cell),
                 [&](int64_t begin, int64_t end) {
                   with_element_bits(dtype, [&]<class T>() {
                     write_cells(buffers.in<T>(0), buffers.out<T>(), begin, end);
                   });
                 });
  }

  DType dtype;
  uint64_t bits;  ///< Of the constant.
  std::vector<PaddedAxis> axes;
  Dims strides;
  Shape rows;  ///< The result's sizes along all of `axes` but the last.
  int64_t cell = 1;
  std::vector<Run> whole_row;  ///< The runs of a row, unless they are many.
};

std::vector<Run> runs_if_few(const PaddedAxis& axis) {
  constexpr size_t few = 16;
  std::vector<Run> runs;
  for (int64_t at = 0; at < axis.size; at += runs.back().count) {
    if (runs.size() == few) return {};
    runs.push_back(run_at(axis, at));
  }
  return runs;
}

uint64_t bits_of(double value, DType dtype) {
  return with_element_type(dtype, [&]<class T>() {
    uint64_t bits = 0;
    const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(T)>>(convert<T>(value));
    for (size_t i = 0; i < sizeof(T); ++i) bits |= uint64_t{bytes[i]} << (8 * i);
    return bits;
  });
}

Kernel padding_kernel(std::string name, const std::vector<PaddedAxis>& axes, double value,
                      const Call& call) {
  Kernel kernel = call.row_major_kernel(std::move(name));
  const Desc x = kernel.inputs[0].desc = made_dense(call.inputs[0]);
  const Dims order = order_of(x);
  kernel.outputs[0].desc.layout = Layout::ordered(call.outputs[0].shape, order);

  Padding padding{x.dtype, bits_of(value, x.dtype)};
  size_t changing = order.size();
  for (; changing > 0; --changing) {
    const PaddedAxis& axis = axes[order[changing - 1]];
    const int64_t size = x.shape[order[changing - 1]];
    if (axis.before != 0 || axis.kept != size || axis.size != size) break;
    padding.cell *= size;
  }
  for (const int64_t axis : order.slice(0, changing)) {
    if (!padding.axes.empty()) padding.rows.push_back(padding.axes.back().size);
    padding.axes.push_back(axes[axis]);
    padding.strides.push_back(x.layout.strides[axis]);
  }
  if (changing == 0) {
    padding.axes.push_back({0, padding.cell, 0, padding.cell, PadMode::constant});
    padding.cell = 1;
  }
  padding.whole_row = runs_if_few(padding.axes.back());
  kernel.run = padding;
  return kernel;
}

Kernel prepare_pad(const Pad& op, const Call& call) {
  return padding_kernel("pad", op.axes(call.inputs[0].shape), op.options.value, call);
}

/// A flipped axis is the first reflection beyond its end.
Kernel prepare_flip(const Flip& op, const Call& call) {
  const Shape& x = call.inputs[0].shape;
  std::vector<PaddedAxis> axes;
  for (const int64_t size : x) axes.push_back({0, size, 0, size, PadMode::reflect});
  for (const int64_t axis : op.flipped(x.size())) axes[axis].before = 1 - x[axis];
  return padding_kernel("flip", axes, 0, call);
}

}  // namespace

void implement_pad(Registry& registry) {
  registry.implement(Backend::native, prepare_pad);
  registry.implement(Backend::native, prepare_flip);
}

}  // namespace tenon::native
