// Whole and partial vectors of every dtype, so that a loop's body is written once for all of them.
// Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_LANES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_LANES_INL_HPP
#undef TENON_NATIVE_LANES_INL_HPP
#else
#define TENON_NATIVE_LANES_INL_HPP
#endif

#include <hwy/highway.h>

#include <cstring>

#include "core/elements.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The vectors that hold elements of T. Those of bf16 and f16 hold f32.
template <class T>
using TagOf = hn::ScalableTag<std::conditional_t<std::is_class_v<T>, float, T>>;
template <class T>
using VecOf = hn::Vec<TagOf<T>>;
template <class T>
inline constexpr int64_t lanes_of = hn::MaxLanes(TagOf<T>());

using D = TagOf<float>;
using V = VecOf<float>;
using M = hn::Mask<D>;
inline constexpr D d;
inline constexpr int64_t lanes = lanes_of<float>;

template <class T = float, class Number>
HWY_INLINE VecOf<T> all(Number value) {
  return hn::Set(TagOf<T>(), static_cast<hn::TFromD<TagOf<T>>>(value));
}

/// The first `count` lanes, widened if the elements are narrower; the others are 0.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const T* from, int64_t count) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<Tag> words;
    const auto bits = load_as(words, reinterpret_cast<const uint16_t*>(from), count);
    return hn::BitCast(tag, hn::ShiftLeft<16>(bits));
  } else if constexpr (std::is_same_v<T, Float16>) {
    const auto bits =
        load_as(hn::Rebind<uint16_t, Tag>(), reinterpret_cast<const uint16_t*>(from), count);
    const auto values = hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits));
    if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) return values;
    // Highway's stand-in for the instruction reads infinity and NaN as large numbers.
    const auto is_special = hn::Ge(hn::Abs(values), hn::Set(tag, 0x1p16F));
    return hn::Or(values, hn::IfThenElseZero(is_special, hn::Inf(tag)));
  } else if constexpr (!std::is_same_v<T, hn::TFromD<Tag>>) {
    return hn::PromoteTo(tag, load_as(hn::Rebind<T, Tag>(), from, count));
  } else {
    constexpr int64_t most = hn::MaxLanes(Tag());
    if (count == most) return hn::LoadU(tag, from);
    // Without mask registers, Highway's partial load is a long tree of branches.
    if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4) {
      return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
    } else if constexpr (HWY_TARGET == HWY_AVX3 || sizeof(T) >= 4) {
      return hn::LoadN(tag, from, count);
    } else {
      T padded[most] = {};
      std::memcpy(padded, from, count * sizeof(T));
      return hn::LoadU(tag, padded);
    }
  }
}

/// Writes the first `count` lanes. Narrower floats round to nearest even, and integers wrap.
template <class Tag, class T>
HWY_INLINE void store_as(Tag tag, hn::Vec<Tag> values, T* to, int64_t count) {
  const hn::Rebind<uint16_t, Tag> halves;
  if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<Tag> words;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7FC00000),
                       bits + hn::Set(words, 0x7FFF) + odd);
    store_as(words, hn::ShiftRight<16>(rounded), reinterpret_cast<uint16_t*>(to), count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const auto rounded = hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), values);
    store_as(halves, hn::BitCast(halves, rounded), reinterpret_cast<uint16_t*>(to), count);
  } else if constexpr (!std::is_same_v<T, hn::TFromD<Tag>>) {
    const hn::Rebind<T, Tag> narrow;
    if constexpr (std::is_same_v<T, float>)
      store_as(narrow, hn::DemoteTo(narrow, values), to, count);
    else
      store_as(narrow, hn::TruncateTo(narrow, values), to, count);
  } else {
    constexpr int64_t most = hn::MaxLanes(Tag());
    if (count == most) return hn::StoreU(values, tag, to);
    if constexpr (HWY_TARGET == HWY_AVX3 || sizeof(T) >= 4) {
      hn::StoreN(values, tag, to, count);
    } else {
      T padded[most];
      hn::StoreU(values, tag, padded);
      std::memcpy(to, padded, count * sizeof(T));
    }
  }
}

template <class T>
HWY_INLINE VecOf<T> load(const T* from, int64_t count = lanes_of<T>) {
  return load_as(TagOf<T>(), from, count);
}

