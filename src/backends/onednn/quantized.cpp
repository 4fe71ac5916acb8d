#include "backends/onednn/mapping.hpp"
#include "backends/onednn/window.hpp"
#include "core/buffer.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/quantized_layers.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon::onednn {
namespace {

/// The scales and zero points that oneDNN takes, with the argument to which each belongs.
constexpr std::pair<size_t, int> grid_arguments[] = {
    {slot::x_scale, DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC},
    {slot::weight_scale, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS},
    {slot::y_scale, DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST},
    {slot::x_zero_point, DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC},
    {slot::y_zero_point, DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST},
};

/// `channel_mask` has a bit for each axis of oneDNN's weight that counts output channels.
dnnl::primitive_attr layer_attributes(const Call& call, const Activation& activation,
                                      int channel_mask) {
  const Descs& in = call.inputs;
  const DType result = call.outputs[0].dtype;
  decline_unless(cpu().vnni, "would saturate pairs of products on a CPU without VNNI");
  decline_unless(is_byte(in[slot::x].dtype), "needs 8-bit x");
  decline_unless(in[slot::weight].dtype == DType::i8 && !in[slot::weight_zero_point],
                 "needs an i8 weight without a zero point");
  decline_unless(result != DType::i32, "may round i32 sums to f32");
  decline_unless(!in[slot::residual] || (in[slot::residual].dtype == result && !is_byte(result)),
                 "takes a residual only in f32, into an f32 result");

  dnnl::primitive_attr attributes = epilogue_attributes(in[slot::residual].present, activation);
  for (const auto& [index, role] : grid_arguments) {
    if (!in[index]) continue;
    if (is_byte(in[index].dtype)) {
      attributes.set_zero_points_mask(role & ~DNNL_ARG_ATTR_ZERO_POINTS, 0);
    } else {
      attributes.set_scales_mask(role & ~DNNL_ARG_ATTR_SCALES,
                                 in[index].size() > 1 ? channel_mask : 0);
    }
  }
  return attributes;
}

/// x and y have the layouts that `lay_out` gives. `plain` describes the weight, which has `order`.
Kernel int8_kernel(const dnnl::primitive_desc_base& descriptor, const Call& call,
                   const Activation& activation, Layout (*lay_out)(const Shape&),
                   const MemoryDesc& plain, const Layout& order) {
  const Descs& in = call.inputs;
  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, slot::x, descriptor.src_desc(0), lay_out(in[slot::x].shape));
  KernelInput& weight =
      mapping.weight(DNNL_ARG_WEIGHTS, slot::weight, descriptor.weights_desc(0), plain);
  weight.desc.layout = order;
  if (weight.packing) {
    // Which sums follow the packed weight depends on x, and their description does not say.
    Packing packing = *weight.packing;
    packing.form =
        Form::of<QuantizedLinear>(packing.form, in[slot::x].dtype, in[slot::x_zero_point].present);
    weight.packing = std::make_shared<const Packing>(std::move(packing));
  }
  mapping.input(DNNL_ARG_BIAS, slot::bias, descriptor.weights_desc(1),
                Layout::row_major(in[slot::bias].shape));
  for (const auto& [index, role] : grid_arguments) {
    const DType dtype = is_byte(in[index].dtype) ? DType::i32 : DType::f32;
    KernelInput& input = mapping.input(role, index, describe({in[index].size()}, dtype),
                                       Layout::row_major(in[index].shape));
    if (input.desc) input.desc.dtype = dtype;
  }
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc(0), lay_out(call.outputs[0].shape));
  mapping.addend(slot::residual);
  Kernel kernel = mapping.kernel(descriptor);
  decline_unless(!kernel.name.starts_with("gemm"), "has only the generic ", kernel.name);
  guard_epilogue(kernel, call, activation);
  for (size_t i = 0; i < in.size(); ++i)
    kernel.inputs[i].needs_finite &= in[i] && is_floating(in[i].dtype);
  return kernel;
}

/// oneDNN 3.13 gives wrong sums on some convolutions of each of these kinds.
void require_trusted(const ConvGeometry& sizes) {
  const bool is_depthwise = sizes.groups == sizes.in_channels && sizes.groups == sizes.out_channels;
  decline_unless(is_depthwise || sizes.in_channels / sizes.groups >= 4,
                 "may be wrong with fewer than 4 input channels per group");
  const Window& window = sizes.window;
  require_modest(window, sizes.input);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t padding = std::max(window.padding[axis], window.padding_end[axis]);
    decline_unless(
        padding == 0 || (padding < window.reach(axis) && window.reach(axis) <= sizes.input[axis]),
        "may be wrong where a window can miss the input");
  }
}

