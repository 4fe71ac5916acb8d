#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include <array>

#include "src/bindings.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"

// Sharing memory with other libraries: DLPack both ways, and the buffer protocol for NumPy.

namespace tenon::python {
namespace {

/// DLPack's type codes, in the order of DType.
constexpr std::array<uint8_t, 13> type_codes = {kDLFloat, kDLFloat, kDLBfloat, kDLFloat, kDLInt,
                                                kDLUInt,  kDLInt,   kDLInt,    kDLBool,  kDLInt,
                                                kDLUInt,  kDLUInt,  kDLUInt};

DLDataType data_type_of(DType dtype) {
  return {type_codes.at(static_cast<size_t>(dtype)), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (size_t i = 0; i < type_codes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    const DLDataType known = data_type_of(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  throw Unsupported("Tenon has no dtype for DLPack's type code " + std::to_string(type.code) +
                    " with " + std::to_string(type.bits) + " bits");
}

template <class Managed>
constexpr bool is_versioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

template <class Managed>
constexpr const char* capsule_name = is_versioned<Managed> ? "dltensor_versioned" : "dltensor";

StridedData expose(NDArray& array, bool writable) {
  return unlocked([&] { return writable ? array.mutable_strided_data() : array.strided_data(); });
}

template <class Managed>
nb::object to_capsule(NDArray array, bool writable, bool is_copy = false) {
  struct Export {
    NDArray array;
    Shape shape;
    StridedData data;
    Managed managed = {};
  };
  auto exported = std::make_unique<Export>(Export{array, array.shape(), expose(array, writable)});
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = exported->data.data,
                       .device = {kDLCPU, 0},
                       .ndim = static_cast<int32_t>(array.rank()),
                       .dtype = data_type_of(array.dtype()),
                       .shape = exported->shape.begin(),
                       .strides = exported->data.strides.begin()};
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  if constexpr (is_versioned<Managed>) {
    managed.version = {1, 0};
    managed.flags = writable ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
    if (is_copy) managed.flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  }
  // A consumer renames the capsule, and calls the deleter itself.
  PyObject* const capsule = PyCapsule_New(&managed, capsule_name<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, capsule_name<Managed>) == 0) return;
    auto* const unused = static_cast<Managed*>(PyCapsule_GetPointer(self, capsule_name<Managed>));
    unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  managed.manager_ctx = exported.release();
  return nb::steal(capsule);
}

/// Takes over the tensor, and gives its owner, address, shape, strides, dtype and whether it is
/// read-only. The package checks those as it does for any NumPy array.
template <class Managed>
nb::object from_capsule(nb::handle capsule) {
  auto* const managed =
      static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name<Managed>));
  bool read_only = false;
  if constexpr (is_versioned<Managed>) {
    if (managed->version.major != 1) throw Unsupported("only version 1 of DLPack is supported");
    read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  }
  const DLTensor& tensor = managed->dl_tensor;
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost) {
    throw Unsupported("the array is not in the CPU's memory");
  }
  const DType dtype = dtype_from(tensor.dtype);
  Shape shape;
  Dims strides;
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    shape.push_back(tensor.shape[axis]);
    if (tensor.strides != nullptr) strides.push_back(tensor.strides[axis]);
  }
  if (tensor.strides == nullptr) strides = Layout::row_major(shape).strides;

  PyCapsule_SetName(capsule.ptr(),
                    is_versioned<Managed> ? "used_dltensor_versioned" : "used_dltensor");
  const nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* const self = static_cast<Managed*>(pointer);
    if (self->deleter != nullptr) enter_python([&] { self->deleter(self); });
  });
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  return nb::make_tuple(owner, address, to_python(shape), to_python(strides),
                        to_python(to_string(dtype)), read_only);
}

nb::object borrow_buffer(Arguments& in) {
  const nb::handle lender = in.take("array");
  const DType dtype = parse_dtype(in.next<std::string>("dtype"));
  auto request = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(lender.ptr(), request.get(), PyBUF_STRIDES) != 0) throw nb::python_error();
  const Py_buffer& buffer = *request;
  BorrowOptions options{.read_only = buffer.readonly != 0};
  options.owner = make_owner(request.release(), [](void* owned) {
    const std::unique_ptr<Py_buffer> granted(static_cast<Py_buffer*>(owned));
    enter_python([&] { PyBuffer_Release(granted.get()); });
  });
  Shape shape;
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    shape.push_back(buffer.shape[axis]);
    options.strides.push_back(buffer.shape[axis] > 1 ? buffer.strides[axis] / buffer.itemsize : 1);
  }
  return to_python(borrow(buffer.buf, shape, dtype, options));
}

/// A writable NumPy array over a model's result, or None if it is empty or bf16. A decoder has
/// dozens for each token, which the general way through Python would take a tenth of its time over.
nb::object lend_result(Arguments& in) {
  NDArray array = lend_in_place(in.next<NDArray>("result"));
  if (array.size() == 0 || array.dtype() == DType::bf16) return nb::none();
  const StridedData data = array.mutable_strided_data();
  const DLDataType type = data_type_of(array.dtype());
  const std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  return nb::ndarray<nb::numpy>(data.data, shape.size(), shape.data(), to_python(array),
                                data.strides.data(), {type.code, type.bits, 1})
      .cast();
}

}  // namespace

void bind_exchange(nb::module_& module) {
  define(module, "lend_result", lend_result);
  define(module, "borrow", borrow_buffer);
  define(module, "expose", [](Arguments& in) -> nb::object {
    auto x = in.next<NDArray>("x");
    const StridedData data = expose(x, in.next<bool>("writable"));
    return nb::make_tuple(reinterpret_cast<uintptr_t>(data.data), to_python(data.strides));
  });
  define(module, "to_capsule", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    const bool is_copy = in.next<bool>("is_copy");
    return in.next<bool>("versioned")
               ? to_capsule<DLManagedTensorVersioned>(x, x.is_writable(), is_copy)
               : to_capsule<DLManagedTensor>(x, x.is_writable());
  });
  define(module, "from_capsule", [](Arguments& in) {
    const nb::handle capsule = in.take("capsule");
    if (PyCapsule_IsValid(capsule.ptr(), capsule_name<DLManagedTensorVersioned>) != 0) {
      return from_capsule<DLManagedTensorVersioned>(capsule);
    }
    if (PyCapsule_IsValid(capsule.ptr(), capsule_name<DLManagedTensor>) == 0) {
      in.refuse(capsule, "a DLPack capsule that is not used yet");
    }
    return from_capsule<DLManagedTensor>(capsule);
  });
}

}  // namespace tenon::python
