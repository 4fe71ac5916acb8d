#include "tenon/ops/fill.hpp"

#include <algorithm>
#include <cmath>

#include "core/array.hpp"
#include "functions/helpers.hpp"
#include "ops/operands.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"

namespace tenon {

NDArray full_like(const NDArray& x, const Operand& value, std::optional<DType> dtype) {
  return under_name("full_like", [&] {
    const DType wanted = dtype.value_or(x.dtype());
    const NDArray element = detail::Operands::array_of(value, empty({}, wanted)).astype(wanted);
    // A traced function may write only to what follows from its inputs.
    if (is_traced(x)) return where(zeros({}, DType::boolean), x.detach().astype(wanted), element);
    return sized::broadcast_to(element, sized::shape(x)).copy();
  });
}

NDArray zeros_like(const NDArray& x, std::optional<DType> dtype) { return full_like(x, 0, dtype); }

NDArray ones_like(const NDArray& x, std::optional<DType> dtype) { return full_like(x, 1, dtype); }

NDArray empty_like(const NDArray& x, std::optional<DType> dtype) {
  return under_name("empty_like", [&] {
    return is_traced(x) ? zeros_like(x, dtype) : empty(x.shape(), dtype.value_or(x.dtype()));
  });
}

NDArray eye(int64_t rows, const EyeOptions& options) {
  return under_name("eye", [&] {
    const int64_t columns = options.columns.value_or(rows);
    const NDArray matrix = zeros({rows, columns}, options.dtype);
    const int64_t offset = std::clamp(options.diagonal, -rows, columns);
    with_element_type(options.dtype, [&]<class T>() {
      T* const elements = static_cast<T*>(elements_of(matrix).data);
      for (int64_t row = std::max<int64_t>(-offset, 0); row < std::min(rows, columns - offset);
           ++row)
        elements[row * (columns + 1) + offset] = convert<T>(1.0);
    });
    return NDArray(matrix);
  });
}

NDArray linspace(double start, double stop, int64_t count, const LinspaceOptions& options) {
  return under_name("linspace", [&] {
    require(count >= 0, "count must be 0 or more, but is ", count);
    const auto steps = static_cast<double>(options.endpoint ? count - 1 : count);
    const double step =
        std::isinf(stop - start) ? stop / steps - start / steps : (stop - start) / steps;
    const NDArray values = progression(start, step, count, DType::f64);
    auto* const elements = static_cast<double*>(elements_of(values).data);
    if (count > 0 && options.endpoint) elements[count - 1] = stop;
    if (count > 0) elements[0] = start;
    return values.astype(options.dtype);
  });
}

Arrays meshgrid(const Arrays& vectors, GridOrder indexing) {
  return under_name("meshgrid", [&] {
    const bool swaps = indexing == GridOrder::xy && vectors.size() > 1;
    const auto axis_of = [&](size_t i) { return swaps && i < 2 ? 1 - i : i; };
    sized::Sizes shape(vectors.size());
    for (size_t i = 0; i < vectors.size(); ++i) {
      if (vectors[i].rank() > 1)
        fail("array ", i, " must be a vector, but is ", vectors[i].shape());
      shape[axis_of(i)] = sized::size(vectors[i]);
    }
    Arrays grids;
    for (size_t i = 0; i < vectors.size(); ++i) {
      sized::Sizes upright(vectors.size(), 1);
      upright[axis_of(i)] = shape[axis_of(i)];
      grids.push_back(sized::broadcast_to(sized::reshape(vectors[i], upright), shape));
    }
    return grids;
  });
}

}  // namespace tenon
