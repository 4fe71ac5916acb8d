#include "ops/rearrange.hpp"

#include <algorithm>
#include <cstring>

#include "backends/native/movement/layouts.hpp"
#include "core/copy.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

template <class Op>
Kernel prepare_blocks(const Op& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("pixel_blocks");
  const Desc x = kernel.inputs[0].desc = made_dense(call.inputs[0]);
  Desc& y = kernel.outputs[0].desc;
  y.layout = Layout::ordered(y.shape, order_of(x));
  constexpr bool widens = std::is_same_v<Op, DepthToSpace>;
  const Desc from = widens ? op.blocks.split_deep(x) : op.blocks.split_wide(x);
  const Desc to = widens ? op.blocks.split_wide(y) : op.blocks.split_deep(y);
  kernel.run = [from, to](const Buffers& buffers) {
    copy_elements(from, buffers.inputs[0], to, buffers.outputs[0]);
  };
  return kernel;
}

Kernel prepare_triangle(const Triangle& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t columns = x.shape.back();
  // The first column after the zeros of row 0, or after its kept elements.
  const int64_t edge = std::clamp(op.diagonal, -rows, columns) + (op.upper ? 0 : 1);
  Kernel kernel = call.row_major_kernel("triangle");
  kernel.outputs[0].in_place = {0};
  kernel.run = [rows, columns, edge, upper = op.upper, all_rows = x.size() / columns,
                width = size_of(x.dtype)](const Buffers& buffers) {
    parallel_for(all_rows, grain_for(columns), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const size_t left = std::clamp<int64_t>(row % rows + edge, 0, columns) * width;
        const size_t right = columns * width - left;
        const char* from = buffers.in<char>(0) + row * columns * width;
        char* to = buffers.out<char>() + row * columns * width;
        if (upper)
          std::memmove(to + left, from + left, right);
        else
          std::memmove(to, from, left);
        std::memset(upper ? to : to + left, 0, upper ? left : right);
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_rearrange(Registry& registry) {
  registry.implement(Backend::native, prepare_blocks<DepthToSpace>);
  registry.implement(Backend::native, prepare_blocks<SpaceToDepth>);
  registry.implement(Backend::native, prepare_triangle);
}

}  // namespace tenon::native
