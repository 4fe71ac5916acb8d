#include "ops/recurrent.hpp"

#include <algorithm>
#include <cstring>

#include "backends/onednn/mapping.hpp"
#include "core/buffer.hpp"
#include "core/parallel.hpp"

namespace tenon::onednn {
namespace {

using In = RecurrentInput;
using Tag = dnnl::memory::format_tag;

/// For each of oneDNN's gates, the blocks of one pass of an input that add up to it.
using GateSources = std::vector<Dims>;

/// Regroups an input's blocks of `block` floats into oneDNN's gates, before any packing it has.
void regroup(KernelInput& input, const GateSources& sources, int64_t block) {
  if (!input.desc) return;
  const int64_t passes = input.desc.shape[0];
  const int64_t per_pass = input.desc.size() / passes;
  const size_t bytes = passes * sources.size() * block * sizeof(float);
  const std::shared_ptr<const Packing> reorder = input.packing;

  Packing packing{reorder ? reorder->form : Form(), reorder ? reorder->bytes : bytes};
  for (const Dims& gate : sources) packing.form = Form::of<GateSources>(packing.form, gate);
  packing.pack = [=](const void* weight, void* packed) {
    const Buffer between = reorder ? allocate_buffer(bytes) : nullptr;
    auto* to = static_cast<float*>(reorder ? between.get() : packed);
    std::memset(to, 0, bytes);
    for (int64_t pass = 0; pass < passes; ++pass) {
      for (const Dims& gate : sources) {
        for (const int64_t source : gate) {
          const float* from = static_cast<const float*>(weight) + pass * per_pass + source * block;
          std::transform(from, from + block, to, to, std::plus{});
        }
        to += block;
      }
    }
    if (reorder) reorder->pack(between.get(), packed);
  };
  input.packing = std::make_shared<const Packing>(std::move(packing));
}

/// The descriptions that both kinds of layer have, and their mapping.
class Layer {
 public:
  template <class Op>
  Layer(const Op& op, const Call& call, GateSources gates, GateSources biases)
      : g(call.inputs[In::x].shape, call.inputs[In::recurrent].shape, op.direction),
        mapping(call),
        call_(call),
        gates_(std::move(gates)),
        biases_(std::move(biases)),
        threads_(one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 2 / g.steps)) {
    call.require_floats();
    decline_unless(!call.inputs[In::lengths], "has no lengths per item");
    decline_unless(!op.clip, "cannot clip gates");
  }

  dnnl::rnn_direction direction() const {
    using enum dnnl::rnn_direction;
    if (g.passes == 2) return bidirectional_concat;
    return g.is_reversed ? unidirectional_right2left : unidirectional_left2right;
  }
  MemoryDesc x() const { return describe({g.steps, g.items, g.inputs}, DType::f32); }
  MemoryDesc y() const { return describe({g.steps, g.items, g.passes * g.units}, DType::f32); }
  MemoryDesc rows(int64_t count) const {
    return describe({1, g.passes, count, g.units}, DType::f32);
  }
  MemoryDesc state() const { return rows(g.items); }
  MemoryDesc bias() const { return rows(std::ssize(biases_)); }
  MemoryDesc if_given(size_t input, const MemoryDesc& desc) const {
    return call_.inputs[input] ? desc : MemoryDesc();
  }
  MemoryDesc weights(int64_t terms, Tag tag = Tag::any) const {
    return {{1, g.passes, terms, std::ssize(gates_), g.units}, data_type(DType::f32), tag};
  }

  KernelInput& plain_input(int role, size_t index, const MemoryDesc& desc) {
    return mapping.input(role, index, desc, Layout::row_major(call_.inputs[index].shape));
  }
  void state_output(int role, size_t index) {
    mapping.output(role, index, state(), Layout::row_major(call_.outputs[index].shape));
  }

