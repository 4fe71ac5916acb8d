#include "ops/positions.hpp"

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

int64_t OneHot::class_of(int64_t index) const {
  if (index >= -classes && index < classes) return index < 0 ? index + classes : index;
  require(options.allow_out_of_range, "index ", index, " is out of range for ", classes,
          " classes");
  return -1;
}

Descs OneHot::infer(DescSpan in) const {
  require_index_dtype(in[0], "indices");
  require(classes > 0, "classes must be positive, but is ", classes);
  Shape shape = in[0].shape;
  shape.insert(normalize_axis(options.axis, shape.size() + 1), classes);
  return {Desc(shape, options.dtype)};
}

void OneHot::reference(Inputs in, Outputs out) const {
  const Values& y = out[0];
  const int64_t inner = split_at(y.shape, normalize_axis(options.axis, y.rank())).inner;
  for (int64_t i = 0; i < in[0].size; ++i) {
    const int64_t hot = class_of(in[0].integer(i));
    if (hot < 0) continue;
    with_wide_type(
        y, [&]<class T>() { y.as<T>()[(i / inner * classes + hot) * inner + i % inner] = 1; });
  }
}

Descs NonZero::infer(DescSpan in) const {
  return {Desc({static_cast<int64_t>(in[0].rank()), in[0].size()}, DType::i64),
          Desc({}, DType::i64)};
}

void NonZero::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  int64_t& count = out[1].integer(0);
  for_each_index(x.shape, [&](const Dims& index, int64_t position) {
    if (x.number(position) == 0) return;
    for (int64_t axis = 0; axis < std::ssize(index); ++axis) {
      out[0].integer(axis * x.size + count) = index[axis];
    }
    ++count;
  });
}

NDArray one_hot(const NDArray& indices, int64_t classes, const OneHotOptions& options,
                const Output& out) {
  return apply(OneHot{classes, options}, {indices}, out);
}

NDArray nonzero(const NDArray& x) {
  const Arrays found = apply_all(NonZero{}, {x});
  return slice(found[0], 1, 0, found[1].item<int64_t>()).copy();
}

}  // namespace tenon
