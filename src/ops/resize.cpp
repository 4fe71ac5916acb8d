#include "ops/resize.hpp"

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

using Tables = std::vector<ResizeTable>;

/// Each output is a sum over every choice of one tap per table.
void resample(const Tables& tables, const Values& from, const Values& to, double fill) {
  if (from.size == 0) return;
  const Dims strides = row_major_strides(from.shape);
  for_each_index(to.shape, [&](const Dims& at, int64_t position) {
    Dims counts;
    for (const ResizeTable& table : tables) {
      counts.push_back(table.starts[at[table.axis] + 1] - table.starts[at[table.axis]]);
    }
    if (counts.product() == 0) {
      if (to.is_real())
        to[position] = fill;
      else
        to.integer(position) = with_element_type(
            to.dtype, [&]<class T>() { return convert<int64_t>(convert<T>(fill)); });
    }
    for_each_index(counts, [&](const Dims& choice, int64_t /*number*/) {
      Dims source = at;
      double weight = 1;
      for (size_t i = 0; i < tables.size(); ++i) {
        const ResizeTable& table = tables[i];
        const ResizeTable::Tap& tap = table.taps[table.starts[at[table.axis]] + choice[i]];
        source[table.axis] = tap.index;
        weight *= tap.weight;
      }
      if (to.is_real())
        to[position] += weight * from[offset_of(source, strides)];
      else
        to.copy(position, from, offset_of(source, strides));
    });
  });
}

Rounding rounding_of(const Tables& tables, const Values& from) {
  double terms = 1;
  for (const ResizeTable& table : tables) terms *= static_cast<double>(table.width());
  return terms > 1 ? Rounding::of_sum(terms, from) : Rounding{};
}

}  // namespace

Descs Resize::infer(DescSpan in) const {
  if (options.mode != Interpolation::nearest) require_floating(in[0], "x");
  return {Desc(ResizeGeometry(in[0].shape, options).output, in[0].dtype)};
}

void Resize::reference(Inputs in, Outputs out) const {
  const Tables tables = ResizeGeometry(in[0].shape, options).tables(options, false);
  resample(tables, in[0], out[0], options.crop.fill);
}

Arrays Resize::gradient(const GradientArgs& args) const {
  return {resize_backward(args.output_gradients[0], args.input_descs[0].shape, options)};
}

Rounding Resize::rounding(Inputs in) const {
  return rounding_of(ResizeGeometry(in[0].shape, options).tables(options, false), in[0]);
}

Descs ResizeBackward::infer(DescSpan in) const {
  require_floating(in[0], "dy");
  require_shape(in[0], "dy", ResizeGeometry(x_shape, options).output);
  return {Desc(x_shape, in[0].dtype)};
}

void ResizeBackward::reference(Inputs in, Outputs out) const {
  resample(ResizeGeometry(x_shape, options).tables(options, true), in[0], out[0], 0);
}

Rounding ResizeBackward::rounding(Inputs in) const {
  return rounding_of(ResizeGeometry(x_shape, options).tables(options, true), in[0]);
}

NDArray resize(const NDArray& x, const ResizeOptions& options, const Output& out) {
  return apply(Resize{options}, {x}, out);
}

NDArray sized::resize(const NDArray& x, const Sizes& size, const ResizeOptions& options) {
  OpOf<Resize> op({options});
  op.set_sizes("size", size);
  return dispatch_one(op, {x});
}

NDArray upsample(const NDArray& x, double scale, Interpolation mode, const Output& out) {
  return resize(x, {.scale = {scale}, .mode = mode}, out);
}

NDArray resize_backward(const NDArray& dy, const Shape& x_shape, const ResizeOptions& options,
                        const Output& out) {
  return apply(ResizeBackward{x_shape, options}, {dy}, out);
}

}  // namespace tenon
