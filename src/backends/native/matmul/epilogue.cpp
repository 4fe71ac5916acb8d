#include "backends/native/matmul/epilogue.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/native/elementwise/vector_loops.hpp"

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
HWY_FLATTEN void add_and_clip(const EpilogueBlock& given, int64_t begin, int64_t end, float low,
                              float high) {
  // Stores could alias the caller's block, but not this copy.
  const EpilogueBlock block = given;
  for (int64_t row = begin; row < end; ++row) {
    float* y = block.y + row * block.stride;
    const V shift = all(block.row_bias != nullptr ? block.row_bias[row] : -0.0F);
    for_vectors(block.columns, [&](int64_t i, int64_t count) HWY_ATTR {
      V sum = load(y + i, count) + shift;
      if (block.column_bias != nullptr) sum = sum + load(block.column_bias + i, count);
      if (block.residual != nullptr) {
        sum = sum + load(block.residual + row * block.residual_stride + i, count);
      }
      store(math::at_most(math::at_least(sum, all(low)), all(high)), y + i, count);
    });
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(add_and_clip);

using Kind = Activation::Kind;

/// An activation has the name and the attributes of its operator.
const VectorLoop& loop_of(Kind kind) {
  constexpr NameList names = names_of(Kind{});
  static const auto loops = [&] {
    std::array<VectorLoop, names.size()> found;
    for (size_t i = 0; i < found.size(); ++i) found[i] = find_vector_loop(names[i]);
    return found;
  }();
  return loops[static_cast<size_t>(kind)];
}

}  // namespace

void apply_epilogue(const EpilogueBlock& block, const Activation& activation) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Kind kind = activation.kind;
  const auto alpha = static_cast<float>(activation.alpha);
  const auto beta = static_cast<float>(activation.beta);
  const bool adds =
      block.column_bias != nullptr || block.row_bias != nullptr || block.residual != nullptr;
  const auto add = HWY_DYNAMIC_POINTER(add_and_clip);
  if (block.columns == 0 || (kind == Kind::none && !adds)) return;
  if (kind == Kind::none) return add(block, 0, block.rows, -infinity, infinity);
  if (kind == Kind::relu) return add(block, 0, block.rows, 0, infinity);
  if (kind == Kind::clip) return add(block, 0, block.rows, alpha, beta);

  // The others take a second pass, over few enough rows that these are still in the first cache.
  constexpr int64_t cached_elements = 2048;
  const int64_t group =
      block.stride == block.columns ? std::max<int64_t>(1, cached_elements / block.columns) : 1;
  const VectorLoop& loop = loop_of(kind);
  for (int64_t begin = 0; begin < block.rows; begin += group) {
    const int64_t end = std::min(block.rows, begin + group);
    if (adds) add(block, begin, end, -infinity, infinity);
    float* y = block.y + begin * block.stride;
    loop.run({{y}, {}, y, (end - begin) * block.columns, alpha, beta});
  }
}

}  // namespace tenon::native
#endif