  Kernel kernel(const dnnl::rnn_primitive_desc_base& descriptor) {
    plain_input(DNNL_ARG_SRC_LAYER, In::x, x());
    plain_input(DNNL_ARG_SRC_ITER, In::hidden, state());
    map_weights(DNNL_ARG_WEIGHTS_LAYER, In::weight, descriptor.weights_layer_desc(), g.inputs);
    map_weights(DNNL_ARG_WEIGHTS_ITER, In::recurrent, descriptor.weights_iter_desc(), g.units);
    regroup(plain_input(DNNL_ARG_BIAS, In::bias, bias()), biases_, g.units);
    // oneDNN needs a bias, so zeros at the start of the scratch stand in for a missing one.
    const size_t zeros = call_.inputs[In::bias] ? 0 : bias().get_size();
    if (zeros > 0) mapping.temporary(DNNL_ARG_BIAS, bias());
    mapping.output(DNNL_ARG_DST_LAYER, 0, y(),
                   Layout::ordered(call_.outputs[0].shape, {0, 2, 1, 3}));
    state_output(DNNL_ARG_DST_ITER, 1);

    Kernel kernel = mapping.kernel(descriptor);
    for (KernelInput& input : kernel.inputs) input.needs_finite = input.desc.present;
    if (zeros == 0) return kernel;
    kernel.run = [zeros, run = kernel.run](const Buffers& buffers) {
      std::memset(buffers.scratch, 0, zeros);
      run(buffers);
    };
    return kernel;
  }

  RecurrentGeometry g;
  Mapping mapping;

 private:
  void map_weights(int role, size_t index, const MemoryDesc& packed, int64_t terms) {
    regroup(mapping.weight(role, index, packed, weights(terms, Tag::ldgoi)), gates_,
            g.units * terms);
  }

  const Call& call_;
  GateSources gates_;
  GateSources biases_;
  ThreadGuard threads_;
};

Kernel prepare_lstm(const Lstm& op, const Call& call) {
  decline_unless(!op.couple_gates, "cannot couple gates");
  // oneDNN's order is input, forget, cell, output.
  Layer layer(op, call, {{0}, {2}, {3}, {1}}, {{0, 4}, {2, 6}, {3, 7}, {1, 5}});
  const MemoryDesc state = layer.state();
  const MemoryDesc peepholes = layer.rows(3);
  const dnnl::lstm_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, layer.direction(), layer.x(),
      layer.if_given(In::hidden, state), layer.if_given(In::cell, state),
      layer.weights(layer.g.inputs), layer.weights(layer.g.units),
      layer.if_given(In::peepholes, peepholes), layer.bias(), layer.y(), state, state,
      default_attributes());
  layer.plain_input(DNNL_ARG_SRC_ITER_C, In::cell, state);
  regroup(layer.plain_input(DNNL_ARG_WEIGHTS_PEEPHOLE, In::peepholes, peepholes), {{0}, {2}, {1}},
          layer.g.units);
  layer.state_output(DNNL_ARG_DST_ITER_C, 2);
  return layer.kernel(descriptor);
}

template <class Primitive>
Kernel gru_kernel(const Gru& op, const Call& call, GateSources biases) {
  Layer layer(op, call, {{0}, {1}, {2}}, std::move(biases));
  return layer.kernel(typename Primitive::primitive_desc(
      engine(), dnnl::prop_kind::forward_inference, layer.direction(), layer.x(),
      layer.if_given(In::hidden, layer.state()), layer.weights(layer.g.inputs),
      layer.weights(layer.g.units), layer.bias(), layer.y(), layer.state(), default_attributes()));
}

Kernel prepare_gru(const Gru& op, const Call& call) {
  return op.linear_before_reset
             ? gru_kernel<dnnl::lbr_gru_forward>(op, call, {{0, 3}, {1, 4}, {2}, {5}})
             : gru_kernel<dnnl::gru_forward>(op, call, {{0, 3}, {1, 4}, {2, 5}});
}

}  // namespace

void implement_recurrent(Registry& registry) {
  implement<Lstm, prepare_lstm>(registry);
  implement<Gru, prepare_gru>(registry);
}

}  // namespace tenon::onednn
