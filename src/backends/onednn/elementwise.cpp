#include "ops/elementwise.hpp"

#include <algorithm>

#include "backends/onednn/mapping.hpp"
#include "core/shapes.hpp"

namespace tenon::onednn {
namespace {

struct Eltwise {
  std::string_view name;
  Algorithm forward;
  /// `undef` where there is no backward operator, or where oneDNN's overflows on finite input, as
  /// those of gelu_tanh and mish do from 1e13 on.
  Algorithm backward = Algorithm::undef;
  /// For an operator without attributes.
  float alpha = 0;
  float beta = 0;
};

constexpr Eltwise eltwise_table[] = {
    {"relu", Algorithm::eltwise_relu, Algorithm::eltwise_relu_use_dst_for_bwd},
    {"leaky_relu", Algorithm::eltwise_relu, Algorithm::eltwise_relu},
    {"elu", Algorithm::eltwise_elu, Algorithm::eltwise_elu},
    {"gelu", Algorithm::eltwise_gelu_erf, Algorithm::eltwise_gelu_erf},
    {"gelu_tanh", Algorithm::eltwise_gelu_tanh},
    {"silu", Algorithm::eltwise_swish, Algorithm::eltwise_swish, 1},
    {"sigmoid", Algorithm::eltwise_logistic, Algorithm::eltwise_logistic_use_dst_for_bwd},
    {"tanh", Algorithm::eltwise_tanh, Algorithm::eltwise_tanh_use_dst_for_bwd},
    {"softplus", Algorithm::eltwise_soft_relu, Algorithm::eltwise_soft_relu},
    {"mish", Algorithm::eltwise_mish},
    {"hard_sigmoid", Algorithm::eltwise_hardsigmoid, Algorithm::eltwise_hardsigmoid},
    {"hard_swish", Algorithm::eltwise_hardswish, Algorithm::eltwise_hardswish, 1.0F / 6, 0.5F},
    {"clip", Algorithm::eltwise_clip, Algorithm::eltwise_clip_v2},
    {"exp", Algorithm::eltwise_exp},
    {"log", Algorithm::eltwise_log},
    {"sqrt", Algorithm::eltwise_sqrt},
    {"abs", Algorithm::eltwise_abs},
    {"round", Algorithm::eltwise_round},
    {"reciprocal", Algorithm::eltwise_pow, Algorithm::undef, 1, -1},
    {"negative", Algorithm::eltwise_linear, Algorithm::undef, -1, -0.0F},
};

constexpr std::pair<std::string_view, Algorithm> binary_table[] = {
    {"add", Algorithm::binary_add},      {"subtract", Algorithm::binary_sub},
    {"multiply", Algorithm::binary_mul}, {"divide", Algorithm::binary_div},
    {"minimum", Algorithm::binary_min},  {"maximum", Algorithm::binary_max},
};

/// The layout of the first input that is no broadcast, without gaps.
Desc shared_layout(const Call& call) {
  const auto found = std::ranges::find_if_not(call.inputs, &Desc::overlaps_itself);
  const Desc& model = found != call.inputs.end() ? *found : call.inputs[0];
  require_fast_floats(model.dtype);
  const Layout& layout = model.layout;
  return model.with(layout.is_blocked()
                        ? Layout::blocked(model.shape, layout.block_size, layout.block_axis)
                        : model.dense_layout());
}

/// Arrays that lie alike are given to oneDNN as one axis, so that it takes every dense layout.
MemoryDesc describe_flat(const Desc& desc) { return describe(Shape{desc.span()}, desc.dtype); }

Kernel prepare_eltwise(const Eltwise& row, const Elementwise& op, const Call& call) {
  const Formula& formula = op.formula();
  const Desc desc = shared_layout(call);
  decline_unless(!desc.is_padded() || formula.real(op.origin<double>(desc.dtype)) == 0,
                 "it would write to the padding of the last block");
  decline_unless(row.name != "log" || desc.dtype == DType::bf16,
                 "its logarithm loses digits near 1");
  decline_unless(row.name != "exp" || dnnl::get_effective_cpu_isa() > dnnl::cpu_isa::avx,
                 "its exponential loses digits without fused multiply-add");
  const bool has_attributes = op.names().attributes.size() > 0;
  const float alpha = has_attributes ? static_cast<float>(op.alpha()) : row.alpha;
  const float beta = has_attributes ? static_cast<float>(op.beta()) : row.beta;
  decline_unless(row.name != "clip" || alpha <= beta, "the bounds cross");

  const MemoryDesc flat = describe_flat(desc);
  Mapping mapping(call);
  if (!formula.is_backward) {
    const bool may_drop_nan = call.relaxed_nan && (row.name == "relu" || row.name == "clip");
    mapping.input(DNNL_ARG_SRC, 0, flat, desc.layout).needs_finite = !may_drop_nan;
    mapping.output(DNNL_ARG_DST, 0, flat, desc.layout).in_place = {0};
    return mapping.kernel(dnnl::eltwise_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, row.forward, flat, flat, alpha, beta,
        default_attributes()));
  }
  const int saved = op.names().inputs[1] == "y" ? DNNL_ARG_DST : DNNL_ARG_SRC;
  mapping.input(DNNL_ARG_DIFF_DST, 0, flat, desc.layout).needs_finite = true;
  mapping.input(saved, 1, flat, desc.layout).needs_finite = true;
  mapping.output(DNNL_ARG_DIFF_SRC, 0, flat, desc.layout).in_place = {0};
  const dnnl::eltwise_forward::primitive_desc hint(engine(), dnnl::prop_kind::forward_training,
                                                   row.backward, flat, flat, alpha, beta);
  return mapping.kernel(dnnl::eltwise_backward::primitive_desc(
      engine(), row.backward, flat, flat, flat, alpha, beta, hint, default_attributes()));
}

/// Maps two operands, of which only the second may broadcast, and the output.
struct Pair {
  Pair(const Call& call, size_t full, int second_role, bool needs_finite) : mapping(call) {
    const Desc& given = call.inputs[full];
    require_fast_floats(given.dtype);
    decline_unless(given.shape == call.outputs[0].shape, "the first operand broadcasts");
    const Desc a = familiar(given);
    const Desc& b = call.inputs[1 - full];
    decline_unless(!a.is_padded(), "it could write to the padding of the last block");
    const bool alike = b.shape == a.shape;
    const Shape aligned = Shape::filled(a.rank() - b.rank(), 1).joined(b.shape);
    const Layout layout = alike ? a.layout : Layout::row_major(b.shape);
    first = alike ? describe_flat(a) : describe(a);
    second = alike ? first : describe(aligned, b.dtype);
    mapping.input(DNNL_ARG_SRC_0, full, first, a.layout).needs_finite = needs_finite;
    mapping.input(second_role, 1 - full, second, layout).needs_finite = needs_finite;
    KernelOutput& output = mapping.output(DNNL_ARG_DST, 0, first, a.layout);
    if (second_role == DNNL_ARG_SRC_1) output.in_place = {full};
  }