Kernel prepare_int8_conv(const QuantizedConv& op, const Call& call) {
  const ConvGeometry sizes = op.geometry(call.inputs);
  const bool has_groups = sizes.groups > 1;
  const auto attributes = layer_attributes(call, op.activation, has_groups ? 3 : 1);
  const Window& window = sizes.window;
  require_trusted(sizes);
  const auto image = [](const Desc& desc) {
    return describe(desc.with(Layout::channels_last(desc.shape)));
  };
  Shape weight = call.inputs[slot::weight].shape;
  weight[0] /= sizes.groups;
  if (has_groups) weight = Shape{sizes.groups}.joined(weight);

  const ThreadGuard threads(one_or_all_threads(call, sizes.multiply_adds() / 4));
  const dnnl::convolution_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      image(call.inputs[0]), describe_any(weight, DType::i8),
      call.inputs[slot::bias] ? describe({sizes.out_channels}, DType::f32) : MemoryDesc(),
      image(call.outputs[0]), dims_of(window.stride), dims_of(window.dilation, -1),
      dims_of(window.padding), dims_of(window.padding_end), attributes);
  return int8_kernel(descriptor, call, op.activation, Layout::channels_last, {},
                     Layout::row_major(call.inputs[slot::weight].shape));
}

Kernel prepare_int8_linear(const QuantizedLinear& op, const Call& call) {
  const auto attributes = layer_attributes(call, op.activation, 2);
  const Desc& x = call.inputs[slot::x];
  const Desc& weight = call.inputs[slot::weight];
  const int64_t features = weight.shape[0];
  const int64_t terms = weight.shape[1];
  const int64_t rows = x.size() / terms;
  const Layout transposed = Layout::ordered(weight.shape, {1, 0});
  const Layout order = weight.has_layout(transposed) ? transposed : Layout::row_major(weight.shape);

  const ThreadGuard threads(one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 8));
  const dnnl::matmul::primitive_desc descriptor(
      engine(), describe({rows, terms}, x.dtype), describe_any({terms, features}, DType::i8),
      call.inputs[slot::bias] ? describe({1, features}, DType::f32) : MemoryDesc(),
      describe({rows, features}, call.outputs[0].dtype), attributes);
  return int8_kernel(
      descriptor, call, op.activation, Layout::row_major,
      describe({{terms, features}, DType::i8, {{order.strides[1], order.strides[0]}}}), order);
}

/// Each product of the batch is a linear layer on one matrix of the weight.
Kernel prepare_batched(const QuantizedMatmul& op, const Call& call) {
  const Descs& in = call.inputs;
  const MatmulGeometry sizes = Matmul::geometry(in);
  const bool shares_weight = in[slot::weight].size() == sizes.terms * sizes.columns;
  const Shape batch = shares_weight ? Shape{} : sizes.batch;
  const int64_t rows = call.outputs[0].size() / batch.product() / sizes.columns;
  const Shape weight{sizes.columns, sizes.terms};
  Call one = call;
  one.inputs[slot::x] = {{rows, sizes.terms}, in[slot::x].dtype};
  one.inputs[slot::weight] = {weight, in[slot::weight].dtype, Layout::ordered(weight, {1, 0})};
  one.outputs[0] = {{rows, sizes.columns}, call.outputs[0].dtype};
  if (in[slot::residual])
    one.inputs[slot::residual] = {one.outputs[0].shape, in[slot::residual].dtype};
  Kernel kernel = prepare_int8_linear(QuantizedLinear{op.activation}, one);

  const std::shared_ptr<const Packing> packing = kernel.inputs[slot::weight].packing;
  const int64_t plain_bytes = weight.product();
  const int64_t matrices = in[slot::weight].size() / plain_bytes;
  const int64_t weight_bytes = packing ? round_up(packing->bytes, buffer_alignment) : plain_bytes;
  if (packing) {
    kernel.inputs[slot::weight].packing = std::make_shared<const Packing>(
        Packing{Form::of<QuantizedMatmul>(packing->form),
                static_cast<size_t>(matrices * weight_bytes), [=](const void* from, void* to) {
                  for (int64_t i = 0; i < matrices; ++i) {
                    packing->pack(advanced(from, i * plain_bytes, DType::u8),
                                  advanced(to, i * weight_bytes, DType::u8));
                  }
                }});
  }
  for (const size_t i : {slot::x, slot::weight, slot::residual}) {
    if (in[i]) kernel.inputs[i].desc = {in[i].shape, in[i].dtype};
  }
  const Desc y = kernel.outputs[0].desc = {call.outputs[0].shape, call.outputs[0].dtype};
  kernel.run = [=, layer = kernel.run,
                x_strides = sizes.left(kernel.inputs[slot::x].desc).batch_strides,
                weight_strides = sizes.right(kernel.inputs[slot::weight].desc).batch_strides,
                size = one.outputs[0].size()](const Buffers& buffers) {
    for_each_index(batch, [&](const Dims& index, int64_t item) {
      std::array<const void*, slot::count> inputs{};
      std::copy_n(buffers.inputs, inputs.size(), inputs.begin());
      const auto move = [&](size_t i, int64_t elements, DType dtype) {
        if (inputs[i] != nullptr) inputs[i] = advanced(inputs[i], elements, dtype);
      };
      move(slot::x, offset_of(index, x_strides), DType::u8);
      move(slot::weight, offset_of(index, weight_strides) / plain_bytes * weight_bytes, DType::u8);
      move(slot::residual, item * size, y.dtype);
      void* const result = advanced(buffers.outputs[0], item * size, y.dtype);
      layer({inputs.data(), &result, buffers.scratch});
    });
  };
  return kernel;
}

