#pragma once

#include <bit>

#include "core/desc.hpp"
#include "core/function_ref.hpp"
#include "tenon/files.hpp"
#include "tenon/ndarray.hpp"

// What the file formats share.

namespace tenon::io {

static_assert(std::endian::native == std::endian::little, "elements are stored as they lie");

/// What a format calls a dtype.
struct TypeName {
  std::string_view name;
  DType dtype;
};

/// The dtype that `names` calls `name`; the error lists the others.
DType find_dtype(std::span<const TypeName> names, std::string_view name);

/// What `names` calls `dtype`; empty if it has no name for it.
std::string_view find_name(std::span<const TypeName> names, DType dtype);

/// Takes `count` bytes off the front of `rest`, or says that the file is cut off within `part`.
std::string_view take(std::string_view& rest, uint64_t count, std::string_view part);

/// The number that up to eight bytes spell, least significant first, and the reverse.
uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(uint64_t number, size_t bytes);

/// Text from a file, made short and printable for a message.
std::string excerpt(std::string_view raw);

/// Throws that `bytes` are not `format`, and what they are if that is known.
[[noreturn]] void refuse_format(std::string_view bytes, std::string_view format);

/// Runs `parse`. Whatever it finds wrong becomes a FileError that starts with `source`.
void parse_within(std::string_view source, FunctionRef<void()> parse);

/// A row-major array from elements that lie as `stored` says, at any alignment.
NDArray read_elements(const Desc& stored, std::string_view bytes, bool big_endian = false);

/// Appends the elements in row-major order, leaving the array's own layout as it is.
void write_elements(AtomicFile& file, const NDArray& array);

}  // namespace tenon::io
