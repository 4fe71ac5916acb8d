#include "tenon/ops/unary.hpp"

#include <cmath>
#include <numbers>

#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {
namespace {

using At = const Point<double>&;
using Whole = const Point<AnyInteger>&;
using By = const Slope&;

constexpr Formula smooth(std::string_view name, double (*real)(At), NameList saved,
                         NDArray (*derivative)(By)) {
  return {.names = {name, "x", "y", {}, saved}, .real = real, .derivative = derivative};
}

constexpr Formula numeric(std::string_view name, double (*real)(At), AnyInteger (*integer)(Whole),
                          NameList saved, NDArray (*derivative)(By)) {
  return {{name, "x", "y", {}, saved}, Formula::Takes::numbers, real, integer, derivative};
}

constexpr Formula predicate(std::string_view name, auto holds) {
  return {.names = {name, "x", "y"},
          .takes = Formula::Takes::anything,
          .real = holds,
          .integer = holds,
          .gives_bool = true};
}

AnyInteger unchanged(Whole v) { return v.a; }
AnyInteger negated(Whole v) { return -v.a; }
NDArray flat(By g) { return zeros(g.dy.shape(), g.dy.dtype()); }
NDArray one_minus_square(const NDArray& x) { return (1 - x) * (1 + x); }

constexpr auto signum = [](const auto& v) -> decltype(v.a) { return (v.a > 0) - (v.a < 0); };

// clang-format off
constexpr Formula unary_table[] = {
    smooth("exp", [](At v) { return std::exp(v.a); }, "y", [](By g) { return g.dy * g.y; }),
    smooth("log", [](At v) { return std::log(v.a); }, "x", [](By g) { return g.dy / g.a; }),
    smooth("expm1", [](At v) { return std::expm1(v.a); },
           "y", [](By g) { return g.dy * (g.y + 1); }),
    smooth("log1p", [](At v) { return std::log1p(v.a); },
           "x", [](By g) { return g.dy / (g.a + 1); }),
    smooth("log2", [](At v) { return std::log2(v.a); },
           "x", [](By g) { return g.dy / (g.a * std::numbers::ln2); }),
    smooth("log10", [](At v) { return std::log10(v.a); },
           "x", [](By g) { return g.dy / (g.a * std::numbers::ln10); }),
    smooth("rsqrt", [](At v) { return 1 / std::sqrt(v.a); },
           "y", [](By g) { return g.dy * (-0.5 * pow(g.y, 3)); }),
    smooth("sqrt", [](At v) { return std::sqrt(v.a); }, "y", [](By g) { return g.dy / (2 * g.y); }),
    smooth("reciprocal", [](At v) { return 1 / v.a; }, "y", [](By g) { return -g.dy * g.y * g.y; }),
    smooth("erf", [](At v) { return std::erf(v.a); },
           "x", [](By g) { return g.dy * exp(-g.a * g.a) * (2 * std::numbers::inv_sqrtpi); }),

    mixing(numeric("negative", [](At v) { return -v.a; }, negated, {}, [](By g) { return -g.dy; })),
    mixing(numeric("abs", [](At v) { return std::abs(v.a); },
                   [](Whole v) { return v.a < 0 ? negated(v) : v.a; },
                   "x", [](By g) { return g.dy * sign(g.a); })),
    numeric("square", [](At v) { return v.a * v.a; },
            [](Whole v) -> AnyInteger { return wrapping(v.a) * wrapping(v.a); },
            "x", [](By g) { return g.dy * (2 * g.a); }),
    jumping(numeric("trunc", [](At v) { return std::trunc(v.a); }, unchanged, {}, flat)),
    jumping(numeric("sign", signum, signum, {}, flat)),
    jumping(numeric("floor", [](At v) { return std::floor(v.a); }, unchanged, {}, flat)),
    jumping(numeric("ceil", [](At v) { return std::ceil(v.a); }, unchanged, {}, flat)),
    jumping(numeric("round", [](At v) { return std::nearbyint(v.a); }, unchanged, {}, flat)),

    smooth("sin", [](At v) { return std::sin(v.a); }, "x", [](By g) { return g.dy * cos(g.a); }),
    smooth("cos", [](At v) { return std::cos(v.a); }, "x", [](By g) { return -g.dy * sin(g.a); }),
    smooth("tan", [](At v) { return std::tan(v.a); },
           "y", [](By g) { return g.dy * (1 + g.y * g.y); }),
    smooth("asin", [](At v) { return std::asin(v.a); },
           "x", [](By g) { return g.dy / sqrt(one_minus_square(g.a)); }),
    smooth("acos", [](At v) { return std::acos(v.a); },
           "x", [](By g) { return -g.dy / sqrt(one_minus_square(g.a)); }),
    smooth("atan", [](At v) { return std::atan(v.a); },
           "x", [](By g) { return g.dy / (1 + g.a * g.a); }),
    smooth("sinh", [](At v) { return std::sinh(v.a); }, "x", [](By g) { return g.dy * cosh(g.a); }),
    smooth("cosh", [](At v) { return std::cosh(v.a); }, "x", [](By g) { return g.dy * sinh(g.a); }),
    smooth("asinh", [](At v) { return std::asinh(v.a); },
           "x", [](By g) { return g.dy / sqrt(g.a * g.a + 1); }),
    smooth("acosh", [](At v) { return std::acosh(v.a); },
           "x", [](By g) { return g.dy / sqrt((g.a - 1) * (g.a + 1)); }),
    smooth("atanh", [](At v) { return std::atanh(v.a); },
           "x", [](By g) { return g.dy / one_minus_square(g.a); }),

    predicate("is_nan", [](const auto& v) -> decltype(v.a) { return std::isnan(static_cast<double>(v.a)); }),
    predicate("is_inf", [](const auto& v) -> decltype(v.a) { return std::isinf(static_cast<double>(v.a)); }),
    predicate("isfinite", [](const auto& v) -> decltype(v.a) { return std::isfinite(static_cast<double>(v.a)); }),
    predicate("logical_not", [](const auto& v) -> decltype(v.a) { return v.a == 0; }),
    {.names = {"bitwise_not", "x", "y"},
     .takes = Formula::Takes::bits,
     .integer = [](Whole v) { return v.dtype == DType::boolean ? v.a ^ 1 : ~v.a; }},
};
// clang-format on

NDArray run_unary(RowOf<unary_table> row, const NDArray& x, const Output& out) {
  return dispatch_one(Elementwise(row.formula()), {&x, 1}, out);
}

}  // namespace

