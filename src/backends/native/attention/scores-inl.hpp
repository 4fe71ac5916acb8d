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

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"
#include "ops/attention.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::scores {

inline constexpr float hidden = -std::numeric_limits<float>::infinity();

template <class T>
inline void apply_soft_cap(double cap, int64_t count, T* row) {
  for (int64_t j = 0; j < count; j += lanes_of<T>) {
    const VecOf<T> ratio = hn::Div(hn::Load(TagOf<T>(), row + j), all<T>(cap));
    hn::Store(hn::Mul(math::tanh(TagOf<T>(), ratio), all<T>(cap)), TagOf<T>(), row + j);
  }
}

template <class T>
HWY_INLINE void apply_mask(const uint8_t* mask, int64_t step, int64_t count, T fill, T* row) {
  const hn::RebindToUnsigned<TagOf<T>> words;
  int64_t j = 0;
  for (; step == 1 && j + lanes_of<T> <= count; j += lanes_of<T>) {
    const auto hides = hn::Eq(load_as(words, mask + j, lanes_of<T>), hn::Zero(words));
    hn::Store(hn::IfThenElse(hn::RebindMask(TagOf<T>(), hides), all<T>(fill),
                             hn::Load(TagOf<T>(), row + j)),
              TagOf<T>(), row + j);
  }
  for (; j < count; ++j) row[j] = mask[j * step] != 0 ? row[j] : fill;
}

template <class T>
HWY_INLINE void apply_mask(const T* mask, int64_t step, int64_t count, T* row) {
  int64_t j = 0;
  for (; step == 1 && j + lanes_of<T> <= count; j += lanes_of<T>) {
    hn::Store(hn::Add(hn::Load(TagOf<T>(), row + j), hn::LoadU(TagOf<T>(), mask + j)), TagOf<T>(),
              row + j);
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

/// Applies the masks and the causal rule, and hides the lanes past the
/// last key.
template <class T>
HWY_INLINE void hide_keys(const ScoreRule& rule, const void* const* masks, const Place& place,
                          T* row) {
  const int64_t visible =
      std::clamp<int64_t>(rule.sizes.visible_keys(place.query) - place.first_key, 0, place.keys);
  for (size_t i = 0; i < rule.mask_count; ++i) {
    const HeadStrides& strides = rule.masks[i].strides;
    const int64_t step = strides.column;
    const int64_t at =
        strides.offset(place.batch, place.head, place.query) + place.first_key * step;
    if (rule.masks[i].is_bool) {
      const auto fill = static_cast<T>(rule.sizes.hidden_score);
      apply_mask(static_cast<const uint8_t*>(masks[i]) + at, step, visible, fill, row);
    } else {
      apply_mask(static_cast<const T*>(masks[i]) + at, step, visible, row);
    }
  }
  for (int64_t j = visible / lanes_of<T> * lanes_of<T>; j < place.keys; j += lanes_of<T>) {
    const auto shown = hn::FirstN(TagOf<T>(), std::max<int64_t>(visible - j, 0));
    hn::Store(hn::IfThenElse(shown, hn::Load(TagOf<T>(), row + j), all<T>(hidden)), TagOf<T>(),
              row + j);
  }
}

/// The largest of the scores and `so_far`. It may miss a NaN, which spoils the sum anyway.
template <class T>
HWY_INLINE T largest(const T* row, int64_t count, T so_far) {
  VecOf<T> top = all<T>(so_far);
  for (int64_t j = 0; j < count; j += lanes_of<T>)
    top = hn::Max(top, hn::Load(TagOf<T>(), row + j));
  return hn::ReduceMax(TagOf<T>(), top);
}

/// What to subtract from scores before they are exponentiated.
template <class T>
HWY_INLINE VecOf<T> shift_for(T top) {
  return all<T>(top == hidden ? T{0} : top);
}

/// Turns each score into exp(score - shift), and returns the sums of the lanes.
template <class T>
HWY_INLINE VecOf<T> exponentiate(VecOf<T> shift, int64_t count, T* row) {
  VecOf<T> sums = all<T>(0);
  for (int64_t j = 0; j < count; j += lanes_of<T>) {
    const VecOf<T> weights =
        math::exp_bounded(TagOf<T>(), hn::Sub(hn::Load(TagOf<T>(), row + j), shift));
    hn::Store(weights, TagOf<T>(), row + j);
    sums = hn::Add(sums, weights);
  }
  return sums;
}

/// What makes the weights add up to one; zero where the query sees no key.
template <class T>
HWY_INLINE VecOf<T> normaliser(VecOf<T> sums) {
  const T total = hn::ReduceSum(TagOf<T>(), sums);
  return all<T>(total == 0 ? T{0} : 1 / total);
}

}  // namespace tenon::native::HWY_NAMESPACE::scores
HWY_AFTER_NAMESPACE();

#endif
