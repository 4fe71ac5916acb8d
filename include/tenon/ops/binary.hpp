#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

// The operands have one dtype and broadcast against each other, as in NumPy. The result has the
// layout of the first that has its shape. Integers wrap on overflow.

namespace tenon {

namespace detail {
struct Operands;
}  // namespace detail

/// An array, or a number that takes the dtype of the array beside it (f32 if there is none). Beside
/// integers the number must be one that their dtype holds.
class TENON_API Operand {
 public:
  Operand(NDArray array) : array_(std::move(array)) {}
  Operand(double number) : number_(number) {}
  /// Beside i64 and u64 it keeps every digit.
  template <WideInteger T>
  Operand(T number)
      : number_(static_cast<double>(number)), integer_(static_cast<int64_t>(number)) {}

 private:
  friend struct detail::Operands;

  NDArray array_;
  std::optional<double> number_;
  std::optional<int64_t> integer_;  ///< Its bits. `number_` has its sign.
};

/// a + b.
TENON_API NDArray add(const Operand& a, const Operand& b, const Output& out = {});

/// a - b.
TENON_API NDArray subtract(const Operand& a, const Operand& b, const Output& out = {});

/// a * b.
TENON_API NDArray multiply(const Operand& a, const Operand& b, const Output& out = {});

/// a / b. Integers truncate towards zero, and give 0 where b is 0.
TENON_API NDArray divide(const Operand& a, const Operand& b, const Output& out = {});

/// a to the power b. For integers a negative power truncates towards zero.
TENON_API NDArray pow(const Operand& a, const Operand& b, const Output& out = {});

/// What is left of a / b, with the sign of b, as Python's %. Integers give 0 where b is 0.
TENON_API NDArray remainder(const Operand& a, const Operand& b, const Output& out = {});

/// What is left of a / b, with the sign of a, as C's %. Integers give 0 where b is 0.
TENON_API NDArray fmod(const Operand& a, const Operand& b, const Output& out = {});

/// a / b rounded down, as Python's //. Integers give 0 where b is 0.
TENON_API NDArray floor_divide(const Operand& a, const Operand& b, const Output& out = {});

/// The angle of the point with the height a and the width b, from -pi to pi.
TENON_API NDArray atan2(const Operand& a, const Operand& b, const Output& out = {});

/// sqrt(a * a + b * b), with no overflow on the way.
TENON_API NDArray hypot(const Operand& a, const Operand& b, const Output& out = {});

/// log(exp(a) + exp(b)), with no overflow on the way.
TENON_API NDArray logaddexp(const Operand& a, const Operand& b, const Output& out = {});

/// The magnitude of a with the sign of b.
TENON_API NDArray copysign(const Operand& a, const Operand& b, const Output& out = {});

/// The smaller of a and b; NaN if either is.
TENON_API NDArray minimum(const Operand& a, const Operand& b, const Output& out = {});

/// The larger of a and b; NaN if either is.
TENON_API NDArray maximum(const Operand& a, const Operand& b, const Output& out = {});

/// a == b, as bool.
TENON_API NDArray equal(const Operand& a, const Operand& b, const Output& out = {});

/// a != b, as bool.
TENON_API NDArray not_equal(const Operand& a, const Operand& b, const Output& out = {});

/// a < b, as bool.
TENON_API NDArray less(const Operand& a, const Operand& b, const Output& out = {});

/// a <= b, as bool.
TENON_API NDArray less_equal(const Operand& a, const Operand& b, const Output& out = {});

/// a > b, as bool.
TENON_API NDArray greater(const Operand& a, const Operand& b, const Output& out = {});

/// a >= b, as bool.
TENON_API NDArray greater_equal(const Operand& a, const Operand& b, const Output& out = {});

/// Whether both a and b are not zero, as bool.
TENON_API NDArray logical_and(const Operand& a, const Operand& b, const Output& out = {});

/// Whether a or b is not zero, as bool.
TENON_API NDArray logical_or(const Operand& a, const Operand& b, const Output& out = {});

/// Whether exactly one of a and b is not zero, as bool.
TENON_API NDArray logical_xor(const Operand& a, const Operand& b, const Output& out = {});

/// a & b, for integers and bool.
TENON_API NDArray bitwise_and(const Operand& a, const Operand& b, const Output& out = {});

/// a | b, for integers and bool.
TENON_API NDArray bitwise_or(const Operand& a, const Operand& b, const Output& out = {});

/// a ^ b, for integers and bool.
TENON_API NDArray bitwise_xor(const Operand& a, const Operand& b, const Output& out = {});

/// a << b, for integers. A negative b, or one beyond the width, shifts every bit out.
TENON_API NDArray shift_left(const Operand& a, const Operand& b, const Output& out = {});

/// a >> b, for integers, keeping the sign. A negative b shifts every bit out.
TENON_API NDArray shift_right(const Operand& a, const Operand& b, const Output& out = {});

/// x above zero, else slope * x. A slope per channel of [N, C, H, W] has the shape [C, 1, 1].
TENON_API NDArray prelu(const NDArray& x, const NDArray& slope, const Output& out = {});

struct NanToNumOptions {
  double nan = 0;
  std::optional<double> posinf = {};  ///< By default the dtype's largest finite value.
  std::optional<double> neginf = {};  ///< By default its lowest.
};

/// x with numbers in place of NaN and the infinities. Integers and bool are copied.
TENON_API NDArray nan_to_num(const NDArray& x, const NanToNumOptions& options = {},
                             const Output& out = {});

/// a where the bool `condition` holds, else b; all three broadcast.
TENON_API NDArray where(const NDArray& condition, const Operand& a, const Operand& b,
                        const Output& out = {});

/// The sum of one or more arrays of one shape and dtype.
TENON_API NDArray add_n(const Arrays& arrays, const Output& out = {});

inline NDArray operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline NDArray operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline NDArray operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline NDArray operator/(const Operand& a, const Operand& b) { return divide(a, b); }
/// With the sign of b, as in libtorch.
inline NDArray operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline NDArray operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline NDArray operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline NDArray operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }

// These give arrays of bool, and always evaluate both operands.
inline NDArray operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline NDArray operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline NDArray operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline NDArray operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline NDArray operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline NDArray operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
inline NDArray operator&&(const Operand& a, const Operand& b) { return logical_and(a, b); }
inline NDArray operator||(const Operand& a, const Operand& b) { return logical_or(a, b); }

// These write into the storage of a, which its copies and views share.
inline NDArray& operator+=(NDArray& a, const Operand& b) { return a = add(a, b, a); }
inline NDArray& operator-=(NDArray& a, const Operand& b) { return a = subtract(a, b, a); }
inline NDArray& operator*=(NDArray& a, const Operand& b) { return a = multiply(a, b, a); }
inline NDArray& operator/=(NDArray& a, const Operand& b) { return a = divide(a, b, a); }

}  // namespace tenon
