#pragma once

#include "core/cut.hpp"
#include "core/storage.hpp"
#include "tenon/ndarray.hpp"

namespace tenon {

struct GradientNode;
struct TracedValue;

namespace detail {

/// What the copies of one NDArray share.
struct Array {
  View view;
  DType dtype = DType::f32;
  /// Null for a placeholder, which stands for a value while a function is traced.
  std::shared_ptr<Storage> storage;
  /// Why it cannot be written; null if it can.
  const char* read_only_reason = nullptr;

  /// If it requires gradients: the call that made it, which of that call's outputs it is, and the
  /// storage's version then.
  std::shared_ptr<GradientNode> origin;
  size_t origin_output = 0;
  uint64_t origin_version = 0;
  Cut cut;
  /// The storage's own cut when the array was detached, which does not count for it.
  Cut detached_from;

  std::shared_ptr<TracedValue> traced;
};

struct Access {
  static const std::shared_ptr<Array>& get(const NDArray& array) { return array.array_; }
  static NDArray wrap(std::shared_ptr<Array> inside) {
    NDArray array;
    array.array_ = std::move(inside);
    return array;
  }
};

}  // namespace detail

/// The inside of an array; throws if it is undefined.
detail::Array& inside(const NDArray& array);

/// The vector start, start + step, ... of `count` elements.
NDArray progression(double start, double step, int64_t count, DType dtype);

/// An undefined array that remembers under which name it was looked up.
NDArray never_assigned(std::string_view name);

/// That name; null for any other array.
const std::string* unassigned_name(const NDArray& array);

/// The storage of an array; throws if it is undefined or a placeholder.
Storage& storage_of(const NDArray& array);

/// Where the elements lie now; nowhere for an undefined array. A writer calls `touch` too.
Elements elements_of(const NDArray& array);

/// As `elements_of`, for a kernel to read. Those take a bool for 0 or 1, so if someone outside the
/// library has written another byte, this is a corrected copy.
Elements readable_elements(const NDArray& array);

/// The shape without fixing its open sizes, for a message or a check that is made again per call.
inline const Shape& sample_shape(const NDArray& array) { return inside(array).view.shape; }

/// As `elements_of(array).desc`; row-major for a placeholder.
Desc desc_of(const NDArray& array);

/// All that the array's elements were cut off from, whichever view wrote them.
Cut cut_on(const NDArray& array);

/// Notes what the elements that were just written into an array are cut off from. Unless the write
/// `adds`, that replaces what the array's own elements had.
void note_written_cut(const NDArray& array, const Cut& cut, bool adds);

/// Comes before every write. Throws, with the reason, unless the array may be written.
void require_writable(const NDArray& array);

/// A buffer for `desc` whose padding lanes are zero.
Buffer allocate_for(const Desc& desc, Purpose purpose = Purpose::elements);

/// An array that has `buffer` to itself, laid out as `desc` says.
NDArray adopt(const Desc& desc, Buffer buffer);

/// A new array whose elements are yet to be written.
NDArray allocate(const Desc& desc);

/// An array over memory that someone else keeps alive and may write.
NDArray wrap_memory(const Desc& desc, const void* data, bool writable);

/// Another view of the storage of `base`, which knows nothing of gradients.
NDArray make_view(const NDArray& base, const View& view);

/// An array without elements that stands for `value`.
NDArray make_placeholder(const Shape& shape, DType dtype, std::shared_ptr<TracedValue> value);

}  // namespace tenon
