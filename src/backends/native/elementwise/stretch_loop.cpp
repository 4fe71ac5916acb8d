#include "backends/native/elementwise/stretch_loop.hpp"

#include <algorithm>
#include <cstring>

#include "backends/native/simd/casts.hpp"
#include "core/elements.hpp"

namespace tenon::native {

StretchLoop::StretchLoop(std::string_view name, DType dtype)
    : loop_(find_whole_vectors(name, dtype)),
      dtype_(dtype),
      working_(loop_.run == nullptr && is_half(dtype) ? DType::f32 : loop_dtype(dtype)),
      widen_(vector_converter(dtype_, working_)),
      narrow_(vector_converter(working_, dtype_)) {
  if (working_ != dtype_) loop_ = find_whole_vectors(name, working_);
  decline_unless(loop_.run != nullptr, "has no loop for ", dtype);
}

void StretchLoop::run(const Stretch& stretch) const {
  const int64_t rest = stretch.count & (loop_.lanes - 1);
  if (rest == 0) return loop_.run(stretch);

  // The last vector overlaps the one before. It goes first, since the output may be an input.
  constexpr size_t vector_bytes = 64;
  alignas(vector_bytes) std::byte padded[3][vector_bytes];
  alignas(vector_bytes) std::byte last[vector_bytes];
  const int64_t count = std::min(loop_.lanes, stretch.count);
  const int64_t first = stretch.count - count;
  Stretch part = stretch;
  part.out = last;
  part.count = loop_.lanes;
  for (size_t i = 0; i < loop_.inputs; ++i) {
    if (stretch.repeats[i]) continue;
    const DType dtype = input_dtype(i, working_);
    part.in[i] = advanced(stretch.in[i], first, dtype);
    if (first > 0) continue;
    std::memset(padded[i], 0, vector_bytes);
    part.in[i] = std::memcpy(padded[i], stretch.in[i], count * size_of(dtype));
  }
  loop_.run(part);
  if (first > 0) {
    part = stretch;
    part.count -= rest;
    loop_.run(part);
  }
  const DType result = result_dtype(working_);
  std::memcpy(advanced(stretch.out, first, result), last, count * size_of(result));
}

void StretchLoop::run_in_tiles(const Stretch& stretch) const {
  constexpr int64_t tile_elements = 512;
  alignas(64) std::byte tiles[3][tile_elements * sizeof(int64_t)];
  Stretch part = stretch;
  for (int64_t done = 0; done < stretch.count; done += tile_elements) {
    part.count = std::min(tile_elements, stretch.count - done);
    for (size_t i = 0; i < loop_.inputs; ++i) {
      const DType dtype = input_dtype(i, dtype_);
      part.in[i] = advanced(stretch.in[i], part.repeats[i] ? 0 : done, dtype);
      if (dtype != dtype_) continue;
      widen_(part.in[i], 1, part.repeats[i] ? 1 : part.count, tiles[i]);
      part.in[i] = tiles[i];
    }
    void* const out = advanced(stretch.out, done, result_dtype(dtype_));
    alignas(64) std::byte results[tile_elements * sizeof(int64_t)];
    part.out = loop_.gives_bool ? out : results;
    run(part);
    if (!loop_.gives_bool) narrow_(results, 1, part.count, out);
  }
}

}  // namespace tenon::native
