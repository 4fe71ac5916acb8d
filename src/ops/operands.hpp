#pragma once

#include <cmath>

#include "core/elements.hpp"
#include "core/errors.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {

struct detail::Operands {
  static bool needs_i64(const Operand& operand) {
    return holds_integer(DType::i64, operand) && rounds_in_double(*operand.integer_);
  }

  static bool holds_integer(DType dtype, const Operand& operand) {
    if (!operand.integer_ || !is_wide_integer(dtype)) return false;
    return *operand.integer_ >= 0 || (dtype == DType::i64) == (*operand.number_ < 0);
  }

  /// The array, or the number as an array of rank 0 with the dtype of `other`.
  static NDArray array_of(const Operand& operand, const Operand& other) {
    const std::optional<double>& number = operand.number_;
    if (!number) return operand.array_;
    const DType of_numbers = needs_i64(operand) || needs_i64(other) ? DType::i64 : DType::f32;
    const DType dtype = other.array_.defined() ? other.array_.dtype() : of_numbers;
    if (holds_integer(dtype, operand))
      return integer_scalar(*operand.integer_, dtype == DType::i64, dtype);
    const double held =
        with_element_type(dtype, [&]<class T>() { return convert<double>(convert<T>(*number)); });
    const bool fits =
        is_floating(dtype) ? std::isinf(held) == std::isinf(*number) : held == *number;
    require(fits, "the number ", *number, " does not fit ", dtype,
            ", the dtype of the other operand");
    return full({}, *number, dtype);
  }
};

}  // namespace tenon
