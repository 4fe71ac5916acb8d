#include "ops/grid_sample.hpp"

#include "core/function_ref.hpp"
#include "ops/checks.hpp"
#include "ops/grid_taps.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// Visits each tap of each output, with the row-major positions of what it connects.
void for_each_product(const Values& x, const Values& grid, const GridSampleOptions& options,
                      FunctionRef<void(const GridTap&, int64_t x, int64_t grid, int64_t y)> visit) {
  const GridGeometry g(x.shape, grid.shape);
  for (int64_t point = 0; point < g.images * g.points; ++point) {
    const int64_t first_plane = point / g.points * g.channels;
    for_each_tap(&grid[point * g.axes], g.sizes, options, [&](const GridTap& tap) {
      for (int64_t plane = first_plane; plane < first_plane + g.channels; ++plane) {
        visit(tap, plane * g.pixels + tap.pixel, point * g.axes,
              plane * g.points + point % g.points);
      }
    });
  }
}

}  // namespace

GridGeometry::GridGeometry(const Shape& x, const Shape& grid)
    : images(x[0]),
      channels(x[1]),
      sizes(x.slice(2)),
      axes(std::ssize(sizes)),
      pixels(sizes.product()),
      points(grid.slice(1, grid.size() - 1).product()) {}

Descs GridSample::infer(DescSpan in) const {
  const Shape& x = in[0].shape;
  const Shape& grid = in[1].shape;
  require_floating(in[0], "x");
  require_same_dtype(in[1], "grid", in[0], "x");
  require_rank(in[0], "x", 3, 5);
  const int64_t axes = std::ssize(x) - 2;
  require(grid.size() == x.size() && grid[0] == x[0] && grid.back() == axes, "x ", x,
          " needs a grid of rank ", x.size(), " with ", x[0], " images and ", axes,
          " coordinates per point, but grid has shape ", grid);
  require(x.slice(2).product() > 0, "x ", x, " has no pixels to sample");
  return {Desc(x.slice(0, 2).joined(grid.slice(1, grid.size() - 1)), in[0].dtype)};
}

void GridSample::reference(Inputs in, Outputs out) const {
  for_each_product(in[0], in[1], options,
                   [&](const GridTap& tap, int64_t x, int64_t /*grid*/, int64_t y) {
                     out[0][y] += tap.weight * in[0][x];
                   });
}

Arrays GridSample::gradient(const GradientArgs& args) const {
  const auto request = [&](size_t i) { return args.wanted[i] ? Request::write : Request::skip; };
  return apply_all(GridSampleBackward{options},
                   {args.output_gradients[0], args.inputs[0], args.inputs[1]},
                   {request(0), request(1)});
}

Rounding GridSample::rounding(Inputs in) const {
  const double taps = options.mode == Interpolation::cubic ? 4 : 2;
  return {std::pow(taps, in[0].rank() - 2), largest_magnitude(in[0])};
}

Descs GridSampleBackward::infer(DescSpan in) const {
  require_shape(in[0], "dy", GridSample{options}.infer(in.subspan(1))[0].shape);
  require_same_dtype(in[0], "dy", in[1], "x");
  return {Desc(in[1].shape, in[1].dtype), Desc(in[2].shape, in[2].dtype)};
}

void GridSampleBackward::reference(Inputs in, Outputs out) const {
  for_each_product(in[1], in[2], options,
                   [&](const GridTap& tap, int64_t x, int64_t grid, int64_t y) {
                     out[0][x] += tap.weight * in[0][y];
                     for (int64_t i = 0; i < in[2].shape.back(); ++i) {
                       out[1][grid + i] += tap.slopes[i] * in[1][x] * in[0][y];
                     }
                   });
}

Rounding GridSampleBackward::rounding(Inputs in) const {
  const GridGeometry g(in[1].shape, in[2].shape);
  const double terms = static_cast<double>(std::max(g.points, g.channels));
  return Rounding::of_products(terms * GridSample{options}.rounding(in.subspan(1)).terms, in[1],
                               in[0]);
}

NDArray grid_sample(const NDArray& x, const NDArray& grid, const GridSampleOptions& options,
                    const Output& out) {
  return apply(GridSample{options}, {x, grid}, out);
}

}  // namespace tenon
