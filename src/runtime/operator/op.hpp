#pragma once

#include <memory>
#include <optional>

#include "core/desc.hpp"
#include "core/view.hpp"
#include "runtime/operator/fields.hpp"
#include "runtime/operator/traits.hpp"
#include "runtime/operator/values.hpp"
#include "tenon/sized.hpp"

// An operator is a struct of attributes with these members:
//
//   static constexpr OpNames names;
//   Descs infer(DescSpan in) const;                  every check; the outputs' shapes and dtypes
//   void reference(Inputs in, Outputs out) const;    the definition, in plain loops
//
// and, if it wants them:
//
//   static constexpr OpTraits traits;                 for mixed precision and a program's layouts
//   Arrays gradient(const GradientArgs& args) const;  one per input, written with operators
//   bool saves(std::string_view array) const;         if its attributes need less than `saved`
//   Rounding rounding(Inputs in) const;               for check mode; by default that of one step
//   double flops(DescSpan in, DescSpan out) const;    for profiles
//
// A view has, in place of `reference`:
//
//   std::optional<View> view(const View& x) const;    empty if x must be made contiguous first
//
// `in` has an entry for every input that `names` lists; one that was left out tests false.

namespace tenon {

class Attribute;
class Signature;

/// What an operator's `gradient` may use.
struct GradientArgs {
  /// The forward call's arrays; undefined unless `names.saved` lists them.
  Arrays inputs;
  Arrays outputs;
  /// The shapes and dtypes of all its inputs.
  Descs input_descs;
  /// One per output: zeros if it was not used, undefined if it is untracked or not floating.
  Arrays output_gradients;
  /// Whether each input's gradient is needed. Others may be returned undefined, or left off the
  /// end.
  std::vector<bool> wanted;
};

/// An operator of any type.
class Op {
 public:
  Op() = default;
  Op(const Op&) = default;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  /// Its address identifies the operator's type.
  virtual const OpNames& names() const = 0;
  virtual OpTraits traits() const { return {}; }
  virtual std::shared_ptr<Op> clone() const = 0;
  virtual Descs infer(DescSpan inputs) const = 0;
  virtual void reference(Inputs inputs, Outputs outputs) const;
  virtual bool is_view() const { return false; }
  virtual std::optional<View> view(const View& input) const;
  virtual bool is_differentiable() const { return false; }
  virtual Arrays gradient(const GradientArgs& args) const;
  /// Whether `gradient` reads the array, where bit i of `tracked` says that input i needs one.
  virtual bool saves(std::string_view array, uint64_t tracked) const;
  virtual Rounding rounding(Inputs inputs) const;
  virtual double flops(DescSpan inputs, DescSpan outputs) const;

  /// Adds the operator's type and attributes.
  virtual void sign(Signature& signature) const;
  virtual std::vector<Attribute> attributes() const;
  virtual void set(const Attribute& attribute);

  /// Sets an attribute that is an integer or a list of them. Where a size is open, the member gets
  /// its sample, and the size goes with the operator and its clones.
  void set_sizes(std::string_view attribute, const sized::Sizes& sizes);
  sized::Sizes sizes(std::string_view attribute) const;
  /// The attributes that were given open sizes.
  std::span<const sized::SizeAttribute> open_attributes() const;
  /// A clone in which these have the next numbers of `values`, and are open no more.
  std::shared_ptr<Op> bound(const int64_t*& values) const;

  std::string_view name() const { return names().op; }
  /// As in "stride=[2, 2] groups=1"; empty lists and absent values are left out.
  std::string attribute_text() const;

  /// Whether it is of the type with these names, as in `is(Conv::names)`.
  bool is(const OpNames& type) const { return &names() == &type; }

  /// The struct inside if it is a `T`, else null.
  template <class T>
  const T* as() const;

 protected:
  /// Writes one Field per attribute.
  virtual void list_fields(Field* fields) const = 0;

 private:
  Field field_of(std::string_view attribute) const;

  std::shared_ptr<const std::vector<sized::SizeAttribute>> open_;
};

using OpPointer = std::shared_ptr<const Op>;

/// Makes an operator's struct an Op.
template <class T>
class OpOf final : public Op {
 public:
  explicit OpOf(const T& op) : op_(op) {}

  const T& get() const { return op_; }
  const OpNames& names() const override { return T::names; }
  OpTraits traits() const override {
    if constexpr (requires { T::traits; })
      return T::traits;
    else
      return Op::traits();
  }
  std::shared_ptr<Op> clone() const override { return share(new OpOf(*this)); }
  Descs infer(DescSpan inputs) const override { return op_.infer(inputs); }

  void reference(Inputs inputs, Outputs outputs) const override {
    if constexpr (!views) op_.reference(inputs, outputs);
  }
  bool is_view() const override { return views; }
  std::optional<View> view(const View& input) const override {
    if constexpr (views)
      return op_.view(input);
    else
      return Op::view(input);
  }
  bool is_differentiable() const override { return differentiable; }
  Arrays gradient(const GradientArgs& args) const override {
    if constexpr (differentiable)
      return op_.gradient(args);
    else
      return Op::gradient(args);
  }
  bool saves(std::string_view array, uint64_t tracked) const override {
    if constexpr (requires { &T::saves; })
      return op_.saves(array);
    else
      return Op::saves(array, tracked);
  }
  Rounding rounding(Inputs inputs) const override {
    if constexpr (requires { &T::rounding; })
      return op_.rounding(inputs);
    else
      return Op::rounding(inputs);
  }
  double flops(DescSpan inputs, DescSpan outputs) const override {
    if constexpr (requires { &T::flops; })
      return op_.flops(inputs, outputs);
    else
      return Op::flops(inputs, outputs);
  }

 private:
  static constexpr bool views = requires { &T::view; };
  static constexpr bool differentiable = requires { &T::gradient; };

  static std::shared_ptr<Op> share(Op* op) { return std::shared_ptr<Op>(op); }

  void list_fields(Field* fields) const override {
    constexpr size_t count = decltype(collect_fields(op_, fields))::value;
    static_assert(count == T::names.attributes.size(), "name every member in names.attributes");
    static_assert(count <= max_fields);
    collect_fields(op_, fields);
  }

  // Fields point at it for reading and, through `set` alone, for writing.
  mutable T op_;
};

template <class T>
const T* Op::as() const {
  return is(T::names) ? &static_cast<const OpOf<T>*>(this)->get() : nullptr;
}

/// An operator on the heap, as graphs hold them.
template <class T>
OpPointer make_op(const T& op) {
  return OpOf<T>(op).clone();
}

/// Checks the number of inputs, adds the absent ones, and runs `infer`. Errors name the operator.
Descs infer_outputs(const Op& op, Descs& inputs);

}  // namespace tenon
