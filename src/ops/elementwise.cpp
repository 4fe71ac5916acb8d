#include "ops/elementwise.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "ops/kinds.hpp"
#include "runtime/dispatch/registry.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon {
namespace {

void require_domain(const Desc& desc, std::string_view role, Formula::Takes takes) {
  const bool real = is_floating(desc.dtype);
  const bool boolean = desc.dtype == DType::boolean;
  const auto expect = [&](bool holds, const char* kind) {
    require(holds, role, " must be ", kind, ", but is ", desc.dtype);
  };
  switch (takes) {
    case Formula::Takes::floats: return require_floating(desc, role);
    case Formula::Takes::numbers: return expect(!boolean, "floating or integer");
    case Formula::Takes::integers: return expect(!real && !boolean, "integer");
    case Formula::Takes::bits: return expect(!real, "integer or bool");
    case Formula::Takes::anything: return;
  }
}

template <class T>
T parameter_for(DType dtype, double value) {
  if constexpr (std::is_same_v<T, double>) {
    return dtype == DType::f64 ? value : static_cast<float>(value);
  } else {
    if (is_floating(dtype)) return 0;  // Its formulas read the real one, which may be infinite.
    // A bound beyond the dtype's range saturates, or results would wrap.
    return with_element_type(
        dtype, [&]<class Element>() { return convert<AnyInteger>(convert<Element>(value)); });
  }
}

}  // namespace

const Elementwise* Elementwise::from(const Op& op) { return dynamic_cast<const Elementwise*>(&op); }

template <class T>
Point<T> Elementwise::origin(DType dtype) const {
  return {0, 0, 0, parameter_for<T>(dtype, alpha()), parameter_for<T>(dtype, beta()), dtype};
}
template Point<double> Elementwise::origin(DType) const;
template Point<AnyInteger> Elementwise::origin(DType) const;

std::shared_ptr<Op> Elementwise::clone() const { return std::make_shared<Elementwise>(*this); }

void Elementwise::list_fields(Field* fields) const {
  for (size_t i = 0; i < names().attributes.size(); ++i) fields[i] = Field(parameters_[i]);
}

Descs Elementwise::infer(DescSpan in) const {
  const NameList& roles = names().inputs;
  const size_t first = formula_.selects ? 1 : 0;
  if (formula_.selects) require_dtype(in[0], roles[0], DType::boolean);
  require_domain(in[first], roles[first], formula_.takes);
  Shape shape = in[0].shape;
  for (size_t i = 1; i < in.size(); ++i) {
    require_same_dtype(in[i], roles[i], in[first], roles[first]);
    if (formula_.is_backward) require_shape(in[0], roles[0], in[i].shape);
    shape = broadcast_shapes(shape, in[i].shape);
  }
  for (size_t i = 0; i < names().attributes.size(); ++i) {
    require(!std::isnan(parameters_[i].value_or(0)), names().attributes[i], " must not be NaN");
  }
  if (formula_.divides_by_alpha) require(alpha() != 0, names().attributes[0], " must not be 0");
  return {Desc(shape, formula_.gives_bool ? DType::boolean : in[first].dtype)};
}

void Elementwise::reference(Inputs in, Outputs out) const {
  const Values& y = out[0];
  std::vector<Dims> strides;
  for (const Values& x : in) {
    strides.push_back(broadcast_strides(x.shape, row_major_strides(x.shape), y.shape));
  }
  with_wide_type(in.back(), [&]<class Stored>() {
    using T = std::conditional_t<std::is_integral_v<Stored>, AnyInteger, double>;
    Point<T> at = origin<T>(in.back().dtype);
    T* const operands[] = {&at.a, &at.b, &at.c};
    for_each_index(y.shape, [&](const Dims& index, int64_t position) {
      for (size_t i = 0; i < in.size(); ++i) {
        const int64_t offset = offset_of(index, strides[i]);
        *operands[i] =
            in[i].is_real() ? static_cast<T>(in[i][offset]) : static_cast<T>(in[i].whole(offset));
      }
      const T result = evaluate(formula_, at);
      if (y.is_real())
        y[position] = static_cast<double>(result);
      else
        y.integer(position) = static_cast<int64_t>(result);
    });
  });
}

