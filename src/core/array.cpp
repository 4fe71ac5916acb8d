#include "core/array.hpp"

#include <cstring>
#include <utility>

#include "core/copy.hpp"
#include "core/errors.hpp"
#include "core/new_storages.hpp"
#include "core/traced_value.hpp"

namespace tenon {
namespace {

thread_local NewStorages* new_storages = nullptr;

/// The caller's memory, which a Buffer points at without owning it.
Buffer unowned(const void* data) {
  return {Buffer(), static_cast<std::byte*>(const_cast<void*>(data))};
}

/// The deleter of a null pointer, which gives an undefined array a name at no cost to the others.
struct UnassignedName {
  void operator()(detail::Array* /*none*/) const {}

  std::string name;
};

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

NewStorages::NewStorages() : outer_(std::exchange(new_storages, this)) {}

NewStorages::~NewStorages() { new_storages = outer_; }

void NewStorages::note(const std::shared_ptr<Storage>& storage) {
  if (new_storages != nullptr) new_storages->made_.insert(storage);
}

detail::Array& inside(const NDArray& array) {
  if (array.defined()) return *detail::Access::get(array);
  if (const std::string* name = unassigned_name(array))
    fail("the array is undefined: none was stored under the name '", *name, "'");
  fail("the array is undefined: it was default-constructed or moved from");
}

NDArray never_assigned(std::string_view name) {
  return detail::Access::wrap({nullptr, UnassignedName{std::string(name)}});
}

const std::string* unassigned_name(const NDArray& array) {
  const auto* const deleter = std::get_deleter<UnassignedName>(detail::Access::get(array));
  return deleter != nullptr ? &deleter->name : nullptr;
}

Storage& storage_of(const NDArray& array) { return *shared_storage(array); }

Elements elements_of(const NDArray& array) {
  if (!array.defined()) return {};
  return storage_of(array).locate(inside(array).view);
}

Elements readable_elements(const NDArray& array) {
  Elements elements = elements_of(array);
  const Desc& desc = elements.desc;
  if (!desc || desc.dtype != DType::boolean || !storage_of(array).was_exposed()) return elements;
  const auto* const bytes = static_cast<const uint8_t*>(elements.data);
  // A view with wide gaps is quicker copied than scanned.
  if (const auto span = static_cast<int64_t>(desc.span_bytes()); span <= 16 * desc.size()) {
    uint8_t seen = 0;
    for (int64_t i = 0; i < span; ++i) seen |= bytes[i];
    if (seen <= 1) return elements;
  }
  const Desc dense(desc.shape, desc.dtype);
  Buffer corrected = allocate_for(dense);
  copy_elements(desc.with(DType::u8), bytes, dense, corrected.get());
  return {dense, corrected.get(), std::move(corrected)};
}

Desc desc_of(const NDArray& array) {
  if (array.defined() && !inside(array).storage) return {array.shape(), array.dtype()};
  return elements_of(array).desc;
}

Cut cut_on(const NDArray& array) {
  const detail::Array& self = inside(array);
  Cut cut = self.cut;
  if (self.storage && self.storage->written_cut() != self.detached_from)
    cut.join(self.storage->written_cut());
  return cut;
}

void note_written_cut(const NDArray& array, const Cut& cut, bool adds) {
  detail::Array& self = inside(array);
  if (!adds) self.cut = {};
  if (!self.storage) return self.cut.join(cut);
  Cut& written = self.storage->written_cut();
  if (!adds && array.size() == self.storage->size()) written = {};
  // A write to a parameter updates it, and its gradient starts afresh.
  if (self.storage->leaves() == 0) written.join(cut);
}

void require_writable(const NDArray& array) {
  const detail::Array& self = inside(array);
  require(self.read_only_reason == nullptr, "the array ", self.view.shape,
          " is read-only: ", self.read_only_reason);
  if (self.storage) self.storage->unshare();
}

Buffer allocate_for(const Desc& desc, Purpose purpose) {
  Buffer buffer = allocate_buffer(desc.span_bytes(), purpose);
  if (desc.is_padded()) std::memset(buffer.get(), 0, desc.span_bytes());
  return buffer;
}

NDArray adopt(const Desc& desc, Buffer buffer) {
  auto storage = std::make_shared<Storage>(desc, std::move(buffer));
  NewStorages::note(storage);
  return make_array(View::whole(desc.shape), desc.dtype, std::move(storage));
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
  inside(result).detached_from = self.detached_from;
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
