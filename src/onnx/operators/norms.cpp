#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/norm.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr TypeChoice stash_type{"stash_type", is_floating};
constexpr NumberChoice norm_order{"p", 1, 2, 2};

// Statistics have at least the precision of f32, so only a wish for f64 changes anything.
Call in_stash_type(const Call& call) {
  const bool is_f64 = stash_type.of(call.node) == DType::f64;
  return call.with_each([&](const NDArray& x) { return is_f64 ? x.astype(DType::f64) : x; });
}

double epsilon_of(const Call& call) { return call.node.real("epsilon", 1e-5F); }

// The dtype in which statistics of x are kept.
DType wide_dtype(const NDArray& x) { return x.dtype() == DType::f64 ? DType::f64 : DType::f32; }

// Inputs from 1 on, which ONNX lets have other dtypes than x, in one that Tenon's norms take.
Arrays parameters_of(const Call& call, size_t count) {
  bool all_match = true;
  for (size_t input = 1; input <= count; ++input) {
    all_match = all_match && (!call.has(input) || call[input].dtype() == call[0].dtype());
  }
  Arrays parameters;
  for (size_t input = 1; input <= count; ++input) {
    const bool is_kept = all_match || !call.has(input);
    parameters.push_back(is_kept ? call.optional(input) : call[input].astype(wide_dtype(call[0])));
  }
  return parameters;
}

Arrays batch_norm_in_training(const Call& call, const NDArray& x, const Arrays& parameters) {
  const auto wide = [&](const NDArray& array) { return array.astype(wide_dtype(x)); };
  const BatchNormResult batch = batch_norm_training(
      wide(x), wide(parameters[0]), wide(parameters[1]), {}, {}, {.epsilon = epsilon_of(call)});
  const double momentum = call.node.real("momentum", 0.9F);
  const auto moved = [&](const NDArray& running, const NDArray& present) {
    const NDArray old = widened(running);
    return (old * momentum + present.astype(old.dtype()) * (1 - momentum)).astype(running.dtype());
  };
  return {sized::reshape(batch.y.astype(x.dtype()), sized::shape(call[0])),
          moved(call[3], batch.mean), moved(call[4], batch.variance)};
}

// As PyTorch does it: the running statistics move in place, the variance towards the unbiased one.
NDArray batch_norm_while_trained(const Call& call, const NDArray& x, const Arrays& parameters) {
  const NDArray y =
      batch_norm_training(
          x, parameters[0], parameters[1], parameters[2], parameters[3],
          {.epsilon = epsilon_of(call), .momentum = 1 - call.node.real("momentum", 0.9F)})
          .y;
  for (const size_t input : {3, 4}) {
    const NDArray& moved = parameters[input - 1];
    if (moved.dtype() != call[input].dtype()) NDArray(call[input]).copy_from(moved);
  }
  return y;
}

Arrays import_batch_norm(const Call& call) {
  const NDArray& x = call[0];
  Arrays parameters = parameters_of(call, 4);
  // A vector is one channel, and before opset 9 each element could be a channel of its own.
  NDArray shaped = x.rank() == 1 ? unsqueeze(x, {1}) : x;
  if (call.node.opset < 9 && !call.node.flag("spatial", true) && call[4].rank() > 1) {
    shaped = flatten(x);
    for (NDArray& parameter : parameters) parameter = reshape(parameter, {-1});
  }
  if (!call.node.training && call.node.flag("training_mode"))
    return batch_norm_in_training(call, shaped, parameters);
  const NDArray y = call.node.training.value_or(false)
                        ? batch_norm_while_trained(call, shaped, parameters)
                        : batch_norm(shaped, parameters[0], parameters[1], parameters[2],
                                     parameters[3], {.epsilon = epsilon_of(call)});
  Arrays results{y.rank() == x.rank() ? y : sized::reshape(y, sized::shape(x))};
  if (call.node.training) results.insert(results.end(), {call[3], call[4]});
  return results;
}

std::string refuse_old_training(const NodeAttributes& node) {
  return node.opset < 14 && node.named_outputs.has_any_from(1) ? "in training mode before opset 14"
                                                               : "";
}

NDArray import_instance_norm(const Call& call) {
  return instance_norm(call[0], call[1], call[2], {epsilon_of(call)});
}

NDArray normalise_groups(const Call& call) {
  const NDArray& x = call[0];
  const int64_t groups = call.node.integer("num_groups");
  // Before opset 21 scale and bias have one value per group.
  const auto per_channel = [&](const NDArray& values) {
    if (call.node.opset >= 21 || groups < 1 || values.size() != groups) return values;
    return reshape(broadcast_to(reshape(values, {groups, 1}), {groups, x.size(1) / groups}), {-1});
  };
  return group_norm(x, per_channel(call[1]), per_channel(call[2]), {groups, epsilon_of(call)});
}

NDArray import_group_norm(const Call& call) {
  return normalise_groups(in_stash_type(call)).astype(call[0].dtype());
}

