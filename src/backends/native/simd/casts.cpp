#include "backends/native/simd/casts.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/simd/casts.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

template <class To, class From>
void cast_elements(const void* source, int64_t size, void* target);

/// Saturates, and turns NaN into 0.
template <class To, class From>
HWY_INLINE void truncate_reals(const From* from, int64_t size, To* to) {
  const hn::Rebind<int32_t, TagOf<From>> words;
  const hn::Rebind<To, TagOf<From>> results;
  for_vectors<From>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const auto given = load(from + i, count);
    const auto number = hn::IfThenZeroElse(hn::IsNaN(given), given);
    hn::Vec<decltype(words)> whole;
    if constexpr (std::is_same_v<From, float>)
      whole = hn::ConvertTo(words, number);
    else
      whole = hn::DemoteTo(words, number);
    if constexpr (sizeof(To) == 1)
      store_as(results, hn::DemoteTo(results, whole), to + i, count);
    else
      store_as(results, whole, to + i, count);
  });
}

template <class To, class From>
HWY_NOINLINE HWY_FLATTEN void cast_elements(const void* source, int64_t size, void* target) {
  const auto* const __restrict from = static_cast<const From*>(source);
  auto* const __restrict to = static_cast<To*>(target);
  constexpr bool has_half = std::is_class_v<From> || std::is_class_v<To>;
  if constexpr (has_half && (std::is_same_v<From, float> || std::is_same_v<To, float>)) {
    for_vectors(size, [&](int64_t i, int64_t count)
                          HWY_ATTR { store(load(from + i, count), to + i, count); });
  } else if constexpr (has_half) {
    constexpr int64_t tile = 512;
    alignas(64) float between[tile];
    for (int64_t done = 0; done < size; done += tile) {
      cast_elements<float, From>(from + done, std::min(tile, size - done), between);
      cast_elements<To, float>(between, std::min(tile, size - done), to + done);
    }
  } else if constexpr (std::is_same_v<To, bool>) {
    for (int64_t i = 0; i < size; ++i) reinterpret_cast<uint8_t*>(to)[i] = from[i] != 0 ? 1 : 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && sizeof(To) < 8) {
    truncate_reals(from, size, to);
  } else {
    for (int64_t i = 0; i < size; ++i) to[i] = convert<To>(from[i]);
  }
}

Cast vector_cast(DType from, DType to) {
  return with_element_type(from, [&]<class Given>() {
    // Loops over bool do not vectorise.
    using From = std::conditional_t<std::is_same_v<Given, bool>, uint8_t, Given>;
    return with_element_type(to, [&]<class To>() -> Cast {
      if constexpr (std::is_same_v<To, From>)
        return nullptr;
      else if constexpr (std::max(dtype_of<From>(), dtype_of<To>()) > DType::boolean)
        return plain_cast(from, to);
      else
        return cast_elements<To, From>;
    });
  });
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(vector_cast);

Converter vector_converter(DType from, DType to) {
  return {from, to, from == to ? nullptr : HWY_DYNAMIC_DISPATCH(vector_cast)(from, to)};
}

void widen_all_but_data(Kernel& kernel, std::initializer_list<size_t> inputs) {
  const auto widen = [](Desc& desc) {
    if (desc && is_half(desc.dtype)) desc = Desc(desc.shape, DType::f32);
  };
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    if (std::ranges::count(inputs, i) == 0) widen(kernel.inputs[i].desc);
  }
  for (size_t i = 1; i < kernel.outputs.size(); ++i) widen(kernel.outputs[i].desc);
}

}  // namespace tenon::native
#endif
