// What lanes-inl.hpp does one vector at a time, for loops that keep several vectors in flight.

#if defined(TENON_NATIVE_BLOCKS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_BLOCKS_INL_HPP
#undef TENON_NATIVE_BLOCKS_INL_HPP
#else
#define TENON_NATIVE_BLOCKS_INL_HPP
#endif

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// `Count` consecutive vectors.
template <int Count, class LaneTag = D>
struct Block {
  using Tag = LaneTag;
  using Vec = hn::Vec<Tag>;
  static constexpr Tag tag{};
  static constexpr int vectors = Count;
  static constexpr int64_t lanes = hn::MaxLanes(tag);

  int64_t size() const { return vectors * lanes; }
  /// The vector number `v` of the block that starts at `at`.
  HWY_INLINE Vec load(const float* at, int v = 0) const { return hn::LoadU(tag, at + v * lanes); }
  HWY_INLINE void store(Vec value, float* at, int v = 0) const {
    hn::StoreU(value, tag, at + v * lanes);
  }
  /// `value` with zeros in the lanes past the end.
  HWY_INLINE Vec inside(Vec value) const { return value; }
};

/// One float, for data that has no axis to vectorise.
using SingleLane = Block<1, hn::CappedTag<float, 1>>;

/// The first `count` lanes of one vector. The others load as zeros.
struct PartialBlock : Block<1> {
  size_t count;

  int64_t size() const { return static_cast<int64_t>(count); }
  HWY_INLINE Vec load(const float* at, int /*v*/ = 0) const { return hn::LoadN(tag, at, count); }
  HWY_INLINE void store(Vec value, float* at, int /*v*/ = 0) const {
    hn::StoreN(value, tag, at, count);
  }
  HWY_INLINE Vec inside(Vec value) const {
    return hn::IfThenElseZero(hn::FirstN(tag, count), value);
  }
};

/// Calls `body(start, block)` for blocks of at most `Most` vectors that cover [0, count).
/// Its caller should be HWY_FLATTEN, or the body may reload all that it captures after each store.
template <int Most = 1, class Body>
HWY_INLINE void for_blocks(int64_t count, const Body& body) {
  int64_t start = 0;
  if constexpr (Most > 1) {
    for (; start + Most * lanes <= count; start += Most * lanes) body(start, Block<Most>{});
  }
  for (; start + lanes <= count; start += lanes) body(start, Block<1>{});
  if (start < count) body(start, PartialBlock{{}, static_cast<size_t>(count - start)});
}

/// Four running sums, so that consecutive additions need not wait for each other.
struct LaneSums {
  HWY_INLINE LaneSums() : parts{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)} {}
  HWY_INLINE void add(int v, V value) { parts[v] = hn::Add(parts[v], value); }
  HWY_INLINE void add_product(int v, V a, V b) { parts[v] = hn::MulAdd(a, b, parts[v]); }
  HWY_INLINE float total() const {
    return hn::ReduceSum(d, hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])));
  }

  V parts[4];
};

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
