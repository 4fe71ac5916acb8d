#include "tenon/ops/binary.hpp"

#include <cmath>
#include <functional>
#include <numbers>

#include "core/elements.hpp"
#include "core/errors.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "ops/operands.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {

namespace {

using At = const Point<double>&;
using Whole = const Point<AnyInteger>&;
using By = const Slope&;
using Takes = Formula::Takes;

constexpr auto masker = OpTraits::Mixing::masker;

constexpr Formula arithmetic(std::string_view name, double (*real)(At),
                             AnyInteger (*integer)(Whole), NameList saved,
                             NDArray (*derivative)(By), Takes takes = Takes::numbers) {
  return {{name, "a b", "y", {}, saved}, takes, real, integer, derivative};
}

constexpr Formula on_floats(std::string_view name, double (*real)(At), NameList saved,
                            NDArray (*derivative)(By)) {
  return arithmetic(name, real, nullptr, saved, derivative, Takes::floats);
}

template <class Holds>
constexpr Formula comparison(std::string_view name, Holds /*unused*/) {
  constexpr auto holds = [](const auto& v) -> decltype(v.a) { return Holds{}(v.a, v.b); };
  return {.names = {name, "a b", "y"},
          .takes = Takes::anything,
          .real = holds,
          .integer = holds,
          .gives_bool = true};
}

constexpr Formula on_bits(std::string_view name, Takes takes, AnyInteger (*integer)(Whole)) {
  return {.names = {name, "a b", "y"}, .takes = takes, .integer = integer};
}

template <class Operation>
AnyInteger wrapped(Whole v) {
  return Operation{}(wrapping(v.a), wrapping(v.b));
}

AnyInteger quotient(Whole v) { return v.b == 0 ? 0 : v.a / v.b; }
AnyInteger truncated_rest(Whole v) { return v.b == 0 ? 0 : v.a % v.b; }

template <class T>
T with_sign_of_divisor(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/// The quotient that goes with `remainder`, which floor(a / b) is not where a / b rounds up.
double floored_quotient(At v) {
  if (v.b == 0) return v.a / v.b;
  const double rest = std::fmod(v.a, v.b);
  const double whole =
      std::nearbyint((v.a - rest) / v.b) - (rest != 0 && (rest < 0) != (v.b < 0) ? 1 : 0);
  return whole == 0 ? std::copysign(0, v.a / v.b) : whole;
}

AnyInteger floored_whole_quotient(Whole v) {
  return quotient(v) - (truncated_rest(v) != 0 && (v.a < 0) != (v.b < 0) ? 1 : 0);
}

double log_of_sum(At v) {
  if (v.a == v.b) return v.a + std::numbers::ln2;
  return std::max(v.a, v.b) + std::log1p(std::exp(-std::abs(v.a - v.b)));
}

AnyInteger power(Whole v) {
  if (v.b < 0 && v.a != 1 && v.a != -1) return 0;
  uint64_t result = 1;
  uint64_t square = wrapping(v.a);
  for (uint64_t bits = wrapping(v.b); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

// The limits at a zero exponent and a zero base are 0, where the formulas give NaN.
NDArray power_slope(By g) {
  if (g.input == 0) return where(equal(g.b, 0), 0, g.dy * (g.b * pow(g.a, g.b - 1)));
  const NDArray at_zero = logical_and(equal(g.a, 0), greater_equal(g.b, 0));
  return g.dy * where(at_zero, 0, pow(g.a, g.b) * log(g.a));
}

/// `rest` is a - q * b for a whole q, which does not vary.
NDArray rest_slope(By g) { return g.input == 0 ? g.dy : g.dy * round((g.y - g.a) / g.b); }

/// An operand gets nothing where it `loses`, and half where the two tie.
NDArray winner_slope(By g, const NDArray& loses) {
  return where(loses, 0, where(equal(g.a, g.b), g.dy * 0.5, g.dy));
}

NDArray prelu_slope(By g) {
  const NDArray positive = greater(g.a, 0);
  return g.input == 0 ? where(positive, g.dy, g.dy * g.b) : where(positive, 0, g.dy * g.a);
}

constexpr auto smaller = [](const auto& v) { return v.a < v.b || v.a != v.a ? v.a : v.b; };
constexpr auto larger = [](const auto& v) { return v.a > v.b || v.a != v.a ? v.a : v.b; };
constexpr auto chosen = [](const auto& v) { return v.a != 0 ? v.b : v.c; };

// clang-format off
constexpr Formula binary_table[] = {
    mixing(arithmetic("add", [](At v) { return v.a + v.b; }, wrapped<std::plus<>>,
                      {}, [](By g) { return g.dy; }), masker),
    mixing(arithmetic("subtract", [](At v) { return v.a - v.b; }, wrapped<std::minus<>>,
                      {}, [](By g) { return g.input == 0 ? g.dy : -g.dy; }), masker),
    mixing(arithmetic("multiply", [](At v) { return v.a * v.b; }, wrapped<std::multiplies<>>,
                      "a b", [](By g) { return g.dy * (g.input == 0 ? g.b : g.a); })),
    mixing(arithmetic("divide", [](At v) { return v.a / v.b; }, quotient,
                      "b y", [](By g) { return g.input == 0 ? g.dy / g.b : -g.dy * (g.y / g.b); })),
    arithmetic("pow", [](At v) { return std::pow(v.a, v.b); }, power, "a b", power_slope),
    jumping(arithmetic("remainder",
                       [](At v) { return with_sign_of_divisor(std::fmod(v.a, v.b), v.b); },
                       [](Whole v) { return with_sign_of_divisor(truncated_rest(v), v.b); },
                       "a b y", rest_slope)),
    jumping(arithmetic("fmod", [](At v) { return std::fmod(v.a, v.b); }, truncated_rest,
                       "a b y", rest_slope)),
    jumping(arithmetic("floor_divide", floored_quotient, floored_whole_quotient,
                       {}, [](By g) { return zeros(g.dy.shape(), g.dy.dtype()); })),
    on_floats("atan2", [](At v) { return std::atan2(v.a, v.b); }, "a b", [](By g) {
      const NDArray length = hypot(g.a, g.b);
      return where(equal(length, 0), 0, g.dy * ((g.input == 0 ? g.b : -g.a) / length / length));
    }),
    on_floats("hypot", [](At v) { return std::hypot(v.a, v.b); }, "a b y", [](By g) {
      return where(equal(g.y, 0), 0, g.dy * ((g.input == 0 ? g.a : g.b) / g.y));
    }),
    {.names = {"logaddexp", "a b", "y", {}, "a b"},
     .real = log_of_sum,
     .derivative = [](By g) { return g.dy * sigmoid(g.input == 0 ? g.a - g.b : g.b - g.a); },
     .cancels = true},
    jumping(on_floats("copysign", [](At v) { return std::copysign(v.a, v.b); }, "a y", [](By g) {
      return g.input == 0 ? g.dy * (sign(g.a) * sign(g.y)) : zeros(g.dy.shape(), g.dy.dtype());
    })),
    {.names = {"replace_non_finite", "x nan", "y", "posinf neginf", "x"},
     .real = [](At v) {
       return std::isnan(v.a) ? v.b : std::isfinite(v.a) ? v.a : v.a > 0 ? v.alpha : v.beta;
     },
     .derivative = [](By g) { return where(g.input == 0 ? isfinite(g.a) : is_nan(g.a), g.dy, 0); }},
    mixing(arithmetic("minimum", smaller, smaller, "a b", [](By g) {
             return winner_slope(g, g.input == 0 ? greater(g.a, g.b) : less(g.a, g.b));
           }, Takes::anything)),
    mixing(arithmetic("maximum", larger, larger, "a b", [](By g) {
             return winner_slope(g, g.input == 0 ? less(g.a, g.b) : greater(g.a, g.b));
           }, Takes::anything)),
    mixing({.names = {"prelu", "x slope", "y", {}, "x slope"},
            .real = [](At v) { return v.a > 0 ? v.a : v.a * v.b; },
            .derivative = prelu_slope}),

    {.names = {"huber", "x target", "y", "delta", "x target"},
     .real = [](At v) {
       const double distance = std::abs(v.a - v.b);
       return distance > v.alpha ? v.alpha * (distance - v.alpha / 2) : distance * distance / 2;
     },
     .derivative = [](By g) {
       return g.dy * clip(g.input == 0 ? g.a - g.b : g.b - g.a, {-g.op.alpha(), g.op.alpha()});
     },
     .defaults = {1},
     .traits = {.is_internal = true}},
    // For losses, where what has no weight must add nothing, even if it is infinite.
    {.names = {"weigh", "weight value", "y", {}, "weight value"},
     .real = [](At v) { return v.a == 0 && std::isinf(v.b) ? 0 : v.a * v.b; },
     .derivative = [](By g) {
       return g.dy * (g.input == 1 ? g.a : where(logical_and(equal(g.a, 0), is_inf(g.b)), 0, g.b));
     },
     .traits = {.is_internal = true}},

    comparison("equal", std::equal_to()),
    comparison("not_equal", std::not_equal_to()),
    comparison("less", std::less()),
    comparison("less_equal", std::less_equal()),
    comparison("greater", std::greater()),
    comparison("greater_equal", std::greater_equal()),
    comparison("logical_and", std::logical_and()),
    comparison("logical_or", std::logical_or()),
    comparison("logical_xor", std::not_equal_to<bool>()),

    on_bits("bitwise_and", Takes::bits, [](Whole v) { return v.a & v.b; }),
    on_bits("bitwise_or", Takes::bits, [](Whole v) { return v.a | v.b; }),
    on_bits("bitwise_xor", Takes::bits, [](Whole v) { return v.a ^ v.b; }),
    on_bits("shift_left", Takes::integers,
            [](Whole v) { return wrapping(v.b) < 64 ? v.a << v.b : 0; }),
    on_bits("shift_right", Takes::integers,
            [](Whole v) { return v.a >> (wrapping(v.b) < 64 ? v.b : 64); }),

    mixing(
        {.names = {"where", "condition a b", "y", {}, "condition"},
         .takes = Takes::anything,
         .real = chosen,
         .integer = chosen,
         .derivative =
             [](By g) { return g.input == 1 ? where(g.a, g.dy, 0) : where(g.a, 0, g.dy); },
         .selects = true},
        masker),
};
// clang-format on

NDArray run_binary(RowOf<binary_table> row, const Operand& a, const Operand& b, const Output& out,
                   const NDArray* condition = nullptr) {
  NDArray inputs[3] = {condition != nullptr ? *condition : NDArray()};
  try {
    inputs[1] = detail::Operands::array_of(a, b);
    inputs[2] = detail::Operands::array_of(b, a);
  } catch (...) {
    rethrow_within(row.formula().names.op);
  }
  const size_t first = condition != nullptr ? 0 : 1;
  return dispatch_one(Elementwise(row.formula()), {inputs + first, 3 - first}, out);
}

}  // namespace

constinit const OpNames& kind::add = RowOf<binary_table>("add").formula().names;
constinit const OpNames& kind::subtract = RowOf<binary_table>("subtract").formula().names;
constinit const OpNames& kind::multiply = RowOf<binary_table>("multiply").formula().names;
constinit const OpNames& kind::divide = RowOf<binary_table>("divide").formula().names;
constinit const OpNames& kind::pow = RowOf<binary_table>("pow").formula().names;
constinit const OpNames& kind::where = RowOf<binary_table>("where").formula().names;
constinit const OpNames& kind::minimum = RowOf<binary_table>("minimum").formula().names;
constinit const OpNames& kind::maximum = RowOf<binary_table>("maximum").formula().names;
constinit const OpNames& kind::equal = RowOf<binary_table>("equal").formula().names;

std::span<const Formula> binary_formulas() { return binary_table; }

NDArray where(const NDArray& condition, const Operand& a, const Operand& b, const Output& out) {
  return run_binary("where", a, b, out, &condition);
}

NDArray add_n(const Arrays& arrays, const Output& out) { return apply(AddN{}, arrays, out); }

NDArray add(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("add", a, b, out);
}

NDArray subtract(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("subtract", a, b, out);
}

NDArray multiply(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("multiply", a, b, out);
}

NDArray divide(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("divide", a, b, out);
}

NDArray pow(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("pow", a, b, out);
}

NDArray remainder(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("remainder", a, b, out);
}

NDArray fmod(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("fmod", a, b, out);
}

NDArray minimum(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("minimum", a, b, out);
}

NDArray maximum(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("maximum", a, b, out);
}

NDArray equal(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("equal", a, b, out);
}

NDArray not_equal(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("not_equal", a, b, out);
}

NDArray less(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("less", a, b, out);
}

NDArray less_equal(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("less_equal", a, b, out);
}

NDArray greater(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("greater", a, b, out);
}

NDArray greater_equal(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("greater_equal", a, b, out);
}

NDArray logical_and(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("logical_and", a, b, out);
}

NDArray logical_or(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("logical_or", a, b, out);
}

NDArray logical_xor(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("logical_xor", a, b, out);
}

NDArray bitwise_and(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("bitwise_and", a, b, out);
}

NDArray bitwise_or(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("bitwise_or", a, b, out);
}

NDArray bitwise_xor(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("bitwise_xor", a, b, out);
}

NDArray shift_left(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("shift_left", a, b, out);
}

NDArray shift_right(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("shift_right", a, b, out);
}

NDArray floor_divide(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("floor_divide", a, b, out);
}

NDArray atan2(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("atan2", a, b, out);
}

NDArray hypot(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("hypot", a, b, out);
}

NDArray logaddexp(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("logaddexp", a, b, out);
}

NDArray copysign(const Operand& a, const Operand& b, const Output& out) {
  return run_binary("copysign", a, b, out);
}

NDArray nan_to_num(const NDArray& x, const NanToNumOptions& options, const Output& out) {
  return under_name("nan_to_num", [&] {
    const DType dtype = x.dtype();
    if (!is_floating(dtype)) return apply(Copy{dtype}, {x}, out);
    const double largest = dtype == DType::f64    ? std::numeric_limits<double>::max()
                           : dtype == DType::f32  ? std::numeric_limits<float>::max()
                           : dtype == DType::bf16 ? 0x1.FEp127
                                                  : 65504;
    const Elementwise op(RowOf<binary_table>("replace_non_finite").formula(),
                         {options.posinf.value_or(largest), options.neginf.value_or(-largest)});
    return dispatch_one(op, {x, full({}, options.nan, dtype)}, out);
  });
}

NDArray prelu(const NDArray& x, const NDArray& slope, const Output& out) {
  return run_binary("prelu", x, slope, out);
}

}  // namespace tenon
