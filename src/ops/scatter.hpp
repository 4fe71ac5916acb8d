#pragma once

#include "ops/selection.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/indexing.hpp"

namespace tenon {

constexpr NameList names_of(ScatterReduction /*unused*/) { return "none add multiply min max"; }

/// What `element` becomes when `update` lands on it. Integers wrap, and NaN wins a comparison.
template <class T>
constexpr T scattered(ScatterReduction reduction, T element, T update) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wide sum = static_cast<Wide>(element) + static_cast<Wide>(update);
  const Wide product = static_cast<Wide>(element) * static_cast<Wide>(update);
  switch (reduction) {
    case ScatterReduction::add: return static_cast<T>(sum);
    case ScatterReduction::multiply: return static_cast<T>(product);
    case ScatterReduction::min: return update < element || update != update ? update : element;
    case ScatterReduction::max: return update > element || update != update ? update : element;
    default: return update;
  }
}

/// A plain write or a sum reads only the indices again, so it may overwrite x.
inline bool scatter_saves(ScatterReduction reduction, std::string_view array) {
  const bool is_linear = reduction == ScatterReduction::none || reduction == ScatterReduction::add;
  return array == "indices" || (!is_linear && array != "y");
}

struct ScatterElements {
  static constexpr OpNames names{"scatter_elements", "x indices updates", "y", "axis reduction",
                                 "x indices updates"};
  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::none;

  Selection selection(const Shape& x, const Shape& indices) const {
    return Selection::of_elements(x, indices, axis);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  bool saves(std::string_view array) const { return scatter_saves(reduction, array); }
  Rounding rounding(Inputs in) const;
};

struct ScatterNd {
  static constexpr OpNames names{"scatter_nd", "x indices updates", "y", "batch_axes reduction",
                                 "x indices updates"};
  int64_t batch_axes = 0;
  ScatterReduction reduction = ScatterReduction::none;

  Selection selection(const Shape& x, const Shape& indices) const {
    return Selection::of_tuples(x, indices, batch_axes);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  bool saves(std::string_view array) const { return scatter_saves(reduction, array); }
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
