#include "core/form.hpp"

namespace tenon {

void Form::add(const Dims& dims) {
  add(dims.size());
  for (const int64_t number : dims) add(number);
}

void Form::add(const Desc& desc) {
  add(desc.dtype);
  add(desc.shape);
  // The stride of an axis of size 1 is arbitrary.
  for (size_t axis = 0; axis < desc.rank(); ++axis)
    add(desc.shape[axis] == 1 ? 0 : desc.layout.strides[axis]);
  add(desc.layout.block_axis);
  add(desc.layout.block_size);
}

void Form::add(const std::string& bytes) {
  add(bytes.size());
  bytes_ += bytes;
}

}  // namespace tenon
