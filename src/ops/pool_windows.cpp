#include "ops/pool_windows.hpp"

#include "core/shapes.hpp"

namespace tenon {

void for_each_window(const PoolGeometry& geometry, FunctionRef<void(const Pooled&)> visit) {
  const Dims strides = row_major_strides(geometry.input_shape());
  Pooled window{};
  for_each_index(geometry.output_shape(), [&](const Dims& at, int64_t y) {
    int64_t corner = at[0] * strides[0] + at[1] * strides[1];
    Dims counts;
    Dims steps;
    window.y = y;
    window.divisor = 1;
    for (size_t axis = 0; axis < geometry.rank(); ++axis) {
      const PoolSpan span = geometry.span(axis, at[axis + 2]);
      corner += span.first * strides[axis + 2];
      counts.push_back(span.count);
      steps.push_back(span.count > 1 ? geometry.dilation(axis) * strides[axis + 2] : 0);
      window.divisor *= static_cast<double>(span.divisor);
    }
    window.taps.clear();
    for_each_index(counts, [&](const Dims& tap, int64_t /*position*/) {
      window.taps.push_back(corner + offset_of(tap, steps));
    });
    visit(window);
  });
}

}  // namespace tenon
