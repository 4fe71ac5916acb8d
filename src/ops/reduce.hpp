#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon {

/// What the reductions have in common; each operator's struct hands its work to this.
struct Reduction {
  enum class Kind : uint8_t {
    sum,
    mean,
    prod,
    max,
    min,
    logsumexp,
    l1_norm,
    l2_norm,
    any,
    all,
    argmax,
    argmin
  };

  Reduction(Kind of, const ReduceOptions& options)
      : kind(of), axes(options.axes), keep_dims(options.keep_dims) {}
  Reduction(Kind of, const ArgReduceOptions& options)
      : kind(of), axes(options.axes), keep_dims(options.keep_dims), last(options.last) {}

  bool gives_position() const { return kind >= Kind::argmax; }
  bool is_norm() const { return kind == Kind::l1_norm || kind == Kind::l2_norm; }
  /// The reduced axes in rising order.
  Dims reduced_axes(size_t rank) const;
  /// The shape of x with size 1 along them.
  Shape kept_shape(const Shape& x) const;
  /// The shape of x with size 1 along the others: the elements behind one result.
  Shape slice_shape(const Shape& x) const;

  Descs infer(const Desc& x) const;
  void reference(const Values& x, const Values& y) const;
  NDArray gradient(const GradientArgs& args) const;
  Rounding rounding(const Values& x) const;

  Kind kind;
  Dims axes;
  bool keep_dims;
  bool last = false;
};

constexpr OpNames reduction_names(Reduction::Kind kind) {
  constexpr OpNames names[] = {
      {"sum", "x", "y", "axes keep_dims"},
      {"mean", "x", "y", "axes keep_dims"},
      {"prod", "x", "y", "axes keep_dims", "x"},
      {"max", "x", "y", "axes keep_dims", "x y"},
      {"min", "x", "y", "axes keep_dims", "x y"},
      {"logsumexp", "x", "y", "axes keep_dims", "x y"},
      {"l1_norm", "x", "y", "axes keep_dims", "x"},
      {"l2_norm", "x", "y", "axes keep_dims", "x y"},
      {"any", "x", "y", "axes keep_dims"},
      {"all", "x", "y", "axes keep_dims"},
      {"argmax", "x", "y", "axes keep_dims last"},
      {"argmin", "x", "y", "axes keep_dims last"},
  };
  return names[static_cast<size_t>(kind)];
}

template <Reduction::Kind K>
struct Reduce {
  static constexpr OpNames names = reduction_names(K);
  std::conditional_t<(K >= Reduction::Kind::argmax), ArgReduceOptions, ReduceOptions> options;

  Reduction reduction() const { return {K, options}; }

  Descs infer(DescSpan in) const { return reduction().infer(in[0]); }
  void reference(Inputs in, Outputs out) const { reduction().reference(in[0], out[0]); }
  Rounding rounding(Inputs in) const { return reduction().rounding(in[0]); }
  Arrays gradient(const GradientArgs& args) const
    requires(K < Reduction::Kind::any)
  {
    return {reduction().gradient(args)};
  }
};

using Sum = Reduce<Reduction::Kind::sum>;
using Mean = Reduce<Reduction::Kind::mean>;
using Prod = Reduce<Reduction::Kind::prod>;
using Max = Reduce<Reduction::Kind::max>;
using Min = Reduce<Reduction::Kind::min>;
using LogSumExp = Reduce<Reduction::Kind::logsumexp>;
using L1Norm = Reduce<Reduction::Kind::l1_norm>;
using L2Norm = Reduce<Reduction::Kind::l2_norm>;
using Any = Reduce<Reduction::Kind::any>;
using All = Reduce<Reduction::Kind::all>;
using ArgMax = Reduce<Reduction::Kind::argmax>;
using ArgMin = Reduce<Reduction::Kind::argmin>;

}  // namespace tenon
