#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "tenon/dtype.hpp"
#include "tenon/error.hpp"
#include "tenon/layout.hpp"

namespace tenon {

class NDArray;

namespace indexing {
struct Indices;
}  // namespace indexing

namespace detail {
struct Array;
struct Access;
/// As for an axis, where a bool would be a flag in the wrong place.
template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;
/// A signed or unsigned integer as an array of rank 0.
TENON_API NDArray integer_scalar(int64_t bits, bool is_signed, DType dtype);
}  // namespace detail

/// The address of an array's first element, and the strides, in elements, that lead to the others.
struct StridedData {
  void* data = nullptr;
  Dims strides = {};
};

/// An array with a shape, a dtype and a memory layout.
///
/// Copies of an NDArray, and views of it, share its storage. Const calls are safe from any thread;
/// a write needs exclusive access to the storage.
class TENON_API NDArray {
 public:
  /// No array, as for an optional argument that is left out.
  NDArray() = default;
  NDArray(const NDArray& other) = default;
  NDArray(NDArray&& other) noexcept = default;
  ~NDArray() = default;

  /// Makes this stand for the other array. No element is written.
  NDArray& operator=(const NDArray& other) & = default;
  NDArray& operator=(NDArray&& other) & noexcept = default;
  [[deprecated("assigning to a temporary array writes nothing; use copy_from")]]
  NDArray& operator=(const NDArray& other) && noexcept = default;

  /// Whether this is an array. Every other member throws if it is not.
  bool defined() const { return array_ != nullptr; }

  const Shape& shape() const TENON_BORROWS;
  DType dtype() const;
  size_t rank() const;
  /// The number of elements.
  int64_t size() const { return shape().product(); }
  /// The size along one axis; a negative axis counts from the end.
  int64_t size(int64_t axis) const;

  /// The present layout. It turns row-major when a view or a pointer needs that.
  Layout layout() const;
  /// Whether every element lies where `layout` would put it.
  bool has_layout(const Layout& layout) const;
  /// Whether the present layout is row-major.
  bool is_contiguous() const;
  /// False for broadcast views, read-only borrowed memory and reshapes that had to copy.
  bool is_writable() const;
  /// Whether both arrays are views of one storage.
  bool shares_storage(const NDArray& other) const;

  /// A row-major copy.
  NDArray copy() const;
  /// This array if it has `dtype`, else a copy that has. Floats become integers by truncation and
  /// saturation, NaN becoming 0; integers wrap.
  NDArray astype(DType dtype) const;
  /// This array if it has `layout`, else a copy that has.
  NDArray to_layout(const Layout& layout) const;
  /// This array if it is row-major, else a copy that is.
  NDArray contiguous() const { return is_contiguous() ? *this : copy(); }

  /// Overwrites the elements with those of `source`, broadcast and cast as needed.
  void copy_from(const NDArray& source);
  /// Overwrites every element.
  void fill(double value);
  /// As above, keeping every digit if the array is i64.
  template <WideInteger T>
  void fill(T value) {
    copy_from(detail::integer_scalar(static_cast<int64_t>(value), std::is_signed_v<T>, dtype()));
  }

  /// The elements at `indices`, of <tenon/indexing.hpp>. Positions and ranges give a view, or with
  /// a negative step a read-only copy. An array among the indices gives a copy. It is const, so
  /// that `x[mask] = y` does not compile, where it would write nothing: `set` writes.
  const NDArray operator[](const indexing::Indices& indices) const;
  /// Overwrites the elements at `indices` with `values`, broadcast and cast as needed. Gradients
  /// flow to both. Of two writes to one element the later stays.
  void set(const indexing::Indices& indices, const NDArray& values);
  void set(const indexing::Indices& indices, double value);
  template <WideInteger T>
  void set(const indexing::Indices& indices, T value) {
    set(indices, detail::integer_scalar(static_cast<int64_t>(value), std::is_signed_v<T>, dtype()));
  }

  /// The elements in row-major order. `T` must be the dtype's element type.
  template <class T>
  std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<uint8_t> bytes(size());
      read(bytes.data(), DType::boolean);
      return std::vector<bool>(bytes.begin(), bytes.end());
    } else {
      std::vector<T> values(size());
      read(values.data(), dtype_of<T>());
      return values;
    }
  }

  /// The only element, cast to `T`.
  template <class T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>());
    return value;
  }

  /// Copies the elements to `destination` in row-major order. `dtype` must be the array's.
  void read(void* destination, DType dtype) const;

  /// The row-major elements, for as long as the storage lives. Throws on a non-contiguous view.
  template <class T>
  const T* data() const {
    return static_cast<const T*>(contiguous_data(dtype_of<T>(), false));
  }

  /// As `data`, to be written at any later time. Packed copies are not reused until `freeze`.
  template <class T>
  T* mutable_data() {
    return static_cast<T*>(contiguous_data(dtype_of<T>(), true));
  }

  /// As `data`, for any dtype and any view. The caller must not write.
  StridedData strided_data() const;
  /// As `mutable_data`, for any dtype and any view.
  StridedData mutable_strided_data();

  /// Promises that no pointer handed out or borrowed so far will be written again.
  void freeze();

  /// Makes `grad` able to differentiate with respect to this floating-point array.
  NDArray& set_requires_grad(bool required = true);
  /// Whether this array requires gradients, or was computed from one that does.
  bool requires_grad() const;
  /// A view of the same elements through which no gradient flows.
  NDArray detach() const;

 private:
  friend struct detail::Access;

  void read_item(void* destination, DType dtype) const;
  void* contiguous_data(DType dtype, bool for_writing) const;

  std::shared_ptr<detail::Array> array_;
};

using Arrays = std::vector<NDArray>;

/// What an operator does with one of its results.
enum class Request : uint8_t {
  write,     ///< Overwrite the given array, which may alias an input, or return a new one.
  in_place,  ///< As `write`; with no array given, overwrite the first input.
  add,       ///< Add to the given array.
  skip,      ///< Leave the given array alone; the result need not be computed.
};

/// Where a result goes: `relu(x, y)`, `relu(x, {y, Request::add})`, `relu(x, Request::in_place)`.
struct Output {
  Output() = default;
  Output(NDArray to, Request how = Request::write) : array(std::move(to)), request(how) {}
  Output(Request how) : request(how) {}

  NDArray array;
  Request request = Request::write;
};

/// Dtype, shape and values, with the middle of a large array left out.
TENON_API std::string to_string(const NDArray& array);
TENON_API std::ostream& operator<<(std::ostream& stream, const NDArray& array);

}  // namespace tenon
