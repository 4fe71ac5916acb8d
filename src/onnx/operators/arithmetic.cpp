#include <cmath>

#include "onnx/element_types.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/compile.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/bitcast.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

using Binary = NDArray (*)(const Operand&, const Operand&, const Output&);

// Before opset 7 the second operand could be lined up with any axis of the first.
NDArray second_operand(const Call& call) {
  const NDArray& b = call[1];
  if (call.node.opset >= 7 || !call.node.flag("broadcast") || !call.node.has_attribute("axis")) {
    return b;
  }
  const size_t rank = call[0].rank();
  const size_t end = axis_index(call.node.integer("axis"), rank) + b.rank();
  return end >= rank ? b : sized::reshape(b, joined(sized::shape(b), Sizes(rank - end, 1)));
}

template <Binary function>
NDArray binary(const Call& call) {
  return function(call[0], second_operand(call), {});
}

template <Binary function>
NDArray variadic(const Call& call) {
  NDArray result = call[0];
  for (const NDArray& next : call.inputs(1)) result = function(result, next, {});
  return result;
}

NDArray import_mean(const Call& call) {
  return variadic<add>(call) / static_cast<double>(call.input_count());
}

NDArray import_sum(const Call& call) {
  return call.input_count() > 2 ? rounded_once<variadic<add>>(call) : variadic<add>(call);
}

// A large integer loses its last bit as a float, and with it the sign of a negative base's power.
NDArray float_to_integer_power(const NDArray& base, const NDArray& exponent) {
  NDArray power = pow(base, exponent.astype(base.dtype()));
  const bool is_known = !is_traced(exponent) && exponent.size() == 1;
  if (size_of(exponent.dtype()) == 1 || (is_known && std::abs(exponent.item<double>()) <= 0x1p24)) {
    return power;
  }
  const NDArray is_odd = not_equal(bitwise_and(exponent, 1), 0);
  return where(logical_and(is_odd, less(base, 0)), negative(abs(power)), power);
}

// A double does not hold every power that an i64 does.
NDArray integer_to_float_power(const NDArray& base, const NDArray& exponent) {
  NDArray power = pow(base.astype(DType::f64), exponent);
  if (base.dtype() != DType::i64) return power;
  const NDArray is_whole = logical_and(equal(exponent, floor(exponent)), less(abs(exponent), 64));
  return where(logical_and(is_whole, less_equal(abs(power), 0x1p63)),
               pow(base, exponent.astype(DType::i64)), power.astype(DType::i64));
}

NDArray power_of(const NDArray& base, const NDArray& exponent) {
  if (exponent.dtype() == base.dtype()) return pow(base, exponent);
  if (!is_floating(base.dtype())) {
    return is_floating(exponent.dtype())
               ? integer_to_float_power(base, exponent.astype(DType::f64))
               : pow(base.astype(DType::i64), exponent.astype(DType::i64));
  }
  const DType common = base.dtype() == DType::f32 ? DType::f32 : DType::f64;
  return is_floating(exponent.dtype()) ? pow(base.astype(common), exponent.astype(common))
                                       : float_to_integer_power(base.astype(common), exponent);
}

NDArray import_pow(const Call& call) {
  return power_of(call[0], second_operand(call)).astype(call[0].dtype());
}

// Tenon's sign, like PyTorch's, makes 0 of NaN.
NDArray import_sign(const Call& call) {
  const NDArray& x = call[0];
  return is_floating(x.dtype()) ? where(is_nan(x), x, sign(x)) : sign(x);
}

// Integers are allowed before opset 13.
NDArray import_erf(const Call& call) {
  const DType dtype = call[0].dtype();
  return is_floating(dtype) ? erf(call[0]) : erf(call[0].astype(DType::f64)).astype(dtype);
}

NDArray import_mod(const Call& call) {
  return call.node.flag("fmod") ? fmod(call[0], call[1]) : remainder(call[0], call[1]);
}

constexpr Choice shift_direction{"direction", "RIGHT LEFT"};

NDArray import_bit_shift(const Call& call) {
  const bool is_left = shift_direction.of(call.node) == 1;
  return is_left ? shift_left(call[0], call[1]) : shift_right(call[0], call[1]);
}

NDArray import_is_inf(const Call& call) {
  NDArray result = is_inf(call[0]);
  if (!call.node.flag("detect_negative", true)) result = logical_and(result, greater(call[0], 0));
  if (!call.node.flag("detect_positive", true)) result = logical_and(result, less(call[0], 0));
  return result;
}

