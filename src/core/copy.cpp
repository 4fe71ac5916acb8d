#include "core/copy.hpp"

#include <cstring>

#include "core/buffer.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/strided_loop.hpp"

namespace tenon {
namespace {

/// Handles `count` elements; the steps are in elements.
using RunFunction = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step,
                             int64_t count);

template <class To, class From>
void cast_run(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count) {
  auto* destination = static_cast<To*>(to);
  const auto* source = static_cast<const From*>(from);
  if constexpr (std::is_same_v<To, From>) {
    if (to_step == 1 && from_step == 1) {
      std::memcpy(to, from, count * sizeof(To));
      return;
    }
    if (to_step == 1 && from_step == 0) {
      std::fill_n(destination, count, *source);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) destination[i * to_step] = convert<To>(source[i * from_step]);
}

template <class T, class From>
T sum_of(T a, From b) {
  if constexpr (std::is_floating_point_v<T>)
    return a + b;
  else if constexpr (std::is_same_v<T, bool>)
    return a || b;
  else if constexpr (std::is_integral_v<T>)
    return static_cast<T>(uint64_t(a) + uint64_t(b));
  else
    return convert<T>(convert<float>(a) + convert<float>(b));
}

template <class T, class From = T>
void add_run(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count) {
  auto* destination = static_cast<T*>(to);
  const auto* source = static_cast<const From*>(from);
  if (to_step == 1 && from_step == 1) {  // A loop that the compiler vectorises.
    for (int64_t i = 0; i < count; ++i) destination[i] = sum_of(destination[i], source[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    destination[i * to_step] = sum_of(destination[i * to_step], source[i * from_step]);
  }
}

RunFunction cast_function(DType from, DType to) {
  if (from == to) {
    return with_element_bits(to, []<class T>() -> RunFunction { return cast_run<T, T>; });
  }
  return with_element_type(to, [&]<class To>() {
    return with_element_type(from, []<class From>() -> RunFunction { return cast_run<To, From>; });
  });
}

/// Two arrays without blocks, and what to do with their elements.
struct Transfer {
  RunFunction function;
  const std::byte* source;
  std::byte* destination;
  int64_t source_size;
  int64_t destination_size;

  void run(int64_t to, int64_t from, const StridedLoop::Offsets& steps, int64_t count) const {
    function(destination + to * destination_size, steps[0], source + from * source_size, steps[1],
             count);
  }

  void walk(const Shape& shape, const Dims& to_strides, const Dims& from_strides) const {
    const StridedLoop loop(shape, {to_strides, from_strides});
    if (loop.size() == 0) return;
    for (size_t axis = 1; axis < loop.rank(); ++axis) {
      const bool transposes = loop.steps(axis)[1] == 1 && loop.steps()[1] > 1;
      if (transposes && loop.extent(0) > tile) return walk_in_tiles(loop, axis);
    }
    parallel_for(loop.size(), grain_for(1), [&](int64_t begin, int64_t end) {
      loop.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        run(at[0], at[1], loop.steps(), count);
      });
    });
  }

  /// Keeps a tile's source lines in cache while moving along `across`, the source's fastest axis.
  void walk_in_tiles(const StridedLoop& loop, size_t across) const {
    const int64_t tiles = (loop.extent(0) + tile - 1) / tile;
    const int64_t planes = loop.size() / loop.extent(0) / loop.extent(across);
    const int64_t grain = grain_for(tile * loop.extent(across));
    parallel_for(planes * tiles, grain, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = item % tiles * tile;
        int64_t to = first * loop.steps()[0];
        int64_t from = first * loop.steps()[1];
        int64_t plane = item / tiles;
        for (size_t axis = 1; axis < loop.rank(); ++axis) {
          if (axis == across) continue;
          to += plane % loop.extent(axis) * loop.steps(axis)[0];
          from += plane % loop.extent(axis) * loop.steps(axis)[1];
          plane /= loop.extent(axis);
        }
        const int64_t count = std::min(tile, loop.extent(0) - first);
        for (int64_t i = 0; i < loop.extent(across); ++i) {
          run(to + i * loop.steps(across)[0], from + i, loop.steps(), count);
        }
      }
    });
  }

  static constexpr int64_t tile = 64;
};

/// The strides of `layout` once the block axis of `blocks` is split into block and lane.
Dims split_strides(const Layout& layout, const Layout& blocks) {
  Dims strides = layout.strides;
  strides.push_back(layout.is_blocked() ? 1 : strides[blocks.block_axis]);
  if (!layout.is_blocked()) strides[blocks.block_axis] *= blocks.block_size;
  return strides;
}

void transfer(RunFunction function, const Desc& from, const void* source, const Desc& to,
              void* destination) {
  if (from.layout.is_blocked() && to.layout.is_blocked() &&
      (from.layout.block_axis != to.layout.block_axis ||
       from.layout.block_size != to.layout.block_size)) {
    const Desc plain(from.shape, from.dtype);
    const Buffer between = allocate_buffer(plain.span_bytes());
    copy_elements(from, source, plain, between.get());
    return transfer(function, plain, between.get(), to, destination);
  }

  Transfer job{function, static_cast<const std::byte*>(source),
               static_cast<std::byte*>(destination), static_cast<int64_t>(size_of(from.dtype)),
               static_cast<int64_t>(size_of(to.dtype))};
  const Layout& blocks = from.layout.is_blocked() ? from.layout : to.layout;
  if (!blocks.is_blocked()) return job.walk(to.shape, to.layout.strides, from.layout.strides);

  const Dims to_strides = split_strides(to.layout, blocks);
  const Dims from_strides = split_strides(from.layout, blocks);
  const int axis = blocks.block_axis;
  const int64_t whole_blocks = to.shape[axis] / blocks.block_size;
  Shape shape = to.shape;
  shape[axis] = whole_blocks;
  shape.push_back(blocks.block_size);
  job.walk(shape, to_strides, from_strides);

  shape[axis] = 1;
  shape.back() = to.shape[axis] % blocks.block_size;
  if (shape.product() == 0) return;
  job.source += whole_blocks * from_strides[axis] * job.source_size;
  job.destination += whole_blocks * to_strides[axis] * job.destination_size;
  job.walk(shape, to_strides, from_strides);
}

}  // namespace

void copy_elements(const Desc& from, const void* source, const Desc& to, void* destination) {
  transfer(cast_function(from.dtype, to.dtype), from, source, to, destination);
}

void add_elements(const Desc& from, const void* source, const Desc& to, void* destination) {
  RunFunction add =
      with_element_type(to.dtype, []<class T>() -> RunFunction { return add_run<T>; });
  if (from.dtype != to.dtype) {
    add = to.dtype == DType::bf16 ? add_run<BFloat16, float> : add_run<Float16, float>;
  }
  transfer(add, from, source, to, destination);
}

}  // namespace tenon
