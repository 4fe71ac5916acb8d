#include "ops/elementwise.hpp"

#include <cstring>

#include "backends/native/elementwise/broadcast_walk.hpp"
#include "backends/native/elementwise/stretch_loop.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

Kernel prepare_formula(const Op& given, const Call& call) {
  const Elementwise& op = *Elementwise::from(given);
  const DType dtype = call.inputs.back().dtype;
  const StretchLoop loop(op.name(), dtype);
  const Point<double> real = op.origin<double>(dtype);
  const Point<AnyInteger> whole = op.origin<AnyInteger>(dtype);
  Kernel kernel = call.as_given_kernel("vector");
  kernel.run = [=, walk = BroadcastWalk(call, kernel)](const Buffers& buffers) {
    walk.run(buffers, loop.cost(), [&](Stretch& stretch) {
      stretch.alpha = {real.alpha, static_cast<int64_t>(whole.alpha)};
      stretch.beta = {real.beta, static_cast<int64_t>(whole.beta)};
      loop(stretch);
    });
  };
  return kernel;
}

Kernel prepare_add_n(const AddN& /*op*/, const Call& call) {
  const Desc desc = call.outputs[0].with(result_layout(call));
  decline_unless(!is_half(desc.dtype) || call.inputs.size() <= 2, "partial sums in ", desc.dtype,
                 " would lose digits");
  const StretchLoop add("add", desc.dtype);
  Kernel kernel = call.as_given_kernel("vector");
  kernel.outputs[0].desc = desc;
  const size_t terms = call.inputs.size();
  for (size_t i = 0; i < terms; ++i) {
    kernel.inputs[i].desc = desc;
    kernel.outputs[0].in_place.push_back(i);
  }
  kernel.run = [add, terms, dtype = desc.dtype, size = desc.span()](const Buffers& buffers) {
    parallel_for(size, grain_for(add.cost() * terms), [&](int64_t begin, int64_t end) {
      // Partial sums stay in the tile, since the output may be any of the inputs.
      constexpr int64_t tile_elements = 512;
      alignas(64) std::byte tile[tile_elements * sizeof(uint64_t)];
      for (int64_t at = begin; at < end; at += tile_elements) {
        void* out = advanced(buffers.outputs[0], at, dtype);
        Stretch stretch{.in = {advanced(buffers.inputs[0], at, dtype)},
                        .count = std::min(tile_elements, end - at)};
        if (terms == 1) std::memmove(out, stretch.in[0], stretch.count * size_of(dtype));
        for (size_t i = 1; i < terms; ++i) {
          stretch.in[1] = advanced(buffers.inputs[i], at, dtype);
          stretch.out = i + 1 < terms ? tile : out;
          add(stretch);
          stretch.in[0] = tile;
        }
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_elementwise(Registry& registry) {
  for (const Formula* formula : formulas())
    registry.implement(formula->names.op, {Backend::native, prepare_formula});
  registry.implement<AddN>(Backend::native, prepare_add_n);
}

}  // namespace tenon::native
