// The steps from one query's scaled scores to its weights. A row of scores has room for whole
// vectors.

#if defined(TENON_NATIVE_ATTENTION_SCORES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_ATTENTION_SCORES_INL_HPP
#undef TENON_NATIVE_ATTENTION_SCORES_INL_HPP
#else
#define TENON_NATIVE_ATTENTION_SCORES_INL_HPP
#endif

#include <algorithm>
#include <limits>

#include "backends/native/attention/problem.hpp"
#include "backends/native/attention/tiles-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::scores {

using namespace tiles;

inline constexpr float hidden = -std::numeric_limits<float>::infinity();

inline void apply_soft_cap(float cap, int64_t count, float* row) {
  for (int64_t j = 0; j < count; j += lanes) {
    const V ratio = hn::Div(hn::Load(d, row + j), hn::Set(d, cap));
    hn::Store(hn::Mul(math::tanh(d, ratio), hn::Set(d, cap)), d, row + j);
  }
}

HWY_INLINE void apply_mask(const uint8_t* mask, int64_t step, int64_t count, float* row) {
  const hn::Rebind<uint8_t, D> bytes;
  const hn::RebindToSigned<D> words;
  int64_t j = 0;
  for (; step == 1 && j + lanes <= count; j += lanes) {
    const auto hides = hn::Eq(hn::PromoteTo(words, hn::LoadU(bytes, mask + j)), hn::Zero(words));
    hn::Store(hn::IfThenElse(hn::RebindMask(d, hides), hn::Set(d, hidden), hn::Load(d, row + j)), d,
              row + j);
  }
  for (; j < count; ++j) row[j] = mask[j * step] != 0 ? row[j] : hidden;
}

HWY_INLINE void apply_mask(const float* mask, int64_t step, int64_t count, float* row) {
  int64_t j = 0;
  for (; step == 1 && j + lanes <= count; j += lanes) {
    hn::Store(hn::Add(hn::Load(d, row + j), hn::LoadU(d, mask + j)), d, row + j);
  }
  for (; j < count; ++j) row[j] += mask[j * step];
}

/// One query and a range of its keys.
struct Place {
  int64_t batch;
  int64_t head;
  int64_t query;
  int64_t first_key;
  int64_t keys;
};

/// Applies the mask, which may be null, and the causal rule, and hides the lanes past the last key.
HWY_INLINE void hide_keys(const AttentionProblem& problem, const void* mask, const Place& place,
                          float* row) {
  const int64_t visible =
      std::clamp<int64_t>(problem.sizes.visible_keys(place.query) - place.first_key, 0, place.keys);
  if (mask != nullptr) {
    const int64_t step = problem.mask.column;
    const int64_t at =
        problem.mask.offset(place.batch, place.head, place.query) + place.first_key * step;
    if (problem.mask_is_bool)
      apply_mask(static_cast<const uint8_t*>(mask) + at, step, visible, row);
    else
      apply_mask(static_cast<const float*>(mask) + at, step, visible, row);
  }
  for (int64_t j = visible / lanes * lanes; j < place.keys; j += lanes) {
    const auto shown = hn::FirstN(d, std::max<int64_t>(visible - j, 0));
    hn::Store(hn::IfThenElse(shown, hn::Load(d, row + j), hn::Set(d, hidden)), d, row + j);
  }
}

/// The largest of the scores and `so_far`. It may miss a NaN, which spoils the sum anyway.
HWY_INLINE float largest(const float* row, int64_t count, float so_far) {
  V top = hn::Set(d, so_far);
  for (int64_t j = 0; j < count; j += lanes) top = hn::Max(top, hn::Load(d, row + j));
  return hn::ReduceMax(d, top);
}

/// What to subtract from scores before they are exponentiated.
HWY_INLINE V shift_for(float top) { return hn::Set(d, top == hidden ? 0.0F : top); }

/// Turns each score into exp(score - shift), and returns the sums of the lanes.
HWY_INLINE V exponentiate(V shift, int64_t count, float* row) {
  V sums = hn::Zero(d);
  for (int64_t j = 0; j < count; j += lanes) {
    const V weights = math::exp_bounded(d, hn::Sub(hn::Load(d, row + j), shift));
    hn::Store(weights, d, row + j);
    sums = hn::Add(sums, weights);
  }
  return sums;
}

/// What makes the weights add up to one; zero where the query sees no key.
HWY_INLINE V normaliser(V sums) {
  const float total = hn::ReduceSum(d, sums);
  return hn::Set(d, total == 0 ? 0.0F : 1 / total);
}

}  // namespace tenon::native::HWY_NAMESPACE::scores
HWY_AFTER_NAMESPACE();

#endif
