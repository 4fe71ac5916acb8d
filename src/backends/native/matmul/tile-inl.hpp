// The innermost loop of dense products: a few rows times a few vectors of columns, summed in
// registers. Include it after <hwy/highway.h>, and use it in HWY_FLATTEN functions.
//
// Its callers say how the left side is read, how weights are decoded, and what becomes of the sums.
// Weights come as a *panel*: for each term in turn, the tile's vectors side by side.

#if defined(TENON_NATIVE_TILE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_TILE_INL_HPP
#undef TENON_NATIVE_TILE_INL_HPP
#else
#define TENON_NATIVE_TILE_INL_HPP
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

inline constexpr int vector_registers = lanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

/// The rows that fit beside one term's weights and one factor from the left:
///
///   vectors         1   2   3   4
///   16 registers   14   6   4   2
///   32 registers   30  14   9   6
constexpr int rows_in_registers(int vectors) { return (vector_registers - vectors - 1) / vectors; }

/// Where each row has an address of its own, the general registers run out first.
constexpr int addressed_rows(int vectors) { return std::min(rows_in_registers(vectors), 8); }

/// The widest panel that leaves six rows, with which each loaded weight is used often enough.
inline constexpr int widest_panel = (vector_registers - 1) / 7;

/// `Rows` times `Vectors` sums, of floats or of integers.
template <int Rows, int Vectors, class T = float>
class RegisterTile {
 public:
  using Sum = VecOf<T>;

  HWY_INLINE RegisterTile() : RegisterTile([](int, int) HWY_ATTR { return all<T>(0); }) {}
  /// Each sum starts as `start(row, vector)`.
  template <class Start>
  HWY_INLINE explicit RegisterTile(const Start& start) {
    each([&](int row, int v, Sum& sum) HWY_ATTR { sum = start(row, v); });
  }

  /// Takes in one term, which is `left(row)` times `right(vector)`.
  template <class Left, class Right>
  HWY_INLINE void add(const Left& left, const Right& right) {
    add(left, right,
        [](Sum sum, Sum factor, Sum weight) HWY_ATTR { return hn::MulAdd(factor, weight, sum); });
  }

  /// The same, where `step(sum, factor, weight)` gives the new sum.
  template <class Left, class Right, class Step>
  HWY_INLINE void add(const Left& left, const Right& right, const Step& step) {
    decltype(right(0)) weights[Vectors];
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v) weights[v] = right(v);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const auto factor = left(row);
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) sums_[row][v] = step(sums_[row][v], factor, weights[v]);
    }
  }

  /// The usual term: the number `left(row)` times the aligned vectors at `panel`.
  template <class Left>
  HWY_INLINE void add_from_panel(const Left& left, const T* panel) {
    add([&](int row) HWY_ATTR { return all<T>(left(row)); },
        [&](int v) HWY_ATTR { return hn::Load(TagOf<T>(), panel + v * lanes_of<T>); });
  }

  HWY_INLINE Sum at(int row, int v) const { return sums_[row][v]; }

  /// Calls `visit(row, vector, sum)`, row by row.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) visit(row, v, sums_[row][v]);
    }
  }

 private:
  Sum sums_[Rows][Vectors];
};

/// On x86 these give their second operand if either is NaN, and elsewhere Highway may drop it.
HWY_INLINE V bounded(V x, V low, V high) {
#if HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, x));
#else
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Min(high, hn::Max(low, x)));
#endif
}

/// Takes the line away from other cores at once. Every x86-64 CPU accepts the instruction.
HWY_INLINE void fetch_for_writing(const float* address) {
#if HWY_ARCH_X86
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// The array of `make.operator()<N>()` for N from 0 to Count - 1, to pick a tile's size at run
/// time.
template <int Count, class Make>
constexpr auto table_of(Make make) {
  return [&]<int... N>(std::integer_sequence<int, N...>) {
    return std::array{make.template operator()<N>()...};
  }(std::make_integer_sequence<int, Count>());
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
