#include "ops/window.hpp"

#include "core/errors.hpp"
#include "core/shapes.hpp"

namespace tenon {

Dims per_axis(const Dims& values, size_t rank, int64_t fallback, int64_t least,
              std::string_view name) {
  if (values.empty()) return Dims::filled(rank, fallback);
  require(values.size() == 1 || values.size() == rank, name, " ", values,
          " must have one value, or one for each of the ", rank, " spatial axes");
  for (const int64_t value : values) {
    require(value >= least, name, " must be at least ", least, ", but is ", values);
  }
  return values.size() == rank ? values : Dims::filled(rank, values[0]);
}

Dims as_3d(const Dims& sizes, int64_t fill) {
  return Dims::filled(3 - sizes.size(), fill).joined(sizes);
}

Window Window::make(const Dims& kernel, const Dims& stride, const Dims& padding,
                    const Dims& padding_end, const Dims& dilation) {
  const size_t rank = kernel.size();
  return {per_axis(kernel, rank, 1, 1, "the kernel size"), per_axis(stride, rank, 1, 1, "stride"),
          per_axis(padding, rank, 0, 0, "padding"),
          per_axis(padding_end.empty() ? padding : padding_end, rank, 0, 0, "padding_end"),
          per_axis(dilation, rank, 1, 1, "dilation")};
}

int64_t Window::reach(size_t axis) const {
  return checked_add(checked_multiply(kernel[axis] - 1, dilation[axis]), 1);
}

Dims Window::output_size(const Dims& input) const {
  Dims output;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t padded = checked_add(checked_add(input[axis], padding[axis]), padding_end[axis]);
    require(padded >= reach(axis), "the kernel ", kernel, " with dilation ", dilation,
            " is larger than the input ", input, " with padding ", padding, " and ", padding_end);
    output.push_back((padded - reach(axis)) / stride[axis] + 1);
  }
  return output;
}

Window Window::as_3d() const {
  return {tenon::as_3d(kernel), tenon::as_3d(stride), tenon::as_3d(padding, 0),
          tenon::as_3d(padding_end, 0), tenon::as_3d(dilation)};
}

}  // namespace tenon
