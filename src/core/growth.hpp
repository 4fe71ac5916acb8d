#pragma once

#include "core/array.hpp"

// Arrays that grow along one axis, such as a decoder's keys and values. Each new one lies in the
// memory of the one before where it can, so that only its new rows need be written.

namespace tenon {

/// An array of `shape` whose elements are yet to be written, and whose first rows along `axis` are
/// to be those of `past`. If it has the address of `past`, they are there already.
///
/// It is row-major and has its memory to itself, unless `past` came from here too.
NDArray allocate_after(const Elements& past, const Shape& shape, size_t axis);

/// Notes that someone outside the library may now write elements that came from `allocate_after`.
void note_lent(const Elements& elements);

}  // namespace tenon
