#include "runtime/dispatch/reference.hpp"

#include <cstring>
#include <utility>

#include "core/copy.hpp"
#include "core/shapes.hpp"

namespace tenon {

Desc widened(const Desc& desc) {
  return {desc.shape, is_floating(desc.dtype) ? DType::f64 : DType::i64};
}

size_t ReferenceRun::scratch_bytes(DescSpan inputs, DescSpan outputs) {
  int64_t count = 0;
  for (const DescSpan descs : {inputs, outputs}) {
    for (const Desc& desc : descs) count = checked_add(count, desc ? desc.size() : 0);
  }
  return checked_multiply(count, sizeof(double));
}

ReferenceRun::ReferenceRun(const Op& op, DescSpan inputs, const void* const* data, DescSpan outputs,
                           void* scratch)
    : inputs_(inputs.size()), outputs_(outputs.size()) {
  auto* next = static_cast<std::byte*>(scratch);
  const auto place = [&](const Desc& desc) -> Values {
    if (!desc) return {};
    void* const memory = std::exchange(next, next + desc.size() * sizeof(double));
    return {desc.shape, desc.size(), desc.dtype, true, memory};
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Values& values = inputs_.push_back(place(inputs[i]));
    if (values) copy_elements(inputs[i], data[i], widened(inputs[i]), values.data);
  }
  for (const Desc& output : outputs) {
    const Values& values = outputs_.push_back(place(output));
    if (values.size > 0) std::memset(values.data, 0, values.size * sizeof(double));
  }
  op.reference(this->inputs(), this->outputs());
}

Kernel reference_kernel(const OpPointer& op, const Call& call) {
  Kernel kernel = call.as_given_kernel("loops");
  kernel.scratch_bytes = ReferenceRun::scratch_bytes(call.inputs, call.outputs);
  kernel.run = [op, inputs = call.inputs, outputs = call.outputs](const Buffers& buffers) {
    const ReferenceRun run(*op, inputs, buffers.inputs, outputs, buffers.scratch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      copy_elements(widened(outputs[i]), run.outputs()[i].data, outputs[i], buffers.outputs[i]);
    }
  };
  return kernel;
}

}  // namespace tenon
