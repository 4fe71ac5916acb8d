#include "ops/reduce.hpp"

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/sums.hpp"

namespace tenon::onednn {
namespace {

using Algorithm = dnnl::algorithm;

Kernel prepare_reduction(const Reduction& op, Algorithm algorithm, const Call& call) {
  const Desc x = familiar(call.inputs[0]);
  require_fast_floats(x.dtype);
  const int64_t terms = op.slice_shape(x.shape).product();
  decline_unless(terms > 1, "there is nothing to reduce");
  decline_unless(!x.layout.is_blocked(), "x is blocked");
  const bool compares = op.kind == Reduction::Kind::max || op.kind == Reduction::Kind::min;
  if (!compares) require_short_sums(terms, x.dtype, {lane_sums.in_f32, lane_sums.in_f32});

  const MemoryDesc source = describe(x);
  const MemoryDesc result = describe(op.kept_shape(x.shape), x.dtype);
  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, source, x.layout).needs_finite = compares;
  mapping.output(DNNL_ARG_DST, 0, result, Layout::row_major(call.outputs[0].shape));
  return mapping.kernel(dnnl::reduction::primitive_desc(engine(), algorithm, source, result, 0, 0,
                                                        default_attributes()));
}

template <class T, Algorithm A>
Kernel prepare(const T& op, const Call& call) {
  return prepare_reduction(op.reduction(), A, call);
}

}  // namespace

void implement_reductions(Registry& registry) {
  implement<Sum, prepare<Sum, Algorithm::reduction_sum>>(registry);
  implement<Mean, prepare<Mean, Algorithm::reduction_mean>>(registry);
  implement<Prod, prepare<Prod, Algorithm::reduction_mul>>(registry);
  implement<Max, prepare<Max, Algorithm::reduction_max>>(registry);
  implement<Min, prepare<Min, Algorithm::reduction_min>>(registry);
}

}  // namespace tenon::onednn
