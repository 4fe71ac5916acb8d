#pragma once

#include "core/array.hpp"

// Arrays that grow along one axis, such as a decoder's keys and values. Each new one lies in the
// memory of the one before where it can, so that only its new rows need be written.

namespace tenon {

/// An array of `shape` whose elements are yet to be written, and whose first rows along `axis` are
/// to be those of `past`. If they are there already, `rows_of_past` is set to its address.
///
/// It is row-major and has its memory to itself, unless `past` came from here too.
NDArray allocate_after(const Elements& past, const Shape& shape, size_t axis,
                       const void*& rows_of_past);

/// The same elements at an address of their own, where a write reaches no other array, and from
/// where they can come back as `past`. Null unless they came from above and can be shown so.
Buffer window_on(const Elements& elements);

}  // namespace tenon
