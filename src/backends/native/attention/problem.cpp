#include "backends/native/attention/problem.hpp"

#include "core/elements.hpp"
#include "ops/matmul.hpp"

namespace tenon::native {

namespace {

/// Asks for each mask as it lies, unless it is blocked or holds halves.
Descs place_masks(const Call& call, size_t first, Kernel& kernel) {
  Descs masks;
  for (size_t i = first; i + 1 < call.inputs.size(); ++i) {
    const Desc& given = call.inputs[i];
    Desc& desc = kernel.inputs[i].desc;
    if (given && is_half(given.dtype))
      desc.dtype = DType::f32;
    else if (!given.layout.is_blocked())
      desc = given;
    masks.push_back(desc);
  }
  return masks;
}

}  // namespace

bool has_rows(const Desc& desc) { return !desc.layout.is_blocked() && matrix_of(desc).has_rows(); }

AttentionProblem::AttentionProblem(const AttentionGeometry& geometry, const Call& call,
                                   Kernel& kernel, size_t mask_index)
    : ScoreRule(geometry, place_masks(call, mask_index, kernel)),
      dtype(call.inputs[0].dtype),
      draw(call.inputs.size() - 1) {
  const std::array all{&y, &query, &key, &value};
  for (size_t i = 0; i < mask_index; ++i) {
    Desc& desc = kernel.inputs[i].desc;
    if (has_rows(call.inputs[i])) desc = call.inputs[i];
    *all[all.size() - mask_index + i] = HeadStrides(desc, desc.shape);
  }
  threads = threads_for(call, 1.0 * sizes.output_shape().product() * sizes.keys * 2);
}

HeadStrides place_result(const Call& call, Kernel& kernel) {
  Desc& y = kernel.outputs[0].desc;
  const bool as_given = call.given[0] && has_rows(call.outputs[0]);
  y.layout = as_given ? call.outputs[0].layout : Layout::ordered(y.shape, {0, 2, 1, 3});
  return {y, y.shape};
}

void implement_attention(Registry& registry) {
  offer_forward<prepare_tiled_attention>(registry, {});
  offer_forward<prepare_few_queries>(registry, "few queries");
  implement_blocked_attention(registry);
  implement_attention_backward(registry);
}

}  // namespace tenon::native
