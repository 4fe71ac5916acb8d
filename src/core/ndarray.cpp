#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"
#include "core/shapes.hpp"
#include "core/traced_value.hpp"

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

/// Has a trace hold only for the present sizes of the axes from `first` up to `last`.
[[gnu::noinline]] void fix_axes(const TracedValue& traced, size_t first, size_t last) {
  const sized::Sizes* open = traced.open_shape();
  for (size_t axis = first; open != nullptr && axis < last; ++axis) (*open)[axis].value();
}

}  // namespace

const Shape& NDArray::shape() const {
  const detail::Array& self = inside(*this);
  if (self.traced) fix_axes(*self.traced, 0, self.view.shape.size());
  return self.view.shape;
}

size_t NDArray::rank() const { return inside(*this).view.shape.size(); }

DType NDArray::dtype() const { return inside(*this).dtype; }

int64_t NDArray::size(int64_t axis) const {
  const detail::Array& self = inside(*this);
  const size_t along = normalize_axis(axis, self.view.shape.size());
  if (self.traced) fix_axes(*self.traced, along, along + 1);
  return self.view.shape[along];
}

Layout NDArray::layout() const {
  if (!inside(*this).storage) return Layout::row_major(shape());
  storage_of(*this).unshare();
  return desc_of(*this).layout;
}

bool NDArray::is_contiguous() const {
  return !inside(*this).storage || has_layout(Layout::row_major(shape()));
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
