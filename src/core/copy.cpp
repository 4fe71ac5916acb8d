#include "core/copy.hpp"

#include <cstring>

#include "core/buffer.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"

namespace tenon {
namespace {

/// The most bytes that move as one element.
constexpr int64_t widest_element = 32;

template <int64_t Size>
void move_as(const std::byte* __restrict from, int64_t from_step, int64_t count,
             std::byte* __restrict to, int64_t to_step) {
  // With constant steps the compiler vectorises.
  const auto loop = [&](auto source_step, auto step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * step, from + i * source_step, Size);
  };
  using Forward = std::integral_constant<int64_t, Size>;
  if (to_step == Size && from_step == 0)
    return loop(std::integral_constant<int64_t, 0>(), Forward());
  if (to_step != Size || from_step != -Size) return loop(from_step, to_step);
  for (; Size == 1 && count >= 32; count -= 32, from -= 32, to += 32) {
    for (int word = 0; word < 32; word += 8) {
      uint64_t bytes = 0;
      std::memcpy(&bytes, from - 7 - word, 8);
      bytes = __builtin_bswap64(bytes);
      std::memcpy(to + word, &bytes, 8);
    }
  }
  loop(std::integral_constant<int64_t, -Size>(), Forward());
}

/// Moves elements of `size` bytes, which lie the given bytes apart.
void move_run(int64_t size, const std::byte* from, int64_t from_step, int64_t count, std::byte* to,
              int64_t to_step) {
  if (from_step == size && to_step == size) return void(std::memcpy(to, from, count * size));
  constexpr std::array by_size{move_as<1>, move_as<2>,  move_as<4>,
                               move_as<8>, move_as<16>, move_as<32>};
  by_size[std::countr_zero(static_cast<uint64_t>(size))](from, from_step, count, to, to_step);
}

template <class To, class From>
void cast_run(const void* from, int64_t count, void* to) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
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
void add_run(const void* from, int64_t count, void* to) {
  auto* const totals = static_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i)
    totals[i] = sum_of(totals[i], static_cast<const From*>(from)[i]);
}

/// The strides of `layout` once the block axis of `blocks` is split into block and lane.
Dims split_strides(const Layout& layout, const Layout& blocks) {
  Dims strides = layout.strides;
  strides.push_back(layout.is_blocked() ? 1 : strides[blocks.block_axis]);
  if (!layout.is_blocked()) strides[blocks.block_axis] *= blocks.block_size;
  return strides;
}

}  // namespace

Cast plain_cast(DType from, DType to) {
  if (from == to) return nullptr;
  return with_element_type(to, [&]<class To>() {
    return with_element_type(from, []<class From>() -> Cast { return cast_run<To, From>; });
  });
}

void Converter::run(const std::byte* from, int64_t from_step, int64_t count, std::byte* to,
                    int64_t to_step) const {
  if (cast_ == nullptr) return move_run(to_size_, from, from_step, count, to, to_step);
  const bool gathers = from_step != from_size_;
  const bool scatters = to_step != to_size_;
  if (!gathers && !scatters) return cast_(from, count, to);
  constexpr int64_t tile = 256;
  alignas(buffer_alignment) std::byte sources[tile * sizeof(double)];
  alignas(buffer_alignment) std::byte results[tile * sizeof(double)];
  for (int64_t done = 0; done < count; done += tile) {
    const int64_t size = std::min(tile, count - done);
    const std::byte* const source = from + done * from_step;
    std::byte* const target = to + done * to_step;
    if (gathers) move_run(from_size_, source, from_step, size, sources, from_size_);
    if (scatters && adds_) move_run(to_size_, target, to_step, size, results, to_size_);
    cast_(gathers ? sources : source, size, scatters ? results : target);
    if (scatters) move_run(to_size_, results, to_size_, size, target, to_step);
  }
}

/// Two arrays without blocks. Its loop counts bytes; operand 0 is the destination.
class Converter::Walk {
 public:
  Walk(const Converter& converter, const Shape& shape, Dims from, Dims to)
      : converter_(converter),
        loop_(shape, {scaled(to, converter.to_size_), scaled(from, converter.from_size_)}) {
    const int64_t size = converter.to_size_;
    const int64_t run_bytes = loop_.extent(0) * size;
    const bool joins = converter.cast_ == nullptr && loop_.rank() > 1 && loop_.steps()[0] == size &&
                       loop_.steps()[1] == size && run_bytes <= widest_element &&
                       std::has_single_bit(static_cast<uint64_t>(run_bytes));
    if (!joins) return;
    // A run that short moves as one wide element.
    converter_.from_size_ = converter_.to_size_ = run_bytes;
    loop_ = loop_.without_axes(0, 0);
  }

