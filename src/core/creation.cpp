#include "tenon/creation.hpp"

#include <cmath>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"
#include "core/shapes.hpp"

namespace tenon {
namespace {

NDArray copy_of(const Desc& from, const void* data, DType dtype) {
  NDArray array = empty(from.shape, dtype);
  const Elements elements = elements_of(array);
  const ThreadGuard threads(active_settings().threads);
  copy_elements(from, data, elements.desc, elements.data);
  return array;
}

NDArray copies_of(const void* element, const Shape& shape, DType dtype) {
  return copy_of(Desc(shape, dtype).with(Layout{Dims::filled(shape.size(), 0)}), element, dtype);
}

template <class T>
NDArray exact_range(T start, T stop, int64_t step) {
  require(step != 0, "arange: cannot count from ", start, " to ", stop, " in steps of 0");
  // Unsigned, since the distance may exceed the largest i64.
  const auto first = static_cast<uint64_t>(start);
  const auto stride = static_cast<uint64_t>(step);
  uint64_t count = 0;
  if (step > 0 && stop > start) count = (stop - first - 1) / stride + 1;
  if (step < 0 && stop < start) count = (first - stop - 1) / -stride + 1;
  NDArray array =
      empty({static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX))}, dtype_of<T>());
  auto* const values = static_cast<T*>(elements_of(array).data);
  for (uint64_t i = 0; i < count; ++i) values[i] = static_cast<T>(first + stride * i);
  return array;
}

}  // namespace

NDArray empty(const Shape& shape, DType dtype) { return allocate({shape, dtype}); }

NDArray full(const Shape& shape, double value, DType dtype) {
  alignas(double) std::byte element[sizeof(double)];
  with_element_type(dtype, [&]<class T>() { new (element) T(convert<T>(value)); });
  return copies_of(element, shape, dtype);
}

NDArray detail::integer_scalar(int64_t bits, bool is_signed, DType dtype) {
  const DType own = is_signed ? DType::i64 : DType::u64;
  if (is_wide_integer(dtype) && (dtype == own || bits >= 0)) return copies_of(&bits, {}, dtype);
  return full(
      {}, is_signed ? static_cast<double>(bits) : static_cast<double>(static_cast<uint64_t>(bits)),
      dtype);
}

NDArray detail::repeated(const NDArray& scalar, const Shape& shape) {
  return copies_of(elements_of(scalar).data, shape, scalar.dtype());
}

NDArray detail::integer_range(int64_t start, int64_t stop, int64_t step) {
  return exact_range(start, stop, step);
}

NDArray detail::unsigned_range(uint64_t start, uint64_t stop, int64_t step) {
  return exact_range(start, stop, step);
}

NDArray zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }

NDArray ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

NDArray arange(double start, double stop, double step, DType dtype) {
  const double steps = std::ceil((stop - start) / step);
  require(std::isfinite(steps), "arange: cannot count from ", start, " to ", stop, " in steps of ",
          step);
  return progression(start, step, std::max<int64_t>(convert<int64_t>(steps), 0), dtype);
}

NDArray progression(double start, double step, int64_t count, DType dtype) {
  NDArray array = empty({count}, dtype);
  with_element_type(dtype, [&]<class T>() {
    T* const values = static_cast<T*>(elements_of(array).data);
    // Only integers of 32 bits become doubles in vectors.
    constexpr int64_t run = 1 << 20;
    for (int64_t done = 0; done < count; done += run) {
      const auto first = static_cast<double>(done);
      for (int i = 0, size = static_cast<int>(std::min(run, count - done)); i < size; ++i)
        values[done + i] = convert<T>(start + step * (first + i));
    }
  });
  return array;
}

NDArray from_bytes(const void* data, size_t bytes, const Shape& shape, DType dtype) {
  const Desc desc(shape, dtype);
  require(bytes == desc.span_bytes(), "shape ", shape, " needs ", desc.size(), " ", dtype,
          " elements (", desc.span_bytes(), " bytes), but ", bytes / size_of(dtype), " (", bytes,
          " bytes) were given");
  require(data != nullptr || bytes == 0, "from_bytes: the pointer is null");
  // Any byte but 0 is true. The source need not be aligned.
  if (dtype == DType::boolean) return copy_of(desc.with(DType::u8), data, dtype);
  NDArray array = allocate(desc);
  const Desc raw({static_cast<int64_t>(bytes)}, DType::u8);
  const ThreadGuard threads(active_settings().threads);
  copy_elements(raw, data, raw, elements_of(array).data);
  return array;
}

NDArray borrow(void* data, const Shape& shape, DType dtype, const BorrowOptions& options) {
  const Desc plain(shape, dtype);
  const Dims& strides = options.strides.empty() ? plain.layout.strides : options.strides;
  require(strides.size() == shape.size(), "borrow: strides ", strides, " do not fit shape ", shape);
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    require(strides[axis] >= 0, "borrow: strides ", strides, " must not be negative");
    span = checked_add(span, checked_multiply(shape[axis] - 1, strides[axis]));
  }
  require(data != nullptr || plain.size() == 0, "borrow: the pointer is null");
  require(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0,
          "borrow: the pointer is not aligned for ", dtype);

  const NDArray flat = adopt({{span}, dtype}, Buffer(options.owner, static_cast<std::byte*>(data)));
  storage_of(flat).set_exposed(true);
  if (options.read_only) inside(flat).read_only_reason = "it was borrowed for reading only";
  return make_view(flat, {shape, strides});
}

}  // namespace tenon
