#include "ops/concat.hpp"

#include <algorithm>

#include "core/array.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

Descs Concat::infer(DescSpan in) const {
  for (size_t i = 0; i < in.size(); ++i) require(in[i].present, "part ", i, " is undefined");
  const size_t along = normalize_axis(axis, in[0].rank());
  Shape shape = in[0].shape;
  for (size_t i = 1; i < in.size(); ++i) {
    if (in[i].dtype != in[0].dtype) require_same_dtype(in[i], text("part ", i), in[0], "part 0");
    Shape others = in[i].shape;
    if (others.size() == shape.size()) others[along] = shape[along];
    require(others == shape, "part ", i, " has shape ", in[i].shape, " and part 0 has ",
            in[0].shape, ", but they may differ only along axis ", along);
    shape[along] = checked_add(shape[along], in[i].shape[along]);
  }
  return {Desc(shape, in[0].dtype)};
}

void Concat::reference(Inputs in, Outputs out) const {
  const size_t along = normalize_axis(axis, out[0].rank());
  const Dims strides = row_major_strides(out[0].shape);
  int64_t start = 0;
  for (const Values& part : in) {
    for_each_index(part.shape, [&](const Dims& index, int64_t position) {
      out[0].copy(start + offset_of(index, strides), part, position);
    });
    start += part.shape[along] * strides[along];
  }
}

Arrays Concat::gradient(const GradientArgs& args) const {
  std::vector<int64_t> sizes;
  for (const Desc& part : args.input_descs) {
    sizes.push_back(part.shape[normalize_axis(axis, part.rank())]);
  }
  return split(args.output_gradients[0], sizes, axis);
}

Dims Concat::common_order(DescSpan parts) {
  const Desc& largest = *std::ranges::max_element(parts, {}, &Desc::size);
  const Dims row_major = all_axes(largest.rank());
  Dims channels_last = row_major;
  if (largest.rank() > 2) {
    std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  }
  // An axis of size 1 fits any order, so a part may count for several.
  const auto votes = [&](const Dims& order) {
    int64_t elements = 0;
    for (const Desc& part : parts) {
      const Layout lies =
          part.layout.is_blocked() ? Layout::channels_last(part.shape) : part.dense_layout();
      if (part.with(lies).has_layout(Layout::ordered(part.shape, order))) elements += part.size();
    }
    return elements;
  };
  const std::array orders{row_major, channels_last, largest.axis_order()};
  return *std::ranges::max_element(orders, {}, votes);
}

NDArray concat(const Arrays& arrays, int64_t axis, const Output& out) {
  require(!arrays.empty(), "concat: needs at least one part");
  const auto is_empty = [](const NDArray& part) {
    return part.defined() && sized::size(part) == 0;
  };
  if (std::ranges::none_of(arrays, is_empty) || std::ranges::all_of(arrays, is_empty)) {
    return apply(Concat{axis}, arrays, out);
  }

  // An empty part would leave the whole call to the reference: check it, then drop it.
  if (current_tracer() != nullptr) {
    apply(Concat{axis}, arrays);
  } else {
    Descs descs;
    for (const NDArray& part : arrays) descs.push_back(desc_of(part));
    infer_outputs(OpOf<Concat>({axis}), descs);
  }
  Arrays filled = arrays;
  std::erase_if(filled, is_empty);
  return apply(Concat{axis}, filled, out);
}

NDArray stack(const Arrays& arrays, int64_t axis, const Output& out) {
  try {
    require(!arrays.empty(), "needs at least one part");
    Arrays slices;
    for (const NDArray& part : arrays) {
      require(sized::shape(part) == sized::shape(arrays[0]), "part ", slices.size(), " has shape ",
              sample_shape(part), ", but part 0 has ", sample_shape(arrays[0]));
      slices.push_back(unsqueeze(part, {axis}));
    }
    return apply(Concat{axis}, slices, out);
  } catch (...) {
    rethrow_within("stack");
  }
}

}  // namespace tenon
