#include "backends/native/matmul/epilogue.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/native/elementwise/stretch_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/matmul/epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// Adds what the block has to rows [begin, end), and holds them within [low, high].
template <class T>
HWY_FLATTEN void add_and_clip(const EpilogueBlock<T>& given, int64_t begin, int64_t end, T low,
                              T high) {
  // Stores could alias the caller's block, but not this copy.
  const EpilogueBlock<T> block = given;
  for (int64_t row = begin; row < end; ++row) {
    T* y = block.y + row * block.stride;
    const VecOf<T> shift = all<T>(block.row_bias != nullptr ? block.row_bias[row] : -T{0});
    for_vectors<T>(block.columns, [&](int64_t i, int64_t count) HWY_ATTR {
      VecOf<T> sum = load(y + i, count) + shift;
      if (block.column_bias != nullptr) sum = sum + load(block.column_bias + i, count);
      if (block.residual != nullptr) {
        sum = sum + load(block.residual + row * block.residual_stride + i, count);
      }
      store(math::at_most(math::at_least(sum, all<T>(low)), all<T>(high)), y + i, count);
    });
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

/// An activation has the name and the attributes of its operator.
template <class T>
const StretchLoop& loop_of(Activation::Kind kind) {
  static const auto loops = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{StretchLoop(names_of(Activation::Kind{})[Index + 1], dtype_of<T>())...};
  }(std::make_index_sequence<names_of(Activation::Kind{}).size() - 1>());
  return loops[static_cast<size_t>(kind) - 1];
}

}  // namespace

template <class T>
void apply_epilogue(const EpilogueBlock<T>& block, const Activation& activation) {
  using Kind = Activation::Kind;
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const Kind kind = activation.kind;
  const auto alpha = static_cast<T>(activation.alpha);
  const auto beta = static_cast<T>(activation.beta);
  const bool adds =
      block.column_bias != nullptr || block.row_bias != nullptr || block.residual != nullptr;
  HWY_EXPORT_T(loops, add_and_clip<T>);
  const auto add = HWY_DYNAMIC_POINTER_T(loops);
  if (block.columns == 0 || (kind == Kind::none && !adds)) return;
  if (kind == Kind::none) return add(block, 0, block.rows, -infinity, infinity);
  if (kind == Kind::relu) return add(block, 0, block.rows, 0, infinity);
  if (kind == Kind::clip) return add(block, 0, block.rows, alpha, beta);

  // The others take a second pass, over few enough rows that these are still in the first cache.
  constexpr int64_t cached_elements = 2048;
  const int64_t group =
      block.stride == block.columns ? std::max<int64_t>(1, cached_elements / block.columns) : 1;
  const StretchLoop& loop = loop_of<T>(kind);
  for (int64_t begin = 0; begin < block.rows; begin += group) {
    const int64_t end = std::min(block.rows, begin + group);
    if (adds) add(block, begin, end, -infinity, infinity);
    T* y = block.y + begin * block.stride;
    loop({{y}, {}, y, (end - begin) * block.columns, {alpha}, {beta}});
  }
}

template void apply_epilogue(const EpilogueBlock<float>&, const Activation&);
template void apply_epilogue(const EpilogueBlock<double>&, const Activation&);

}  // namespace tenon::native
#endif