template <class T>
HWY_INLINE void store(VecOf<T> values, T* to, int64_t count = lanes_of<T>) {
  store_as(TagOf<T>(), values, to, count);
}

/// The first `count` lanes of `values`, and the others of `rest`.
template <class Vec>
HWY_INLINE Vec first_lanes(Vec values, int64_t count, Vec rest) {
  constexpr hn::DFromV<Vec> tag;
  constexpr int64_t most = hn::MaxLanes(tag);
  return count == most ? values : hn::IfThenElse(hn::FirstN(tag, count), values, rest);
}

/// As Highway's, but also for integers.
template <class Vec>
HWY_INLINE auto is_nan_lane(Vec values) {
  if constexpr (std::is_floating_point_v<hn::TFromV<Vec>>)
    return hn::IsNaN(values);
  else
    return hn::MaskFalse(hn::DFromV<Vec>());
}

/// `Count` consecutive vectors. As a number it is the count of their elements.
template <int Count, class LaneTag = D>
struct Block {
  using Tag = LaneTag;
  using Vec = hn::Vec<Tag>;
  static constexpr Tag tag{};
  static constexpr int vectors = Count;
  static constexpr int64_t lanes = hn::MaxLanes(tag);

  HWY_INLINE operator int64_t() const { return vectors * lanes; }
  /// The vector number `v` of the block that starts at `at`.
  template <class T>
  HWY_INLINE Vec load(const T* at, int v = 0) const {
    return load_as(tag, at + v * lanes, lanes);
  }
  template <class T>
  HWY_INLINE void store(Vec value, T* at, int v = 0) const {
    store_as(tag, value, at + v * lanes, lanes);
  }
  /// `value` with zeros in the lanes past the end.
  HWY_INLINE Vec inside(Vec value) const { return value; }
};

/// One element, for data that has no axis to vectorise.
template <class T>
using SingleLane = Block<1, hn::CappedTag<T, 1>>;

/// The first `count` lanes of one vector. The others load as zeros.
template <class Tag = D>
struct PartialBlock : Block<1, Tag> {
  int64_t count;

  HWY_INLINE operator int64_t() const { return count; }
  template <class T>
  HWY_INLINE hn::Vec<Tag> load(const T* at, int /*v*/ = 0) const {
    return load_as(Tag(), at, count);
  }
  template <class T>
  HWY_INLINE void store(hn::Vec<Tag> value, T* at, int /*v*/ = 0) const {
    store_as(Tag(), value, at, count);
  }
  HWY_INLINE hn::Vec<Tag> inside(hn::Vec<Tag> value) const {
    return hn::IfThenElseZero(hn::FirstN(Tag(), count), value);
  }
};

/// Calls `step(position, block)` for blocks of at most `Most` vectors that cover [0, size). A step
/// may take its block as a count. Its caller should be HWY_FLATTEN, so that the branches on that
/// count fold away, and the step need not reload all that it captures after each store.
template <class T = float, int Most = 1, class Step>
HWY_INLINE void for_vectors(int64_t size, const Step& step) {
  constexpr int64_t width = lanes_of<T>;
  const int64_t rest = size & (width - 1);
  const int64_t whole = size - rest;
  int64_t at = 0;
  if constexpr (Most > 1) {
    for (; at + Most * width <= size; at += Most * width) step(at, Block<Most, TagOf<T>>{});
  }
  for (; at < whole; at += width) step(at, Block<1, TagOf<T>>{});
  if (rest > 0) step(whole, PartialBlock<TagOf<T>>{{}, rest});
}

/// Four running sums, so that consecutive additions need not wait for each other.
template <class T>
struct LaneSums {
  HWY_INLINE LaneSums() : parts{all<T>(0), all<T>(0), all<T>(0), all<T>(0)} {}
  HWY_INLINE void add(int v, VecOf<T> value) { parts[v] = parts[v] + value; }
  HWY_INLINE void add_product(int v, VecOf<T> a, VecOf<T> b) {
    parts[v] = hn::MulAdd(a, b, parts[v]);
  }
  HWY_INLINE T total() const {
    return hn::ReduceSum(TagOf<T>(), (parts[0] + parts[1]) + (parts[2] + parts[3]));
  }

  VecOf<T> parts[4];
};

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
