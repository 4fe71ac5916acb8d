// Which kernel is asked first. oneDNN is, unless a row here says that a native one is measurably
// faster. Whether a kernel can take a call at all is for its own `prepare` to say.

#include "builtin/preferences.hpp"

#include <algorithm>

#include "backends/native/conv/padding.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"
#include "ops/conv.hpp"
#include "ops/conv_backward.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/pool.hpp"
#include "ops/quantize.hpp"
#include "ops/resize.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon {
namespace {

bool always(const Op& /*op*/, const Call& /*call*/) { return true; }

bool never(const Op& /*op*/, const Call& /*call*/) { return false; }

bool on_f32(const Op& /*op*/, const Call& call) { return call.inputs[0].dtype == DType::f32; }

bool on_bytes(const Op& /*op*/, const Call& call) { return is_byte(call.inputs[0].dtype); }

/// Whether Winograd is worth asking, as far as the first input tells. AMX outruns any saving.
bool on_images(const Op& op, const Call& call) {
  const Desc& first = call.inputs[0];
  if (!call.settings.winograd || first.rank() != 4) return false;
  return on_f32(op, call) || (first.dtype == DType::bf16 && !cpu().amx);
}

/// The same where the second input is the weight, which spares most layers a refusal.
bool on_wide_filters(const Op& op, const Call& call) {
  return on_images(op, call) && call.inputs[1].shape[1] > 1 && call.inputs[1].shape[2] >= 3;
}

/// In inference bf16 also serves to keep weights small, which transformed ones are not.
bool on_wide_filters_unless_bf16_inference(const Op& op, const Call& call) {
  const Desc& weight = call.inputs[1];
  if (weight.rank() == 5)
    return call.settings.winograd && !call.training && on_f32(op, call) && weight.shape[3] >= 3;
  return on_wide_filters(op, call) && (call.training || on_f32(op, call));
}

bool on_signals_in_inference(const Op& op, const Call& call) {
  const Desc& weight = call.inputs[1];
  return call.settings.winograd && !call.training && on_f32(op, call) && weight.rank() == 3 &&
         weight.shape[1] > 1 && weight.shape[2] >= 3;
}

/// oneDNN leaves out the padding, which is most of the work of a wide dilation.
bool dilates_into_padding(const Conv& conv, const Call& call) {
  if (conv.options.groups > 1 || conv.options.dilation.product() == 1) return false;
  const ConvGeometry sizes = conv.geometry(call.inputs);
  double share = 1;
  for (size_t axis = 0; axis < sizes.window.rank(); ++axis)
    share *= native::share_in_input(sizes, axis);
  return share < 0.75;
}

/// The slices would be gathered for too few products each.
bool spans_depth_alone(const Desc& weight) {
  return weight.rank() == 5 && weight.shape[2] > 1 && weight.shape[3] * weight.shape[4] == 1;
}

/// Direct convolution wins in whole models, where weights arrive cold and outputs go into
/// concatenations. It also wins on few positions and products, since oneDNN takes about a
/// microsecond to start a primitive.
bool in_programs_or_tiny(const Op& op, const Call& call) {
  const Desc& y = call.outputs[0];
  const int64_t positions = y.size() / y.shape[1];
  const bool is_tiny = positions <= 64 && positions * call.inputs[1].size() <= 65536;
  return y.dtype == DType::f32 && !spans_depth_alone(call.inputs[1]) &&
         (is_tiny || (call.in_program && !dilates_into_padding(*op.as<Conv>(), call)));
}

/// oneDNN fills a vector from one group, which with four filters gives it half the speed.
bool on_narrow_groups(const Op& op, const Call& call) {
  const Conv& conv = *op.as<Conv>();
  const int64_t filters = call.inputs[1].shape[0] / conv.options.groups;
  const int64_t most = conv.options.stride.product() > 1 ? 8 : 4;
  return on_f32(op, call) && !call.training && conv.options.groups > 1 &&
         call.inputs[1].shape[1] > 1 && filters <= most;
}

/// oneDNN has depthwise kernels for images, and for the forward pass of volumes. Its others, and
/// the weight gradient of windows over 3 wide, take from twice to thirty times as long as Tenon's.
bool where_onednn_lacks_depthwise(const Op& op, const Call& call) {
  const Desc* weight = &call.inputs[1];
  int64_t groups = 1;
  bool has_kernel = weight->rank() == 4;
  if (const auto* forward = op.as<Conv>()) {
    groups = forward->options.groups;
    has_kernel = weight->rank() >= 4;
  } else if (const auto* data = op.as<ConvBackwardData>()) {
    groups = data->options.groups;
  } else if (const auto* weights = op.as<ConvBackwardWeights>()) {
    groups = weights->options.groups;
    weight = call.outputs.data();
    has_kernel = has_kernel && weight->shape.back() <= 3;
  }
  const bool is_depthwise = groups > 1 && weight->shape[0] == groups && weight->shape[1] == 1;
  return on_f32(op, call) && is_depthwise && !has_kernel;
}

/// The rows do not decide, so that a model keeps one packed copy for all lengths.
bool where_features_fill_vectors(const Op& op, const Call& call) {
  const int64_t features = call.inputs[1].shape[0];
  return on_f32(op, call) && !call.training &&
         8 * (round_up(features, cpu().lanes()) - features) <= features;
}

/// A GEMM takes longer to start than these products take, or has to convert their one large
/// operand.
bool on_thin_products(const Op& /*op*/, const Call& call) {
  const MatmulGeometry sizes = Matmul::geometry(call.inputs);
  const double multiply_adds = 1.0 * sizes.rows * sizes.terms * sizes.columns;
  const DType dtype = call.inputs[0].dtype;
  if (!is_floating(dtype) || multiply_adds <= tiny_product) return true;
  if (!is_half(dtype)) return sizes.terms == 1;
  const bool has_products = dtype == DType::bf16 ? cpu().bf16 : cpu().f16;
  return !has_products && (sizes.rows == 1 || sizes.columns == 1);
}

/// oneDNN would pack the whole weight in a pass of its own, at every step.
bool on_changing_weights(const Op& op, const Call& call) {
  const int64_t rows = call.outputs[0].size() / call.inputs[1].shape[0];
  return on_f32(op, call) && call.training && cpu().lanes() >= 8 && rows > 1;
}

/// Panels arrive ahead of their use, which pays when the arrays come from beyond a core's caches.
/// In a training step all do. Otherwise oneDNN is faster, as it is on few rows or columns. This is
/// measured on AMD's cores only.
bool on_large_matrices(const Op& op, const Call& call) {
  const MatmulGeometry sizes = Matmul::geometry(call.inputs);
  const int64_t rows =
      call.inputs[1].rank() == 2 ? call.inputs[0].size() / sizes.terms : sizes.rows;
  const bool is_large = call.training ? call.largest_size() >= 1 << 18
                                      : call.largest_size() >= 1 << 20 && sizes.columns >= 256;
  return on_f32(op, call) && cpu().lanes() >= 8 && !cpu().is_intel && is_large &&
         std::min({rows, sizes.terms, sizes.columns}) >= 64;
}

/// The tiled kernel first packs all keys and values, which takes as long as a few queries.
bool on_few_queries(const Op& /*op*/, const Call& call) {
  const Desc& query = call.inputs[0];
  return query.dtype != DType::f64 && query.shape[2] <= 3;
}

/// oneDNN would scan the weights, regroup their gates and pack them at every step.
bool in_training(const Op& /*op*/, const Call& call) { return call.training; }

/// AMX, which only oneDNN uses, multiplies several times as fast.
bool unless_bf16_on_amx(const Op& /*op*/, const Call& call) {
  return call.inputs[0].dtype != DType::bf16 || !cpu().amx;
}

bool with_vnni_but_no_amx(const Op& /*op*/, const Call& /*call*/) {
  return cpu().native_vnni && !cpu().amx;
}

/// Both operands change with every call as a rule, and oneDNN takes longer to pack one.
bool without_amx(const Op& /*op*/, const Call& /*call*/) { return !cpu().amx; }

/// oneDNN's arithmetic keeps up only on large arrays that all lie alike.
bool on_small_or_uneven_f32(const Op& op, const Call& call) {
  constexpr int64_t small = 4096;
  const Desc& first = call.inputs[0];
  const auto differs = [&](const Desc& input) { return input != first; };
  return on_f32(op, call) &&
         (call.largest_size() <= small || std::ranges::any_of(call.inputs, differs) ||
          !(first.is_dense() || first.layout.is_blocked()));
}

/// Generated code pays neither for few elements nor for runs that memcpy can move.
bool on_few_elements_or_long_runs(const Op& /*op*/, const Call& call) {
  const Desc& from = call.inputs[0];
  const Desc& to = call.outputs[0];
  if (from.size() <= 2048) return true;
  if (from.dtype != to.dtype || from.layout.is_blocked() || to.layout.is_blocked()) return false;
  const StridedLoop loop(to.shape, {to.layout.strides, from.layout.strides});
  return loop.extent(0) >= 32 && loop.steps()[0] == 1 && loop.steps()[1] == 1;
}

/// oneDNN passes over the result once per part, but keeps a blocked layout.
bool unless_blocked(const Op& /*op*/, const Call& call) {
  return !call.inputs[0].layout.is_blocked();
}

/// oneDNN transposes each block of channels there and back, however few it holds.
bool unless_channels_last(const Op& /*op*/, const Call& call) {
  return !native::has_channels_innermost(call.inputs[0]);
}

/// The nearest element is only moved, in any dtype and with no scan for NaN.
bool on_nearest(const Op& op, const Call& /*call*/) {
  return op.as<Resize>()->options.mode == Interpolation::nearest;
}

bool on_one_window(const Op& /*op*/, const Call& call) {
  return spatial_sizes(call.outputs[0]).product() == 1;
}

/// A primitive takes from 0.1 to several ms to create, and a native kernel microseconds. That is
/// only worth paying at each new size for products in instructions that oneDNN alone uses.
bool unless_onednn_multiplies_faster(const Op& op, const Call& call) {
  const DType dtype = call.inputs[0].dtype;
  if (dtype == DType::f32 || op.flops(call.inputs, call.outputs) == 0) return true;
  if (is_byte(dtype)) return !cpu().amx && cpu().vnni == cpu().native_vnni;
  return dtype == DType::bf16 ? !cpu().bf16 : dtype != DType::f16 || !cpu().f16;
}

struct Row {
  NameList operators;
  /// The name of the native offer; none for an operator's plain one.
  std::string_view offer;
  Offer::Preference goes_first;
};

/// An operator's offers are asked in the order of their rows, whether before oneDNN or after it.
constexpr Row table[] = {
    {"conv", "winograd", on_wide_filters_unless_bf16_inference},
    {"conv", "winograd on signals", on_signals_in_inference},
    {"conv", "direct", in_programs_or_tiny},
    {"conv", "grouped", on_narrow_groups},
    {"conv", "patches", where_onednn_lacks_depthwise},
    {"conv", "patches with exact borders", never},
    {"conv_backward_data", "winograd", on_wide_filters},
    {"conv_backward_weights", "winograd", on_images},
    {"conv_backward_data conv_backward_weights", {}, where_onednn_lacks_depthwise},
    {"linear", "direct", where_features_fill_vectors},
    {"linear", {}, never},
    {"linear", "panels", on_changing_weights},
    {"matmul", {}, never},
    {"matmul", "thin", on_thin_products},
    {"matmul", "panels", on_large_matrices},
    {"attention masked_attention", "few queries", on_few_queries},
    {"attention masked_attention", {}, unless_bf16_on_amx},
    {"attention masked_attention", "blocked", never},
    {"lstm gru", {}, in_training},
    {"quantized_conv quantized_linear", {}, with_vnni_but_no_amx},
    {"quantized_matmul", {}, without_amx},

    {"batch_norm batch_norm_training batch_norm_backward group_norm group_norm_backward",
     {},
     always},
    {"layer_norm layer_norm_backward rms_norm rms_norm_backward lrn_backward", {}, always},
    {"max_pool adaptive_max_pool", "bytes", on_bytes},
    {"max_pool max_pool_backward adaptive_max_pool adaptive_max_pool_backward", {}, always},
    {"adaptive_avg_pool", {}, on_one_window},
    {"avg_pool avg_pool_backward", {}, unless_channels_last},
    {"adaptive_avg_pool_backward", {}, always},
    {"resize", {}, on_nearest},
    {"resize_backward", {}, always},

    {"add subtract multiply divide", {}, on_small_or_uneven_f32},
    {"add_n softmax log_softmax softmax_backward log_softmax_backward", {}, on_f32},
    // oneDNN has fast code for trailing axes alone, and adds a long row without blocks.
    {"sum mean prod max min", {}, always},
    {"copy", {}, on_few_elements_or_long_runs},
    {"concat", {}, unless_blocked},
};

}  // namespace

void apply_preferences(Registry& registry) {
  registry.suits_open_sizes = unless_onednn_multiplies_faster;
  // On oneDNN an elementwise formula needs a scan for NaN first, which costs a pass of its own.
  // The table makes an exception of plain arithmetic.
  for (const Formula* formula : formulas()) registry.prefer(formula->names.op, {}, on_f32);
  for (const Row& row : table) {
    for (size_t i = 0; i < row.operators.size(); ++i)
      registry.prefer(row.operators[i], row.offer, row.goes_first);
  }
}

}  // namespace tenon
