#include "runtime/dispatch/kernel.hpp"

#include <algorithm>

namespace tenon {

Kernel Call::as_given_kernel(std::string name) const {
  Kernel kernel;
  kernel.name = std::move(name);
  kernel.inputs.reserve(inputs.size());
  for (const Desc& input : inputs) kernel.inputs.push_back({input});
  for (const Desc& output : outputs) kernel.outputs.push_back({output});
  return kernel;
}

Kernel Call::row_major_kernel(std::string name) const {
  Kernel kernel = as_given_kernel(std::move(name));
  for (KernelInput& input : kernel.inputs) input.desc.layout = Layout::row_major(input.desc.shape);
  for (KernelOutput& output : kernel.outputs) {
    output.desc.layout = Layout::row_major(output.desc.shape);
  }
  return kernel;
}

void Call::require_floats(DType dtype) const {
  decline_unless(inputs[0].dtype == dtype, "takes ", dtype, ", not ", inputs[0].dtype);
  for (const Descs* descs : {&inputs, &outputs}) {
    for (const Desc& desc : *descs) {
      decline_unless(!desc || !is_floating(desc.dtype) || desc.dtype == dtype, "takes ", dtype,
                     ", not ", desc.dtype);
    }
  }
}

DType Call::require_reals() const {
  const DType dtype = inputs[0].dtype == DType::f64 ? DType::f64 : DType::f32;
  require_floats(dtype);
  return dtype;
}

int64_t Call::largest_size() const {
  int64_t largest = 0;
  for (const Desc& input : inputs) largest = std::max(largest, input ? input.size() : 0);
  for (const Desc& output : outputs) largest = std::max(largest, output.size());
  return largest;
}

}  // namespace tenon
