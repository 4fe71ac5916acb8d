#include "backends/native/attention/problem.hpp"

#include "backends/native/simd/bf16.hpp"
#include "core/shapes.hpp"
#include "ops/matmul.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {

HeadStrides head_strides(const Desc& desc, const Shape& shape) {
  const Dims strides = broadcast_strides(desc.shape, desc.layout.strides, shape);
  return {strides[0], strides[1], strides[2], shape[3] == 1 ? 1 : strides[3]};
}

bool has_rows(const Desc& desc) { return !desc.layout.is_blocked() && matrix_of(desc).has_rows(); }

AttentionProblem::AttentionProblem(const AttentionGeometry& geometry, const Call& call,
                                   Kernel& kernel)
    : sizes(geometry) {
  is_bf16 = takes_bf16_data(call, kernel, {0, 1, 2});
  const size_t mask_index = call.inputs.size() - 1;
  // The backward call has one more input, dy, which comes first.
  const std::array all{&y, &query, &key, &value};
  for (size_t i = 0; i < mask_index; ++i) {
    Desc& desc = kernel.inputs[i].desc;
    if (has_rows(call.inputs[i])) desc = call.inputs[i];
    *all[all.size() - mask_index + i] = head_strides(desc, desc.shape);
  }
  if (const Desc& given = call.inputs[mask_index]) {
    Desc& desc = kernel.inputs[mask_index].desc;
    if (!given.layout.is_blocked() && given.dtype == desc.dtype) desc = given;
    mask = head_strides(desc, sizes.score_shape());
    mask_is_bool = desc.dtype == DType::boolean;
  }
  threads = threads_for(call, 1.0 * sizes.output_shape().product() * sizes.keys * 2);
}

void implement_attention(Registry& registry) {
  registry.implement(Backend::native, prepare_attention);
  registry.implement(Backend::native, prepare_attention_backward);
}

}  // namespace tenon::native
