#include "runtime/operator/copy_op.hpp"

#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

Layout Copy::layout_for(const Desc& x) const {
  if (!layout.strides.empty()) return layout;
  return x.layout.is_blocked() ? Layout::row_major(x.shape) : x.dense_layout();
}

Descs Copy::infer(DescSpan in) const {
  const Layout wanted = layout_for(in[0]);
  validate_layout(wanted, in[0].shape);
  return {Desc(in[0].shape, dtype).with(wanted)};
}

void Copy::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < out[0].size; ++i) {
    if (out[0].is_real()) {
      out[0][i] = in[0].number(i);
    } else if (!in[0].is_real()) {
      out[0].integer(i) = in[0].integer(i);
    } else {
      out[0].integer(i) = with_element_type(
          dtype, [&]<class T>() { return convert<int64_t>(convert<T>(in[0][i])); });
    }
  }
}

Arrays Copy::gradient(const GradientArgs& args) const {
  return {args.output_gradients[0].astype(args.input_descs[0].dtype)};
}

NDArray NDArray::copy() const {
  // A trace chooses the layouts itself, and strides would fix open sizes.
  const bool is_traced = current_tracer() != nullptr && !inside(*this).storage;
  return apply(Copy{dtype(), is_traced ? Layout{} : Layout::row_major(shape())}, {*this});
}

NDArray NDArray::astype(DType wanted) const {
  return wanted == dtype() ? *this : apply(Copy{wanted}, {*this});
}

NDArray NDArray::to_layout(const Layout& wanted) const {
  validate_layout(wanted, shape());
  return has_layout(wanted) ? *this : apply(Copy{dtype(), wanted}, {*this});
}

void NDArray::copy_from(const NDArray& source) {
  require(broadcasts_to(source.shape(), shape()), "copy_from: the source ", source.shape(),
          " does not broadcast to ", shape());
  apply(Copy{dtype()}, {source.shape() == shape() ? source : broadcast_to(source, shape())}, *this);
}

void NDArray::fill(double value) { copy_from(full({}, value, dtype())); }

}  // namespace tenon