constinit const OpNames& kind::negative = RowOf<unary_table>("negative").formula().names;
constinit const OpNames& kind::exp = RowOf<unary_table>("exp").formula().names;
constinit const OpNames& kind::log = RowOf<unary_table>("log").formula().names;
constinit const OpNames& kind::sqrt = RowOf<unary_table>("sqrt").formula().names;
constinit const OpNames& kind::reciprocal = RowOf<unary_table>("reciprocal").formula().names;
constinit const OpNames& kind::erf = RowOf<unary_table>("erf").formula().names;
constinit const OpNames& kind::is_nan = RowOf<unary_table>("is_nan").formula().names;

std::span<const Formula> unary_formulas() { return unary_table; }

NDArray exp(const NDArray& x, const Output& out) { return run_unary("exp", x, out); }

NDArray log(const NDArray& x, const Output& out) { return run_unary("log", x, out); }

NDArray sqrt(const NDArray& x, const Output& out) { return run_unary("sqrt", x, out); }

NDArray reciprocal(const NDArray& x, const Output& out) { return run_unary("reciprocal", x, out); }

NDArray erf(const NDArray& x, const Output& out) { return run_unary("erf", x, out); }

NDArray negative(const NDArray& x, const Output& out) { return run_unary("negative", x, out); }

NDArray abs(const NDArray& x, const Output& out) { return run_unary("abs", x, out); }

NDArray sign(const NDArray& x, const Output& out) { return run_unary("sign", x, out); }

NDArray floor(const NDArray& x, const Output& out) { return run_unary("floor", x, out); }

NDArray ceil(const NDArray& x, const Output& out) { return run_unary("ceil", x, out); }

NDArray round(const NDArray& x, const Output& out) { return run_unary("round", x, out); }

NDArray sin(const NDArray& x, const Output& out) { return run_unary("sin", x, out); }

NDArray cos(const NDArray& x, const Output& out) { return run_unary("cos", x, out); }

NDArray tan(const NDArray& x, const Output& out) { return run_unary("tan", x, out); }

NDArray asin(const NDArray& x, const Output& out) { return run_unary("asin", x, out); }

NDArray acos(const NDArray& x, const Output& out) { return run_unary("acos", x, out); }

NDArray atan(const NDArray& x, const Output& out) { return run_unary("atan", x, out); }

NDArray sinh(const NDArray& x, const Output& out) { return run_unary("sinh", x, out); }

NDArray cosh(const NDArray& x, const Output& out) { return run_unary("cosh", x, out); }

NDArray asinh(const NDArray& x, const Output& out) { return run_unary("asinh", x, out); }

NDArray acosh(const NDArray& x, const Output& out) { return run_unary("acosh", x, out); }

NDArray atanh(const NDArray& x, const Output& out) { return run_unary("atanh", x, out); }

NDArray is_nan(const NDArray& x, const Output& out) { return run_unary("is_nan", x, out); }

NDArray is_inf(const NDArray& x, const Output& out) { return run_unary("is_inf", x, out); }

NDArray log1p(const NDArray& x, const Output& out) { return run_unary("log1p", x, out); }

NDArray expm1(const NDArray& x, const Output& out) { return run_unary("expm1", x, out); }

NDArray log2(const NDArray& x, const Output& out) { return run_unary("log2", x, out); }

NDArray log10(const NDArray& x, const Output& out) { return run_unary("log10", x, out); }

NDArray rsqrt(const NDArray& x, const Output& out) { return run_unary("rsqrt", x, out); }

NDArray square(const NDArray& x, const Output& out) { return run_unary("square", x, out); }

NDArray trunc(const NDArray& x, const Output& out) { return run_unary("trunc", x, out); }

NDArray isfinite(const NDArray& x, const Output& out) { return run_unary("isfinite", x, out); }

NDArray isnan(const NDArray& x, const Output& out) { return is_nan(x, out); }

NDArray isinf(const NDArray& x, const Output& out) { return is_inf(x, out); }

NDArray logical_not(const NDArray& x, const Output& out) {
  return run_unary("logical_not", x, out);
}

NDArray bitwise_not(const NDArray& x, const Output& out) {
  return run_unary("bitwise_not", x, out);
}

}  // namespace tenon
