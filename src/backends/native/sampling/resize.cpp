#include "ops/resize.hpp"

#include <algorithm>

#include "backends/native/sampling/resize_loops.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "core/elements.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

ResizeAxis unchanged_axis(int64_t size, int64_t stride) {
  ResizeAxis axis{.starts = {0}, .width = 1};
  for (int64_t i = 0; i < size; ++i) {
    axis.taps.push_back({i * stride, 1});
    axis.starts.push_back(i + 1);
  }
  return axis;
}

ResizeAxis resized_axis(const ResizeTable& table, int64_t stride) {
  ResizeAxis axis{.starts = table.starts};
  for (const auto [index, weight] : table.taps) axis.taps.push_back({index * stride, weight});
  if (table.width() * table.outputs() == table.starts.back()) axis.width = table.width();
  return axis;
}

/// `x` is dense, with its axes in `order` from slowest to fastest.
ResizePlan make_resize_plan(const Desc& x, const Dims& order,
                            const std::vector<ResizeTable>& tables) {
  ResizePlan plan;
  bool has_last = false;
  for (size_t place = order.size(); place-- > 0;) {
    const size_t axis = order[place];
    const auto table = std::ranges::find(tables, axis, &ResizeTable::axis);
    const int64_t stride = x.layout.strides[axis];
    if (has_last) {
      plan.outer.insert(plan.outer.begin(), table == tables.end()
                                                ? unchanged_axis(x.shape[axis], stride)
                                                : resized_axis(*table, stride));
      continue;
    }
    plan.input_line *= x.shape[axis];
    has_last = table != tables.end();
    if (has_last)
      plan.last = resized_axis(*table, stride);
    else
      plan.inner *= x.shape[axis];
  }
  if (!has_last) plan.last = unchanged_axis(1, 0);
  return plan;
}

Kernel resize_kernel(const std::vector<ResizeTable>& tables, double fill, const Call& call) {
  const Desc& given = call.inputs[0];
  const bool only_picks = std::ranges::all_of(tables, [](const ResizeTable& table) {
    return table.width() == 1 && table.starts.back() == table.outputs() &&
           std::ranges::count(table.taps, 1.0, &ResizeTable::Tap::weight) == table.outputs();
  });
  const ResizeLoop loop =
      only_picks ? picking_loop(given.dtype) : blending_loop(call.require_reals());
  const Dims order = given.layout.is_blocked()
                         ? given.with(Layout::channels_last(given.shape)).axis_order()
                         : given.axis_order();
  Kernel kernel = call.row_major_kernel("resize");
  kernel.inputs[0].desc.layout = Layout::ordered(given.shape, order);
  kernel.outputs[0].desc.layout = Layout::ordered(call.outputs[0].shape, order);

  ResizePlan plan = make_resize_plan(kernel.inputs[0].desc, order, tables);
  plan.fill = fill;
  const int64_t lines = call.outputs[0].size() / (plan.last.size() * plan.inner);
  const int threads = threads_for(call, per_element * 2 * call.largest_size());
  const int64_t line = tables.size() > 1 ? round_up(plan.input_line, 16) : 0;
  kernel.scratch_bytes = threads * line * size_of(given.dtype);
  const auto bytes_of = [](const ResizeAxis& axis) {
    return axis.taps.size() * sizeof(ResizeAxis::Tap) + axis.starts.size() * sizeof(int64_t);
  };
  kernel.held_bytes = bytes_of(plan.last);
  for (const ResizeAxis& axis : plan.outer) kernel.held_bytes += bytes_of(axis);
  kernel.run = [=, plan = std::move(plan), dtype = given.dtype](const Buffers& buffers) {
    share_out(threads, lines, [&](int thread, Share share) {
      loop(plan, buffers.inputs[0], buffers.outputs[0],
           advanced(buffers.scratch, thread * line, dtype), share);
    });
  };
  return kernel;
}

Kernel prepare_resize(const Resize& op, const Call& call) {
  const ResizeGeometry geometry(call.inputs[0].shape, op.options);
  return resize_kernel(geometry.tables(op.options, false), op.options.crop.fill, call);
}

Kernel prepare_resize_backward(const ResizeBackward& op, const Call& call) {
  return resize_kernel(ResizeGeometry(op.x_shape, op.options).tables(op.options, true), 0, call);
}

}  // namespace

void implement_resize(Registry& registry) {
  registry.implement(Backend::native, prepare_resize);
  registry.implement(Backend::native, prepare_resize_backward);
}

}  // namespace tenon::native