// Scale and bias need only broadcast to x; if they are not of the normalised shape they come after.
template <class Norm>
NDArray normalise(const Call& call, const Norm& norm) {
  const NDArray& x = call[0];
  const int64_t axis = axis_index(call.node.integer("axis", -1), x.rank());
  const Sizes shape = part_of(sized::shape(x), axis);
  const LayerNormOptions options{axis, epsilon_of(call)};
  if (sized::shape(call[1]) == shape && (!call.has(2) || sized::shape(call[2]) == shape)) {
    const Arrays parameters = parameters_of(call, 2);
    return norm(x, parameters[0], parameters[1], options);
  }
  const auto spread = [&](size_t input) {
    return sized::broadcast_to(call[input].astype(wide_dtype(x)), sized::shape(x));
  };
  const NDArray scaled = norm(widened(x), {}, {}, options) * spread(1);
  return call.has(2) ? scaled + spread(2) : scaled;
}

ReduceOptions normalised_axes(const Call& call) {
  const size_t rank = call[0].rank();
  ReduceOptions over{.keep_dims = true};
  for (size_t axis = axis_index(call.node.integer("axis", -1), rank); axis < rank; ++axis)
    over.axes.push_back(axis);
  return over;
}

Arrays import_layer_norm(const Call& call) {
  const NDArray y =
      normalise(in_stash_type(call), [](const NDArray& x, const NDArray& scale, const NDArray& bias,
                                        const LayerNormOptions& options) {
        return layer_norm(x, scale, bias, options);
      }).astype(call[0].dtype());
  if (!call.wants(1) && !call.wants(2)) return {y};
  const NDArray x = call[0].astype(wide_dtype(call[0]));
  const ReduceOptions over = normalised_axes(call);
  const NDArray centre = mean(x, over);
  const NDArray deviation = x - centre;
  const NDArray factor = reciprocal(sqrt(mean(deviation * deviation, over) + epsilon_of(call)));
  const DType stash = stash_type.of(call.node).value_or(DType::f32);
  return {y, centre.astype(stash), factor.astype(stash)};
}

NDArray import_rms_norm(const Call& call) {
  const auto norm = [](const NDArray& x, const NDArray& scale, const NDArray&,
                       const LayerNormOptions& options) { return rms_norm(x, scale, options); };
  // The result has the scale's dtype, and is not rounded to another on the way.
  const DType dtype = call[1].dtype();
  const DType wide = dtype == DType::f64 ? dtype : wide_dtype(call[0]);
  const Call alike = call.with_each(
      [&](const NDArray& x) { return call[0].dtype() == dtype ? x : x.astype(wide); });
  return normalise(in_stash_type(alike), norm).astype(dtype);
}

NDArray import_lrn(const Call& call) {
  const NodeAttributes& node = call.node;
  return lrn(call[0], {node.integer("size"), node.real("alpha", 1e-4F), node.real("beta", 0.75),
                       node.real("bias", 1)});
}

NDArray import_lp_norm(const Call& call) {
  const int64_t order = norm_order.of(call.node);
  const NDArray x = call[0].astype(wide_dtype(call[0]));
  const ReduceOptions over{{call.node.integer("axis", -1)}, true};
  const NDArray norm = order == 1 ? sum(abs(x), over) : sqrt(sum(x * x, over));
  return (x / where(equal(norm, 0), 1, norm)).astype(call[0].dtype());
}

NDArray import_mean_variance_norm(const Call& call) {
  const NodeAttributes& node = call.node;
  const NDArray x = call[0].astype(wide_dtype(call[0]));
  const ReduceOptions over{node.has_attribute("axes") ? Dims(node.integers("axes")) : Dims{0, 2, 3},
                           true};
  const NDArray deviation = x - mean(x, over);
  const NDArray spread = sqrt(mean(deviation * deviation, over)) + node.real("epsilon", 1e-9F);
  return (deviation / spread).astype(call[0].dtype());
}

// ONNX Runtime's name for an RMS norm, from before ONNX had one.
Arrays import_simplified_norm(const Call& call) {
  if (!call.wants(1)) return {import_rms_norm(call)};
  const NDArray x = call[0].astype(wide_dtype(call[0]));
  const NDArray factor = reciprocal(sqrt(mean(x * x, normalised_axes(call)) + epsilon_of(call)));
  return {import_rms_norm(call), factor.astype(stash_type.of(call.node).value_or(DType::f32))};
}

constexpr Operator norms_table[] = {
    {"BatchNormalization", import_batch_norm, {.refusal = refuse_old_training}},
    {"GroupNormalization", import_group_norm, {.refusal = refuse_others<stash_type>}},
    {"InstanceNormalization", import_instance_norm},
    {"LRN", import_lrn},
    {"LayerNormalization", import_layer_norm, {.refusal = refuse_others<stash_type>}},
    {"LpNormalization", import_lp_norm, {.refusal = refuse_others<norm_order>}},
    {"MeanVarianceNormalization", import_mean_variance_norm},
    {"RMSNormalization", import_rms_norm, {.refusal = refuse_others<stash_type>}},
    {"SimplifiedLayerNormalization",
     import_simplified_norm,
     {.refusal = refuse_others<stash_type>}},
};

}  // namespace

std::span<const Operator> norm_operators() { return norms_table; }

}  // namespace tenon::onnx
