#include "backends/onednn/mapping.hpp"

#include "core/buffer.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/inline_vector.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

namespace tenon::onednn {
namespace {

Layout layout_for(const Desc& array, const MemoryDesc& desc) {
  if (!array || array.rank() == 0) return {};
  require<Error>(desc.get_dims() == dims_of(array.shape), "oneDNN sees ", array.shape,
                 " under another shape, so the mapping must name its layout");
  return layout_of(desc);
}

Form form_of(MemoryDesc desc) {
  // An opaque format has no strides or blocks to tell it by.
  const bool is_opaque = desc.get_format_kind() != dnnl::memory::format_kind::blocked;
  const std::vector<uint8_t> blob = is_opaque ? desc.get_blob() : std::vector<uint8_t>();
  return Form::of<MemoryDesc>(Dims::of(desc.get_padded_dims()), Dims::of(desc.get_strides()),
                              Dims::of(desc.get_inner_blks()), Dims::of(desc.get_inner_idxs()),
                              desc.get_data_type(), desc.get_size(),
                              std::string(blob.begin(), blob.end()));
}

dnnl::algorithm algorithm_of(Activation::Kind kind) {
  using Kind = Activation::Kind;
  switch (kind) {
    case Kind::clip: return Algorithm::eltwise_clip;
    case Kind::elu: return Algorithm::eltwise_elu;
    case Kind::gelu: return Algorithm::eltwise_gelu_erf;
    case Kind::gelu_tanh: return Algorithm::eltwise_gelu_tanh;
    case Kind::silu: return Algorithm::eltwise_swish;
    case Kind::sigmoid: return Algorithm::eltwise_logistic;
    case Kind::tanh: return Algorithm::eltwise_tanh;
    case Kind::hard_sigmoid: return Algorithm::eltwise_hardsigmoid;
    case Kind::hard_swish: return Algorithm::eltwise_hardswish;
    default: return Algorithm::eltwise_relu;
  }
}

}  // namespace

Mapping::Mapping(const Call& call) : kernel_(call.as_given_kernel("")) {
  for (KernelOutput& output : kernel_.outputs) output.skipped = true;
}

void Mapping::bind(int role, const MemoryDesc& desc, Source source) {
  arguments_.push_back({role, desc});
  sources_.push_back(source);
}

KernelInput& Mapping::input(int role, size_t index, const MemoryDesc& desc) {
  return input(role, index, desc, layout_for(kernel_.inputs[index].desc, desc));
}

KernelInput& Mapping::input(int role, size_t index, const MemoryDesc& desc, const Layout& layout) {
  KernelInput& input = kernel_.inputs[index];
  if (!input.desc) return input;
  input.desc.layout = layout;
  bind(role, desc, {Source::From::input, index});
  return input;
}

KernelInput& Mapping::weight(int role, size_t index, const MemoryDesc& packed, MemoryDesc plain) {
  const Desc& desc = kernel_.inputs[index].desc;
  KernelInput& weight = input(role, index, packed, Layout::row_major(desc.shape));
  if (!desc) return weight;
  if (plain.is_zero()) plain = describe(Dims::of(packed.get_dims()), desc.dtype);
  weight.is_weight = true;
  if (plain != packed) weight.packing = reorder_packing(plain, packed, kernel_.held_bytes);
  return weight;
}

KernelOutput& Mapping::output(int role, size_t index, const MemoryDesc& desc) {
  return output(role, index, desc, layout_for(kernel_.outputs[index].desc, desc));
}

KernelOutput& Mapping::output(int role, size_t index, const MemoryDesc& desc,
                              const Layout& layout) {
  KernelOutput& output = kernel_.outputs[index];
  output.desc.layout = layout;
  output.skipped = false;
  bind(role, desc, {Source::From::output, index});
  return output;
}

void Mapping::temporary(int role, const MemoryDesc& desc) {
  bind(role, desc, {Source::From::scratch, kernel_.scratch_bytes});
  kernel_.scratch_bytes += round_up(static_cast<int64_t>(desc.get_size()), buffer_alignment);
}

void Mapping::addend(size_t index) {
  if (!kernel_.inputs[index].desc) return;
  kernel_.inputs[index].desc = kernel_.outputs[0].desc;
  kernel_.outputs[0].in_place.push_back(index);
  addend_ = index;
}

Kernel Mapping::kernel(const dnnl::primitive_desc_base& descriptor) {
  // Converting to f32 and back takes a fraction of the time of its scalar code for halves.
  const std::string_view name = descriptor.impl_info_str();
  const bool is_scalar = name.starts_with("ncsp_") || name.starts_with("simple");
  decline_unless(!is_scalar || !is_half(kernel_.inputs[0].desc.dtype) ||
                     descriptor.get_kind() == dnnl::primitive::kind::reorder,
                 "has only the slow implementation ", name);
  const auto primitive = std::make_shared<const Primitive>(descriptor, arguments_);
  Kernel kernel = kernel_;
  kernel.name = primitive->name();
  kernel.held_bytes += primitive->held_bytes();
  kernel.scratch_bytes += primitive->scratch_bytes();
  kernel.run = [primitive, sources = sources_, addend = addend_,
                temporaries = kernel_.scratch_bytes, sum = kernel_.outputs[0].desc,
                threads = available_threads()](const Buffers& buffers) {
    const ThreadGuard guard(threads);
    if (addend && buffers.inputs[*addend] != buffers.outputs[0]) {
      copy_elements(sum, buffers.inputs[*addend], sum, buffers.outputs[0]);
    }
    auto* const scratch = static_cast<std::byte*>(buffers.scratch);
    InlineVector<const void*, 24> pointers(sources.size());
    for (const auto [from, index] : sources) {
      if (from == Source::From::input)
        pointers.push_back(buffers.inputs[index]);
      else
        pointers.push_back(from == Source::From::output ? buffers.outputs[index] : scratch + index);
    }
    primitive->run(pointers.data(), scratch + temporaries);
  };
  return kernel;
}

std::shared_ptr<const Packing> reorder_packing(const MemoryDesc& plain, const MemoryDesc& packed,
                                               size_t& held_bytes) {
  const dnnl::reorder::primitive_desc descriptor(engine(), plain, engine(), packed,
                                                 default_attributes());
  const auto reorder = std::make_shared<const Primitive>(
      descriptor, std::vector<Primitive::Argument>{{DNNL_ARG_FROM, plain}, {DNNL_ARG_TO, packed}});
  held_bytes += reorder->held_bytes();

  Packing packing{Form::of<dnnl::reorder>(form_of(plain), form_of(packed)), packed.get_size()};
  packing.pack = [reorder, threads = available_threads()](const void* weight, void* destination) {
    const ThreadGuard guard(threads);
    const Buffer scratch =
        reorder->scratch_bytes() > 0 ? allocate_buffer(reorder->scratch_bytes()) : nullptr;
    const std::array<const void*, 2> pointers = {weight, destination};
    reorder->run(pointers.data(), scratch.get());
  };
  return std::make_shared<const Packing>(std::move(packing));
}

dnnl::primitive_attr epilogue_attributes(bool has_residual, const Activation& activation) {
  using Kind = Activation::Kind;
  dnnl::post_ops steps;
  if (has_residual) steps.append_sum();
  if (activation) {
    auto alpha = static_cast<float>(activation.alpha);
    auto beta = static_cast<float>(activation.beta);
    if (activation.kind == Kind::relu) alpha = 0;
    if (activation.kind == Kind::silu) alpha = 1;
    if (activation.kind == Kind::hard_swish) std::tie(alpha, beta) = std::pair(1.0F / 6, 0.5F);
    decline_unless(activation.kind != Kind::clip || alpha <= beta, "needs ordered bounds to clip");
    steps.append_eltwise(algorithm_of(activation.kind), alpha, beta);
  }
  dnnl::primitive_attr attributes = default_attributes();
  attributes.set_post_ops(steps);
  return attributes;
}

void guard_epilogue(Kernel& kernel, const Call& call, const Activation& activation) {
  if (!activation || call.relaxed_nan) return;
  for (KernelInput& input : kernel.inputs) input.needs_finite = true;
}

int one_or_all_threads(const Call& call, double multiply_adds) {
  // Forking and joining costs about as much as this many multiply-adds on one core.
  constexpr double worth_a_thread = 65536;
  return multiply_adds < 2 * worth_a_thread && !call.all_threads ? 1 : call.settings.threads;
}

Kernel prepare_guarded(const Call& call, FunctionRef<Kernel()> prepare) {
  constexpr double per_element = 8;
  const ThreadGuard threads(
      one_or_all_threads(call, per_element * static_cast<double>(call.largest_size())));
  try {
    return prepare();
  } catch (const dnnl::error& error) {
    decline_unless(error.status != dnnl_unimplemented, "has no implementation for this case");
    // The operator has accepted the call, so this is one of oneDNN's own limits.
    decline_unless(error.status != dnnl_invalid_arguments, "does not accept these arguments");
    require<OutOfMemory>(error.status != dnnl_out_of_memory, "oneDNN ran out of memory");
    fail<Error>("oneDNN failed: ", error.what());
  }
}

}  // namespace tenon::onednn