/// A quantized_add that overwrites its first operand, on the arrays of a layer as one axis.
PlanPointer plan_sum(const Activation& activation, const Call& call) {
  const Descs& in = call.inputs;
  const Desc y({call.outputs[0].size()}, call.outputs[0].dtype);
  const Desc residual(y.shape, in[slot::residual].dtype);
  const Desc zero_point(Shape{}, y.dtype);
  const Desc* const operands[] = {&y,
                                  &in[slot::inner_scale],
                                  &zero_point,
                                  &residual,
                                  &in[slot::residual_scale],
                                  &in[slot::residual_zero_point],
                                  &in[slot::y_scale],
                                  &in[slot::y_zero_point]};
  ActiveSettings settings = call.settings;
  settings.backend = Backend::native;
  PlanPointer plan = make_plan(
      {.op = *make_op(QuantizedAdd{activation}), .inputs = operands, .settings = settings});
  decline_unless(plan->backend == Backend::native, "needs the native quantized_add");
  return plan;
}

/// oneDNN has no inner rounding, so the layer writes those bytes to y and the sum follows.
template <class T, Kernel (*Prepare)(const T&, const Call&)>
Kernel prepare_with_sum(const T& op, const Call& call) {
  if (!call.inputs[slot::inner_scale]) return Prepare(op, call);
  decline_unless(quantized_dtype(call.inputs[slot::inner_zero_point]) == call.outputs[0].dtype,
                 "needs one dtype for inner_zero_point and y");
  T bare = op;
  bare.activation = {};
  Call first = call;
  for (size_t i = slot::residual; i < slot::count; ++i) first.inputs[i] = Desc();
  first.inputs[slot::y_scale] = call.inputs[slot::inner_scale];
  first.inputs[slot::y_zero_point] = call.inputs[slot::inner_zero_point];
  Kernel kernel = Prepare(bare, first);

  kernel.inputs[slot::inner_scale] = kernel.inputs[slot::y_scale];
  kernel.inputs[slot::inner_zero_point] = kernel.inputs[slot::y_zero_point];
  for (size_t i = slot::residual; i < slot::inner_scale; ++i) kernel.inputs[i] = {call.inputs[i]};
  kernel.inputs[slot::residual].desc.layout = kernel.outputs[0].desc.layout;
  kernel.run = [layer = kernel.run, sum = plan_sum(op.activation, call)](const Buffers& buffers) {
    const void* const* in = buffers.inputs;
    std::array<const void*, slot::count> inputs{};
    std::copy_n(in, size_t{slot::residual}, inputs.begin());
    inputs[slot::y_scale] = in[slot::inner_scale];
    inputs[slot::y_zero_point] = in[slot::inner_zero_point];
    layer({inputs.data(), buffers.outputs, buffers.scratch});

    const auto* widened = buffers.in<int32_t>(slot::inner_zero_point);
    const auto zero_point = static_cast<uint8_t>(widened != nullptr ? *widened : 0);
    const void* const operands[] = {
        buffers.outputs[0], in[slot::inner_scale],    &zero_point,
        in[slot::residual], in[slot::residual_scale], in[slot::residual_zero_point],
        in[slot::y_scale],  in[slot::y_zero_point]};
    sum->kernel.run({operands, buffers.outputs, nullptr});
  };
  return kernel;
}

}  // namespace

void implement_quantized(Registry& registry) {
  implement<QuantizedConv, prepare_with_sum<QuantizedConv, prepare_int8_conv>>(registry);
  implement<QuantizedLinear, prepare_with_sum<QuantizedLinear, prepare_int8_linear>>(registry);
  implement<QuantizedMatmul, prepare_with_sum<QuantizedMatmul, prepare_batched>>(registry);
}

}  // namespace tenon::onednn
