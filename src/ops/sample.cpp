#include "ops/sample.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/draws.hpp"
#include "core/random_bits.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

int64_t sample_row(const SampleOptions& options, std::span<const double> logits, double fraction) {
  std::vector<int64_t> kept(logits.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](int64_t i) { return logits[i]; });
  if (options.temperature == 0) return kept[0];
  const auto weight = [&, top = logits[kept[0]]](int64_t i) {
    return std::exp((logits[i] - top) / options.temperature);
  };
  if (options.top_k > 0) kept.resize(std::min<size_t>(kept.size(), options.top_k));
  std::erase_if(kept, [&](int64_t i) { return weight(i) == 0; });
  double total = 0;
  for (const int64_t i : kept) total += weight(i);
  if (options.top_p < 1) {
    const double enough = options.top_p * total;
    size_t count = 0;
    for (total = 0; count < kept.size() && total < enough; ++count) total += weight(kept[count]);
    kept.resize(count);
  }
  std::ranges::sort(kept);
  double passed = 0;
  for (const int64_t i : kept) {
    passed += weight(i);
    if (passed > fraction * total) return i;
  }
  return kept.back();
}

}  // namespace

void SampleLogits::require_choice(double largest, int64_t row) {
  require(largest != -HUGE_VAL, "all logits of row ", row, " are minus infinity");
  require(std::isfinite(largest), "row ", row, " has a logit that is NaN or infinite");
}

double SampleLogits::fraction_for(int64_t draw, int64_t row) {
  return unit_interval(random_bits(draw, row));
}

Descs SampleLogits::infer(DescSpan in) const {
  require_floating(in[0], "logits");
  require_rank(in[0], "logits", 1, max_rank);
  require(in[0].shape.back() > 0, "logits ", in[0].shape, " has nothing to choose from");
  require_dtype(in[1], "draw", DType::i64);
  require_shape(in[1], "draw", {});
  require(options.temperature >= 0 && std::isfinite(options.temperature),
          "temperature must be finite and 0 or more, but is ", options.temperature);
  require(options.top_k >= 0, "top_k must be 0 or more, but is ", options.top_k);
  require(options.top_p > 0 && options.top_p <= 1, "top_p must be in (0, 1], but is ",
          options.top_p);
  return {Desc(in[0].shape.slice(0, in[0].rank() - 1), DType::i64)};
}

void SampleLogits::reference(Inputs in, Outputs out) const {
  const int64_t size = in[0].shape.back();
  for (int64_t row = 0; row < out[0].size; ++row) {
    const std::span<const double> logits(in[0].as<double>() + row * size, size);
    const bool has_nan = std::ranges::any_of(logits, [](double x) { return std::isnan(x); });
    require_choice(has_nan ? NAN : *std::ranges::max_element(logits), row);
    out[0].integer(row) = sample_row(options, logits, fraction_for(in[1].integer(0), row));
  }
}

NDArray sample(const NDArray& logits, Generator& generator, const SampleOptions& options,
               const Output& out) {
  return with_draw(generator, [&](const NDArray& key) {
    return apply(SampleLogits{options}, {logits, key}, out);
  });
}

}  // namespace tenon
