#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"
#include "core/shapes.hpp"

namespace tenon {
namespace {

void read_as(const NDArray& array, void* destination, DType dtype) {
  const Elements elements = readable_elements(array);
  const ThreadGuard threads(active_settings().threads);
  copy_elements(elements.desc, elements.data, {array.shape(), dtype}, destination);
}

void require_element_type(const NDArray& array, DType dtype) {
  require(array.dtype() == dtype, "the array holds ", array.dtype(), ", but was read as ", dtype,
          "; astype converts it");
}

}  // namespace

const Shape& NDArray::shape() const { return inside(*this).view.shape; }

DType NDArray::dtype() const { return inside(*this).dtype; }

int64_t NDArray::size(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

Layout NDArray::layout() const {
  return inside(*this).storage ? desc_of(*this).layout : Layout::row_major(shape());
}

bool NDArray::has_layout(const Layout& wanted) const {
  return Desc(shape(), dtype(), layout()).has_layout(wanted);
}

bool NDArray::is_writable() const { return inside(*this).read_only_reason == nullptr; }

bool NDArray::shares_storage(const NDArray& other) const {
  return &storage_of(*this) == &storage_of(other);
}

void NDArray::read(void* destination, DType dtype) const {
  require_element_type(*this, dtype);
  read_as(*this, destination, dtype);
}

void NDArray::read_item(void* destination, DType dtype) const {
  require(size() == 1, "item: needs exactly one element, but the shape is ", shape());
  read_as(*this, destination, dtype);
}

void* NDArray::contiguous_data(DType dtype, bool for_writing) const {
  require_element_type(*this, dtype);
  require(Desc(shape(), dtype, {inside(*this).view.strides}).is_row_major(), "the view ", shape(),
          " with strides ", inside(*this).view.strides,
          " is not contiguous, so it has no row-major pointer; copy() gives an array that has");
  return (for_writing ? NDArray(*this).mutable_strided_data() : strided_data()).data;
}

StridedData NDArray::strided_data() const {
  storage_of(*this).pin();
  const Elements elements = elements_of(*this);
  return {elements.data, elements.desc.layout.strides};
}

StridedData NDArray::mutable_strided_data() {
  require_writable(*this);
  const StridedData data = strided_data();
  storage_of(*this).lend();
  return data;
}

void NDArray::freeze() { storage_of(*this).set_exposed(false); }

bool NDArray::requires_grad() const { return inside(*this).origin != nullptr; }

NDArray NDArray::detach() const {
  auto detached = std::make_shared<detail::Array>(inside(*this));
  detached->origin = nullptr;
  detached->cut = {};
  if (detached->storage) detached->detached_from = detached->storage->written_cut();
  return detail::Access::wrap(std::move(detached));
}

}  // namespace tenon
