#include "compile/passes/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

namespace tenon {
namespace {

/// It widens them itself, since a call would be one more kernel to prepare, and perhaps to tune.
std::vector<double> values_of(const Constant& constant) {
  const Elements elements = elements_of(constant.evaluate());
  const ThreadGuard threads(active_settings().threads);
  std::vector<double> values(elements.desc.size());
  copy_elements(elements.desc, elements.data, {elements.desc.shape, DType::f64}, values.data());
  return values;
}

std::vector<double> values_of(const NDArray& constant) {
  return values_of(*constant_behind(constant));
}

/// The magnitudes between which a dtype has all its digits.
struct Range {
  double least;
  double most;
};

Range range_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {0x1p-14, 65504};
    case DType::bf16: return {0x1p-126, 0x1.FEp127};
    case DType::f32: return {0x1p-126, std::numeric_limits<float>::max()};
    default: return {0x1p-1022, std::numeric_limits<double>::max()};
  }
}

bool products_fit(const NDArray& weight, const std::vector<double>& scales, size_t axis) {
  const std::vector<double> weights = values_of(weight);
  const auto [least, most] = range_of(weight.dtype());
  double largest = 0;
  for (const double value : weights) largest = std::max(largest, std::fabs(value));
  // Training leaves such weights in dead channels, together with tiny scales. f16 holds none.
  const double negligible = 0x1p-40 * largest;
  const int64_t inner = split_at(weight.shape(), axis).inner;
  for (int64_t first = 0; first < std::ssize(weights); first += inner) {
    const double scale = std::fabs(scales[first / inner % scales.size()]);
    for (const double value : std::span(weights).subspan(first, inner)) {
      const double size = std::fabs(value);
      // Up to three bits may go. A weight below the range has lost some before.
      const bool underflows = scale > 0 && std::max(size, least) * scale < least / 8;
      if (size * scale > most || (underflows && size > negligible)) return false;
    }
  }
  return true;
}

}  // namespace

bool is_moderate(double factor) {
  return factor == 0 || (std::fabs(factor) >= 0x1p-32 && std::fabs(factor) <= 0x1p16);
}

bool is_finite(const NDArray& constant) {
  return std::ranges::all_of(values_of(constant), [](double x) { return std::isfinite(x); });
}

bool keeps_range(const NDArray& folded, const NDArray& weight, const NDArray& scale, size_t axis) {
  const std::vector<double> scales = values_of(scale);
  // An infinite scale would turn the terms of a finite sum into inf - inf.
  if (!std::ranges::all_of(scales, [](double x) { return std::isfinite(x); })) return false;
  if (weight.dtype() != DType::f16 && weight.size() > cheap_to_read &&
      std::ranges::all_of(scales, is_moderate)) {
    return true;
  }
  const auto test = [&] { return products_fit(weight, scales, axis); };
  // A small result is known by its elements alone, which other factors may give too.
  if (weight.size() <= cheap_to_read) return test();
  const ConstantPointer recipe = constant_behind(folded);
  return recipe ? recipe->answer("keeps its range", test) : test();
}

bool overflows_bf16(double value) {
  return std::isfinite(value) && std::isinf(convert<float>(convert<BFloat16>(value)));
}

bool overflows_bf16(Constant& constant) {
  return constant.answer("overflows bf16", [&] {
    return std::ranges::any_of(values_of(constant), [](double x) { return overflows_bf16(x); });
  });
}

}  // namespace tenon