  Mapping mapping;
  MemoryDesc first;
  MemoryDesc second;
};

Kernel prepare_binary(Algorithm algorithm, const Call& call) {
  const bool commutes = algorithm != Algorithm::binary_sub && algorithm != Algorithm::binary_div;
  const bool compares = algorithm == Algorithm::binary_min || algorithm == Algorithm::binary_max;
  const size_t full = commutes && call.inputs[0].shape != call.outputs[0].shape ? 1 : 0;
  Pair pair(call, full, DNNL_ARG_SRC_1, compares);
  return pair.mapping.kernel(dnnl::binary::primitive_desc(
      engine(), algorithm, pair.first, pair.second, pair.first, default_attributes()));
}

Kernel prepare_prelu(const Op& /*op*/, const Call& call) {
  Pair pair(call, 0, DNNL_ARG_WEIGHTS, true);
  return pair.mapping.kernel(
      dnnl::prelu_forward::primitive_desc(engine(), dnnl::prop_kind::forward_inference, pair.first,
                                          pair.second, pair.first, default_attributes()));
}

Kernel prepare_sum(const AddN& /*op*/, const Call& call) {
  const Desc desc = shared_layout(call);
  const MemoryDesc flat = describe_flat(desc);
  const size_t terms = call.inputs.size();
  Mapping mapping(call);
  for (size_t i = 0; i < terms; ++i) {
    mapping.input(DNNL_ARG_MULTIPLE_SRC + static_cast<int>(i), i, flat, desc.layout);
  }
  mapping.output(DNNL_ARG_DST, 0, flat, desc.layout).in_place = {0};
  return mapping.kernel(dnnl::sum::primitive_desc(engine(), flat, std::vector<float>(terms, 1),
                                                  std::vector(terms, flat), default_attributes()));
}

template <class Prepare>
void offer(Registry& registry, std::string_view name, Prepare prepare) {
  registry.implement(name, {Backend::onednn, [prepare](const Op& op, const Call& call) {
                              return prepare_guarded(call, [&] { return prepare(op, call); });
                            }});
}

}  // namespace

void implement_elementwise(Registry& registry) {
  for (const Eltwise& row : eltwise_table) {
    const auto prepare = [&row](const Op& op, const Call& call) {
      return prepare_eltwise(row, *Elementwise::from(op), call);
    };
    offer(registry, row.name, prepare);
    if (row.backward != Algorithm::undef) offer(registry, text(row.name, "_backward"), prepare);
  }
  for (const auto& row : binary_table) {
    offer(registry, row.first,
          [&row](const Op& /*op*/, const Call& call) { return prepare_binary(row.second, call); });
  }
  offer(registry, "prelu", prepare_prelu);
  implement<AddN, prepare_sum>(registry);
}

}  // namespace tenon::onednn