Arrays Elementwise::gradient(const GradientArgs& args) const {
  const auto saved = [](const Arrays& arrays, size_t index) {
    return index < arrays.size() ? arrays[index] : NDArray();
  };
  Arrays gradients(args.wanted.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!args.wanted[i]) continue;
    const Slope slope{*this,
                      i,
                      args.output_gradients[0],
                      saved(args.inputs, 0),
                      saved(args.inputs, 1),
                      saved(args.outputs, 0)};
    gradients[i] = sum_to(formula_.derivative(slope), args.input_descs[i].shape);
  }
  return gradients;
}

// Each factor serves the other's gradient alone, so `x *= 2` need not keep x.
bool Elementwise::saves(std::string_view array, uint64_t tracked) const {
  if (is(kind::multiply) && (tracked & (array == "a" ? 2 : 1)) == 0) return false;
  return Op::saves(array, tracked);
}

Rounding Elementwise::rounding(Inputs in) const {
  // oneDNN's exp underflows to 0 up to a factor of two early.
  if (name() == "exp" && in[0].dtype != DType::f64)
    return {.slack = std::numeric_limits<float>::min()};
  if (!formula_.cancels) return {};
  // The curved part of each activation lies within about 4 of zero.
  const double scale = 4 * std::max(1.0, std::abs(alpha()));
  return {.magnitude = formula_.is_backward ? scale * largest_magnitude(in[0]) : scale};
}

const std::vector<const Formula*>& formulas() {
  // Never destroyed, for calls during static destruction.
  static const auto* const all = [] {
    std::vector<const Formula*> rows;
    for (const auto table : {activation_formulas(), unary_formulas(), binary_formulas()}) {
      for (const Formula& formula : table) rows.push_back(&formula);
    }
    return new std::vector(std::move(rows));
  }();
  return *all;
}

const Formula& find_formula(std::string_view name) {
  for (const Formula* formula : formulas()) {
    if (formula->names.op == name) return *formula;
  }
  fail("there is no elementwise operator named ", name);
}

void define_elementwise(Registry& registry) {
  for (const Formula* formula : formulas()) {
    Elementwise::Parameters defaults;
    for (size_t i = 0; i < formula->names.attributes.size(); ++i) {
      if (std::isfinite(formula->defaults[i])) defaults[i] = formula->defaults[i];
    }
    registry.add({Elementwise(*formula, defaults).clone(), {}});
  }
  registry.define<AddN>();
}

std::optional<Activation> activation_of(const Op& op) {
  constexpr NameList kinds = names_of(Activation::Kind{});
  const Elementwise* elementwise = Elementwise::from(op);
  if (elementwise == nullptr || !kinds.contains(op.name())) return std::nullopt;
  if (op.name() == "clip" && elementwise->alpha() > elementwise->beta()) return std::nullopt;
  return Activation{static_cast<Activation::Kind>(kinds.find(op.name())), elementwise->alpha(),
                    elementwise->beta()};
}

Descs AddN::infer(DescSpan in) const {
  require_domain(in[0], "x", Formula::Takes::numbers);
  for (size_t i = 1; i < in.size(); ++i) {
    require(in[i].present, "array ", i, " is undefined");
    require_same_dtype(in[i], text("array ", i), in[0], "array 0");
    require_shape(in[i], text("array ", i), in[0].shape);
  }
  return {Desc(in[0].shape, in[0].dtype)};
}

void AddN::reference(Inputs in, Outputs out) const {
  const Values& y = out[0];
  for (const Values& x : in) {
    for (int64_t i = 0; i < y.size; ++i) {
      if (y.is_real())
        y[i] += x[i];
      else
        y.integer(i) = static_cast<int64_t>(wrapping(y.integer(i)) + wrapping(x.integer(i)));
    }
  }
}

Arrays AddN::gradient(const GradientArgs& args) const {
  Arrays gradients(args.wanted.size(), args.output_gradients[0]);
  return gradients;
}

Rounding AddN::rounding(Inputs in) const {
  Rounding rounding{.terms = static_cast<double>(in.size())};
  for (const Values& x : in)
    rounding.magnitude = std::max(rounding.magnitude, largest_magnitude(x));
  return rounding;
}

}  // namespace tenon
