#include "core/array.hpp"

#include <cstring>

#include "core/errors.hpp"
#include "core/traced_value.hpp"

namespace tenon {
namespace {

/// The caller's memory, which a Buffer points at without owning it.
Buffer unowned(const void* data) {
  return {Buffer(), static_cast<std::byte*>(const_cast<void*>(data))};
}

const std::shared_ptr<Storage>& shared_storage(const NDArray& array) {
  const detail::Array& self = inside(array);
  return self.storage ? self.storage : inside(self.traced->materialize()).storage;
}

NDArray make_array(const View& view, DType dtype, std::shared_ptr<Storage> storage) {
  auto array = std::make_shared<detail::Array>();
  array->view = view;
  array->dtype = dtype;
  array->storage = std::move(storage);
  return detail::Access::wrap(std::move(array));
}

}  // namespace

detail::Array& inside(const NDArray& array) {
  require(array.defined(), "the array is undefined: it was default-constructed or moved from");
  return *detail::Access::get(array);
}

Storage& storage_of(const NDArray& array) { return *shared_storage(array); }

Elements elements_of(const NDArray& array) {
  if (!array.defined()) return {};
  return storage_of(array).locate(inside(array).view);
}

Desc desc_of(const NDArray& array) {
  if (array.defined() && !inside(array).storage) return {array.shape(), array.dtype()};
  return elements_of(array).desc;
}

void require_writable(const NDArray& array) {
  const char* reason = inside(array).read_only_reason;
  require(reason == nullptr, "the array ", array.shape(), " is read-only: ", reason);
}

Buffer allocate_for(const Desc& desc, Purpose purpose) {
  Buffer buffer = allocate_buffer(desc.span_bytes(), purpose);
  if (desc.is_padded()) std::memset(buffer.get(), 0, desc.span_bytes());
  return buffer;
}

NDArray adopt(const Desc& desc, Buffer buffer) {
  return make_array(View::whole(desc.shape), desc.dtype,
                    std::make_shared<Storage>(desc, std::move(buffer)));
}

NDArray allocate(const Desc& desc) { return adopt(desc, allocate_for(desc)); }

NDArray wrap_memory(const Desc& desc, const void* data, bool writable) {
  NDArray array = desc.layout.is_blocked()
                      ? adopt(desc, unowned(data))
                      : make_view(adopt({{desc.span()}, desc.dtype}, unowned(data)),
                                  {desc.shape, desc.layout.strides});
  storage_of(array).set_exposed(true);
  if (!writable) inside(array).read_only_reason = "its memory belongs to someone else";
  return array;
}

NDArray make_view(const NDArray& base, const View& view) {
  const detail::Array& self = inside(base);
  const bool is_empty = view.shape.product() == 0;
  const Desc desc = storage_of(base).locate(is_empty ? View::whole(view.shape) : view).desc;
  NDArray result =
      make_array(is_empty ? View::whole(view.shape) : view, self.dtype, shared_storage(base));
  inside(result).read_only_reason = self.read_only_reason;
  if (desc.overlaps_itself()) {
    inside(result).read_only_reason = "several of its elements share one place, as in a broadcast";
  }
  return result;
}

NDArray make_placeholder(const Shape& shape, DType dtype, std::shared_ptr<TracedValue> value) {
  NDArray array = make_array(View::whole(shape), dtype, nullptr);
  inside(array).traced = std::move(value);
  return array;
}

}  // namespace tenon