  void operator()(const std::byte* source, std::byte* destination) const {
    if (loop_.size() == 0) return;
    // A cast has to gather a strided run first, which takes a longer one to pay.
    const bool gathers = converter_.cast_ != nullptr && loop_.steps()[1] != converter_.from_size_;
    const bool is_short = loop_.extent(0) <= (gathers ? 4 : 1) * short_run;
    if (is_short && loop_.rank() > 1 && loop_.extent(1) > 2 * std::max(short_run, loop_.extent(0)))
      return in_tiles(1, 0, source, destination);
    const int64_t size = converter_.from_size_;
    for (size_t axis = 1; axis < loop_.rank() && loop_.steps()[1] > size; ++axis) {
      if (loop_.steps(axis)[1] == size && loop_.extent(0) > tile_length)
        return in_tiles(0, axis, source, destination);
    }
    parallel_for(loop_.size(), grain_for(1), [&](int64_t begin, int64_t end) {
      loop_.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        converter_.run(source + at[1], loop_.steps()[1], count, destination + at[0],
                       loop_.steps()[0]);
      });
    });
  }

 private:
  /// Up to this length a run does not pay for a call of its own.
  static constexpr int64_t short_run = 8;
  static constexpr int64_t tile_length = 64;

  static const Dims& scaled(Dims& strides, int64_t size) {
    for (int64_t& stride : strides) stride *= size;
    return strides;
  }

  /// Takes a part of the axis `along` at each place `across`, so that its lines stay in cache.
  void in_tiles(size_t along, size_t across, const std::byte* source,
                std::byte* destination) const {
    const StridedLoop planes = loop_.without_axes(along, across);
    const StridedLoop::Offsets& step = loop_.steps(along);
    const int64_t length = loop_.extent(across) <= 4 * short_run ? 4 * tile_length : tile_length;
    const int64_t tiles = ceil_div(loop_.extent(along), length);
    const int64_t grain = grain_for(length * loop_.extent(across));
    parallel_for(planes.size() * tiles, grain, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = item % tiles * length;
        const StridedLoop::Offsets at = planes.offsets_at(item / tiles);
        take_tile(step, std::min(length, loop_.extent(along) - first), across,
                  source + at[1] + first * step[1], destination + at[0] + first * step[0]);
      }
    });
  }

  void take_tile(const StridedLoop::Offsets& step, int64_t count, size_t across,
                 const std::byte* from, std::byte* to) const {
    const StridedLoop::Offsets& next = loop_.steps(across);
    const int64_t places = loop_.extent(across);
    // Lines that lie a multiple of a kibibyte apart crowd into few of the cache's sets, so they are
    // first copied side by side.
    constexpr int64_t line = 128;
    if (step[1] % 1024 != 0 || next[1] != converter_.from_size_ || count > tile_length) {
      for (int64_t i = 0; i < places; ++i)
        converter_.run(from + i * next[1], step[1], count, to + i * next[0], step[0]);
      return;
    }
    alignas(buffer_alignment) std::byte lines[tile_length * line];
    for (int64_t first = 0; first < places; first += line / next[1]) {
      const int64_t width = std::min(line / next[1], places - first);
      for (int64_t k = 0; k < count; ++k)
        std::memcpy(lines + k * line, from + k * step[1] + first * next[1], width * next[1]);
      for (int64_t i = 0; i < width; ++i)
        converter_.run(lines + i * next[1], line, count, to + (first + i) * next[0], step[0]);
    }
  }

  Converter converter_;
  StridedLoop loop_;
};

void Converter::operator()(const Desc& from, const void* source, const Desc& to,
                           void* destination) const {
  if (from.layout.is_blocked() && to.layout.is_blocked() &&
      (from.layout.block_axis != to.layout.block_axis ||
       from.layout.block_size != to.layout.block_size)) {
    const Desc plain(from.shape, from.dtype);
    const Buffer between = allocate_buffer(plain.span_bytes());
    copy_elements(from, source, plain, between.get());
    return (*this)(plain, between.get(), to, destination);
  }

  const auto* const in = static_cast<const std::byte*>(source);
  auto* const out = static_cast<std::byte*>(destination);
  const Layout& blocks = from.layout.is_blocked() ? from.layout : to.layout;
  if (!blocks.is_blocked())
    return Walk(*this, to.shape, from.layout.strides, to.layout.strides)(in, out);

  const Dims to_strides = split_strides(to.layout, blocks);
  const Dims from_strides = split_strides(from.layout, blocks);
  const int axis = blocks.block_axis;
  const int64_t whole_blocks = to.shape[axis] / blocks.block_size;
  Shape shape = to.shape;
  shape[axis] = whole_blocks;
  shape.push_back(blocks.block_size);
  Walk(*this, shape, from_strides, to_strides)(in, out);

  shape[axis] = 1;
  shape.back() = to.shape[axis] % blocks.block_size;
  if (shape.product() == 0) return;
  const Walk rest(*this, shape, from_strides, to_strides);
  rest(in + whole_blocks * from_strides[axis] * from_size_,
       out + whole_blocks * to_strides[axis] * to_size_);
}

void copy_elements(const Desc& from, const void* source, const Desc& to, void* destination) {
  Converter(from.dtype, to.dtype, plain_cast(from.dtype, to.dtype))(from, source, to, destination);
}

void add_elements(const Desc& from, const void* source, const Desc& to, void* destination) {
  Cast add = with_element_type(to.dtype, []<class T>() -> Cast { return add_run<T>; });
  if (from.dtype != to.dtype) {
    add = to.dtype == DType::bf16 ? add_run<BFloat16, float> : add_run<Float16, float>;
  }
  Converter(from.dtype, to.dtype, add, /*adds=*/true)(from, source, to, destination);
}

}  // namespace tenon
