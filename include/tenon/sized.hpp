#pragma once

#include <span>

#include "tenon/attributes.hpp"
#include "tenon/ndarray.hpp"

// Sizes that stay open while a function is compiled, and the calls that take them. Anywhere else
// they are plain numbers, so the same code runs eagerly.

namespace tenon {

struct ResizeOptions;

namespace detail {
struct OpenSize;
struct SizeAccess;
}  // namespace detail

namespace sized {

/// An integer that may depend on the open axes of the function that is being traced.
///
/// Arithmetic is that of int64_t, and keeps it open. A comparison gives the answer for the present
/// call, and the function is traced once more when a call gives the other answer.
class TENON_API Size {
 public:
  Size(int64_t value = 0) : value_(value) {}

  /// Whether it may differ between the calls that share this trace.
  bool is_open() const { return open_ && has_open_terms(); }
  /// Its value in the present call. If it was open, each other value needs a trace of its own.
  int64_t value() const { return open_ ? fixed_value() : value_; }

 private:
  friend struct detail::SizeAccess;

  bool has_open_terms() const;
  int64_t fixed_value() const;

  int64_t value_;
  std::shared_ptr<const detail::OpenSize> open_;
};

TENON_API Size operator+(const Size& a, const Size& b);
TENON_API Size operator-(const Size& a, const Size& b);
TENON_API Size operator*(const Size& a, const Size& b);
/// These two throw if `b` is 0.
TENON_API Size operator/(const Size& a, const Size& b);
TENON_API Size operator%(const Size& a, const Size& b);
inline Size operator-(const Size& a) { return Size(0) - a; }

TENON_API bool operator==(const Size& a, const Size& b);
TENON_API bool operator<(const Size& a, const Size& b);
inline bool operator>(const Size& a, const Size& b) { return b < a; }
inline bool operator<=(const Size& a, const Size& b) { return !(b < a); }
inline bool operator>=(const Size& a, const Size& b) { return !(a < b); }

using Sizes = std::vector<Size>;

/// The values in the present call, as in "[1, 128]". They stay open.
TENON_API std::string to_string(const Size& size);
TENON_API std::string to_string(const Sizes& sizes);

/// The sizes from `first` up to `last`, or up to the end.
TENON_API Sizes part_of(const Sizes& sizes, size_t first, size_t last = SIZE_MAX);
/// These sizes followed by `others`.
TENON_API Sizes joined(Sizes sizes, const Sizes& others);
/// The product of the sizes, 1 for none; throws if it overflows.
TENON_API Size product(std::span<const Size> sizes);

/// As `x.shape()`, `x.size()` and `x.size(axis)`, which would fix the open sizes that they read.
TENON_API Sizes shape(const NDArray& x);
TENON_API Size size(const NDArray& x);
TENON_API Size size(const NDArray& x, int64_t axis);

/// The sizes as an i64 vector. Calls on such arrays and on constants give more of them.
TENON_API NDArray to_array(const Sizes& sizes);
/// The elements of an array as i64. If it is traced, it must follow from sizes and constants alone.
TENON_API Sizes from_array(const NDArray& x);

/// As the functions of the same names in namespace tenon.
TENON_API NDArray reshape(const NDArray& x, const Sizes& shape);
TENON_API NDArray broadcast_to(const NDArray& x, const Sizes& shape);
TENON_API NDArray slice(const NDArray& x, int64_t axis, const Size& start, const Size& stop,
                        int64_t step = 1);
TENON_API Arrays split(const NDArray& x, const Sizes& sizes, int64_t axis = 0);
TENON_API NDArray tile(const NDArray& x, const Sizes& repeats, const Output& out = {});
/// `size` takes the place of the one in `options`.
TENON_API NDArray resize(const NDArray& x, const Sizes& size, const ResizeOptions& options);

/// The i64 vector 0, 1, ... count - 1.
TENON_API NDArray arange(const Size& count);

/// An operator's attribute that is a list of integers, or one integer.
struct SizeAttribute {
  std::string name;
  Sizes sizes;
};

/// As `tenon::call`, with some more attributes that are sizes:
/// `sized::call("top_k", {x}, {{"axis", 1}}, {{"k", {length / 2}}})`.
TENON_API Arrays call(std::string_view name, const Arrays& inputs, const Attributes& attributes,
                      const std::vector<SizeAttribute>& sizes);

}  // namespace sized
}  // namespace tenon
