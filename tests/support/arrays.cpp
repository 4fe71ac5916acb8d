#include "support/arrays.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

template <class T, class Through = T>
NDArray narrowed(const std::vector<double>& values, const Shape& shape, DType dtype) {
  std::vector<T> elements(values.size());
  for (size_t i = 0; i < values.size(); ++i) elements[i] = T(static_cast<Through>(values[i]));
  return from_bytes(elements.data(), elements.size() * sizeof(T), shape, dtype);
}

template <class T, class Through = T>
std::vector<double> widened(const NDArray& array) {
  std::vector<T> elements(array.size());
  array.read(elements.data(), array.dtype());
  std::vector<double> values(elements.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<double>(static_cast<Through>(elements[i]));
  }
  return values;
}

/// An array of the right shape and arrangement, whose elements are yet to be written.
NDArray place_for(const Shape& shape, DType dtype, Arrangement arrangement, NDArray& whole) {
  const size_t rank = shape.size();
  const bool can_block = rank >= 2 && rank < max_rank;
  if (arrangement == Arrangement::offset) {
    whole = dirty({shape.product() + 6}, dtype);
    return reshape(slice(whole, 0, 3, 3 + shape.product()), shape);
  }
  if (arrangement == Arrangement::strided && rank >= 1) {
    Shape larger = shape;
    larger.back() = 2 * shape.back() + 1;
    whole = dirty(larger, dtype);
    return slice(whole, -1, 1, larger.back(), 2);
  }
  if (arrangement == Arrangement::transposed && rank >= 2) {
    Shape reversed = shape;
    std::reverse(reversed.begin(), reversed.end());
    return transpose(dirty(reversed, dtype));
  }
  Layout layout = Layout::row_major(shape);
  if (arrangement == Arrangement::channels_last) layout = Layout::channels_last(shape);
  if (arrangement == Arrangement::blocked_8 && can_block) layout = Layout::blocked(shape, 8);
  if (arrangement == Arrangement::blocked_16 && can_block) layout = Layout::blocked(shape, 16);
  return dirty(shape, dtype).to_layout(layout);
}

}  // namespace

NDArray seeded(const Shape& shape, uint64_t seed, DType dtype, double low, double high) {
  const std::array never_negative{DType::u8, DType::boolean, DType::u16, DType::u32, DType::u64};
  if (std::ranges::count(never_negative, dtype) > 0) low = std::max(low, 0.0);
  if (dtype == DType::boolean) high = std::min(high, 2.0);
  if (dtype == DType::u8) high = std::min(high, 256.0);
  if (dtype == DType::i8) {
    low = std::max(low, -128.0);
    high = std::min(high, 128.0);
  }
  const bool whole = !is_floating(dtype);
  const double first = whole ? std::ceil(low) : low;
  const double width = std::max((whole ? std::ceil(high) : high) - first, 0.0);

  // The engine's output is fixed by the standard, unlike that of the distributions.
  std::mt19937_64 engine(seed);
  std::vector<double> values(shape.product());
  for (double& value : values) {
    const double step = width * static_cast<double>(engine() >> 11) * 0x1p-53;
    value = first + (whole ? std::floor(step) : step);
  }
  return array_of(values, shape, dtype);
}

NDArray array_of(const std::vector<double>& values, const Shape& shape, DType dtype) {
  switch (dtype) {
    case DType::f32: return narrowed<float>(values, shape, dtype);
    case DType::f64: return narrowed<double>(values, shape, dtype);
    case DType::bf16: return narrowed<BFloat16, float>(values, shape, dtype);
    case DType::f16: return narrowed<Float16, float>(values, shape, dtype);
    case DType::i8: return narrowed<int8_t>(values, shape, dtype);
    case DType::i32: return narrowed<int32_t>(values, shape, dtype);
    case DType::i64: return narrowed<int64_t>(values, shape, dtype);
    case DType::i16: return narrowed<int16_t>(values, shape, dtype);
    case DType::u16: return narrowed<uint16_t>(values, shape, dtype);
    case DType::u32: return narrowed<uint32_t>(values, shape, dtype);
    case DType::u64: return narrowed<uint64_t>(values, shape, dtype);
    default: return narrowed<uint8_t>(values, shape, dtype);
  }
}

NDArray array_of(const std::vector<double>& values) {
  return array_of(values, {static_cast<int64_t>(values.size())});
}

NDArray dirty(const Shape& shape, DType dtype) {
  return full(shape, is_floating(dtype) ? NAN : 99, dtype);
}

std::vector<double> values_of(const NDArray& array) {
  switch (array.dtype()) {
    case DType::f32: return widened<float>(array);
    case DType::f64: return array.to_vector<double>();
    case DType::bf16: return widened<BFloat16, float>(array);
    case DType::f16: return widened<Float16, float>(array);
    case DType::i8: return widened<int8_t>(array);
    case DType::i32: return widened<int32_t>(array);
    case DType::i64: return widened<int64_t>(array);
    case DType::i16: return widened<int16_t>(array);
    case DType::u16: return widened<uint16_t>(array);
    case DType::u32: return widened<uint32_t>(array);
    case DType::u64: return widened<uint64_t>(array);
    default: return widened<uint8_t>(array);
  }
}

std::string_view name_of(Arrangement arrangement) {
  constexpr std::array<std::string_view, 7> names = {
      "row-major", "channels-last", "blocked by 8", "blocked by 16",
      "strided",   "offset",        "transposed"};
  return names.at(static_cast<size_t>(arrangement));
}

NDArray arranged(const NDArray& array, Arrangement arrangement, NDArray* surroundings) {
  NDArray whole;
  NDArray result = place_for(array.shape(), array.dtype(), arrangement, whole);
  result.copy_from(array.detach());
  if (surroundings != nullptr) *surroundings = whole;
  return result;
}

Arrays arranged(const Arrays& arrays, Arrangement arrangement) {
  Arrays copies;
  for (const NDArray& array : arrays) {
    copies.push_back(array.defined() ? arranged(array, arrangement) : array);
  }
  return copies;
}

}  // namespace tenon::testing