// The rounding of 1 + x is undone by the ratio of x to what remains of it.
NDArray import_log1p(const Call& call) {
  const NDArray x = call[0].astype(DType::f64);
  const NDArray sum = x + 1;
  const NDArray corrected = where(is_inf(x), log(x), log(sum) * (x / (sum - 1)));
  return where(equal(sum, 1), x, corrected).astype(call[0].dtype());
}

// Near zero, exp(x) - 1 = 2 t / (1 - t) with t = tanh(x / 2) cancels nothing.
NDArray import_expm1(const Call& call) {
  const NDArray x = call[0].astype(DType::f64);
  const NDArray half = tanh(x / 2);
  return where(less(abs(x), 1), 2 * half / (1 - half), exp(x) - 1).astype(call[0].dtype());
}

// An integer that does not fit wraps. A float is rounded as in ONNX Runtime, and then gives 0 if it
// does not fit, as ONNX's tests require.
NDArray narrow_cast(const NDArray& x, const NarrowType& type) {
  if (!is_floating(x.dtype())) return type.wrapped(x);
  const NDArray whole = sign(x.astype(DType::f64)) * floor(abs(x.astype(DType::f64)) + 0.5);
  return where(equal(clip(whole, {type.lowest(), type.highest()}), whole), whole, 0)
      .astype(type.held);
}

NDArray import_cast(const Call& call) {
  const int64_t type = call.node.integer("to");
  const std::optional<NarrowType> narrow = find_narrow_type(type);
  return narrow ? narrow_cast(call[0], *narrow) : call[0].astype(to_dtype(type));
}

NDArray import_cast_like(const Call& call) {
  const std::optional<NarrowType> narrow = call.narrow_type(1);
  return narrow ? narrow_cast(call[0], *narrow) : call[0].astype(call[1].dtype());
}

NDArray import_bit_cast(const Call& call) {
  const DType dtype = to_dtype(call.node.integer("to"));
  if (call.narrow_type(0)) fail({"its input has fewer bits than ", dtype});
  if (dtype == call[0].dtype()) return call[0];
  return bitcast(call[0], dtype == DType::boolean ? DType::u8 : dtype).astype(dtype);
}

template <bool takes_narrow>
std::string refuse_cast(const NodeAttributes& node) {
  const int64_t type = node.integer("to");
  return find_dtype(type) || (takes_narrow && find_narrow_type(type))
             ? ""
             : "to " + element_type_name(type);
}

constexpr Operator arithmetic_table[] = {
    {"Abs", unary<abs>},
    {"Acos", unary<acos>},
    {"Acosh", unary<acosh>},
    {"Add", binary<add>},
    {"And", binary<logical_and>},
    {"Asin", unary<asin>},
    {"Asinh", unary<asinh>},
    {"Atan", unary<atan>},
    {"Atanh", unary<atanh>},
    {"BitCast", import_bit_cast, {.refusal = refuse_cast<false>}},
    {"BitShift", import_bit_shift, {.refusal = refuse_others<shift_direction>}},
    {"BitwiseAnd", binary<bitwise_and>},
    {"BitwiseNot", unary<bitwise_not>},
    {"BitwiseOr", binary<bitwise_or>},
    {"BitwiseXor", binary<bitwise_xor>},
    {"Cast", import_cast, {.since = 6, .refusal = refuse_cast<true>}},
    {"CastLike", import_cast_like, {.measures = {1}}},
    {"Ceil", unary<ceil>},
    {"Cos", unary<cos>},
    {"Cosh", unary<cosh>},
    {"Div", binary<divide>},
    {"Equal", binary<equal>},
    {"Erf", import_erf},
    {"Exp", unary<exp>},
    {"Expm1", import_expm1},
    {"Floor", unary<floor>},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>},
    {"IsInf", import_is_inf},
    {"IsNaN", unary<is_nan>},
    {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>},
    {"Log", unary<log>},
    {"Log1p", import_log1p},
    {"Max", variadic<maximum>},
    {"Mean", rounded_once<import_mean>},
    {"Min", variadic<minimum>},
    {"Mod", import_mod},
    {"Mul", binary<multiply>},
    {"Neg", unary<negative>},
    {"Not", unary<logical_not>},
    {"Or", binary<logical_or>},
    {"Pow", import_pow},
    {"Reciprocal", unary<reciprocal>},
    {"Round", unary<round>},
    {"Sign", import_sign},
    {"Sin", unary<sin>},
    {"Sinh", unary<sinh>},
    {"Sqrt", unary<sqrt>},
    {"Sub", binary<subtract>},
    {"Sum", import_sum},
    {"Tan", unary<tan>},
    {"Where", [](const Call& call) { return where(call[0], call[1], call[2]); }},
    {"Xor", binary<logical_xor>},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return arithmetic_table; }

}  // namespace tenon::onnx
