#include "ops/concat.hpp"

#include <algorithm>

#include "backends/onednn/mapping.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

namespace tenon::onednn {
namespace {

/// Whether all parts have the blocks of the first, with none left partly empty.
bool has_common_blocks(const Descs& parts) {
  const Layout& first = parts[0].layout;
  return first.is_blocked() && std::ranges::all_of(parts, [&](const Desc& part) {
           return part.has_layout(
                      Layout::blocked(part.shape, first.block_size, first.block_axis)) &&
                  !part.is_padded();
         });
}

Kernel prepare_concat(const Concat& op, const Call& call) {
  const Desc& y = call.outputs[0];
  require_fast_floats(y.dtype);
  decline_unless(call.inputs.size() < DNNL_ARG_MULTIPLE_DST - DNNL_ARG_MULTIPLE_SRC,
                 "takes fewer parts");
  decline_unless(!call.given[0] || y.is_dense() || y.layout.is_blocked(),
                 "cannot write into a strided array");
  const bool is_blocked = has_common_blocks(call.inputs);
  const Layout& blocks = call.inputs[0].layout;
  const Dims order = Concat::common_order(call.inputs);
  const auto layout_for = [&](const Shape& shape) {
    return is_blocked ? Layout::blocked(shape, blocks.block_size, blocks.block_axis)
                      : Layout::ordered(shape, order);
  };

  Mapping mapping(call);
  std::vector<MemoryDesc> parts;
  for (const Desc& part : call.inputs) {
    const Layout layout = layout_for(part.shape);
    const size_t index = parts.size();
    parts.push_back(describe(part.with(layout)));
    mapping.input(DNNL_ARG_MULTIPLE_SRC + static_cast<int>(index), index, parts.back(), layout);
  }
  const MemoryDesc whole = describe(y.with(layout_for(y.shape)));
  mapping.output(DNNL_ARG_DST, 0, whole, layout_for(y.shape));
  const ThreadGuard threads(one_or_all_threads(call, 4 * static_cast<double>(y.size())));
  const auto axis = static_cast<int>(normalize_axis(op.axis, y.rank()));
  return mapping.kernel(
      dnnl::concat::primitive_desc(engine(), whole, axis, parts, default_attributes()));
}

}  // namespace

void implement_concat(Registry& registry) { implement<Concat, prepare_concat>(registry); }

}  // namespace tenon::onednn
