#include <dlpack/dlpack.h>

#include "c_api/arrays.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

DType dtype_from(const DLDataType& type) {
  for (const DTypeCodes& codes : all_dtype_codes()) {
    if (type.code == codes.dlpack && type.bits == 8 * size_of(codes.dtype) && type.lanes == 1)
      return codes.dtype;
  }
  throw Unsupported("Tenon has no dtype with DLPack's code " + std::to_string(type.code) + ", " +
                    std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) +
                    " lanes");
}

template <class Managed>
void import_tensor(Managed* managed, bool read_only, tenon_array** result) {
  const DLTensor& tensor = managed->dl_tensor;
  if (tensor.device.device_type != kDLCPU) {
    throw Unsupported("the tensor is on a device of type " +
                      std::to_string(static_cast<int>(tensor.device.device_type)) +
                      ", not on the CPU");
  }
  if (tensor.ndim < 0) throw InvalidArgument("the tensor's rank is negative");
  const auto release = [](void* context) {
    auto* const owned = static_cast<Managed*>(context);
    if (owned->deleter != nullptr) owned->deleter(owned);
  };
  auto* const start = static_cast<std::byte*>(tensor.data);
  give_borrowed({start == nullptr ? nullptr : start + tensor.byte_offset,
                 dims_from(tensor.shape, tensor.ndim, "shape"), dtype_from(tensor.dtype),
                 tensor.strides, read_only, release, managed},
                result);
}

/// A tensor together with all that it points to.
template <class Managed>
struct Exported {
  NDArray array;
  Shape shape;
  Dims strides;
  Managed managed{};
};

template <class Managed>
Managed* export_tensor(NDArray array, bool read_only) {
  const StridedData data = read_only ? array.strided_data() : array.mutable_strided_data();
  auto* const exported = new Exported<Managed>{array, array.shape(), data.strides};
  Managed& managed = exported->managed;
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) {
    delete static_cast<Exported<Managed>*>(self->manager_ctx);
  };
  const auto bits = static_cast<uint8_t>(8 * size_of(array.dtype()));
  managed.dl_tensor = {.data = array.size() == 0 ? nullptr : data.data,
                       .device = {kDLCPU, 0},
                       .ndim = static_cast<int32_t>(array.rank()),
                       .dtype = {codes_of(array.dtype()).dlpack, bits, 1},
                       .shape = exported->shape.begin(),
                       .strides = exported->strides.begin()};
  return &managed;
}

}  // namespace

tenon_status tenon_array_from_dlpack(DLManagedTensorVersioned* tensor, tenon_array** result) {
  return guard(__func__, [&] {
    const uint32_t version = not_null(tensor, "tensor")->version.major;
    if (version != DLPACK_MAJOR_VERSION) {
      throw Unsupported("the tensor follows DLPack " + std::to_string(version) + ", not " +
                        std::to_string(DLPACK_MAJOR_VERSION));
    }
    import_tensor(tensor, (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0, result);
  });
}

tenon_status tenon_array_to_dlpack(const tenon_array* array, uint32_t flags,
                                   DLManagedTensorVersioned** result) {
  return guard(__func__, [&] {
    DLManagedTensorVersioned*& tensor = *not_null(result, "result");
    const bool read_only = is_read_only(flags) || !array_in(array).is_writable();
    tensor = export_tensor<DLManagedTensorVersioned>(array_in(array), read_only);
    tensor->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    tensor->flags = read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  });
}

tenon_status tenon_array_from_legacy_dlpack(DLManagedTensor* tensor, tenon_array** result) {
  return guard(__func__,
               [&] { import_tensor(not_null(tensor, "tensor"), /*read_only=*/false, result); });
}

tenon_status tenon_array_to_legacy_dlpack(const tenon_array* array, DLManagedTensor** result) {
  return guard(__func__, [&] {
    DLManagedTensor*& tensor = *not_null(result, "result");
    tensor = export_tensor<DLManagedTensor>(array_in(array), /*read_only=*/false);
  });
}
