#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tenon/files.hpp"
#include "tenon/named_arrays.hpp"

// Loaded arrays are row-major and, unless mapped, own their memory. A save replaces the file in one
// step or not at all. Whatever is wrong with a file throws FileError.

namespace tenon {

/// The array in a NumPy .npy file.
TENON_API NDArray load_npy(const std::string& path);

/// The array in the bytes of a .npy file.
TENON_API NDArray parse_npy(std::string_view bytes);

/// Saves an array of any layout as a .npy file, which has every dtype but bf16.
TENON_API void save_npy(const std::string& path, const NDArray& array);

/// The free text that a safetensors file holds beside its arrays.
using Metadata = std::map<std::string, std::string>;

/// The arrays of a safetensors file, in the order in which Tenon saved them, or else in that of
/// their data. Sets `metadata` if it is given.
TENON_API NamedArrays load_safetensors(const std::string& path, Metadata* metadata = nullptr);

/// As `load_safetensors`, but the arrays are as `map_array` gives them. The path may also be that
/// of a JSON index of shards, such as model.safetensors.index.json; `metadata` is then that of them
/// all.
TENON_API NamedArrays map_safetensors(const std::string& path, Metadata* metadata = nullptr);

/// The arrays in the bytes of a safetensors file.
TENON_API NamedArrays parse_safetensors(std::string_view bytes, Metadata* metadata = nullptr);

/// Saves arrays of any layout and dtype as a safetensors file, each aligned, keeping their order.
TENON_API void save_safetensors(const std::string& path, const NamedArrays& arrays,
                                const Metadata& metadata = {});

/// A read-only array of the row-major elements at `offset` bytes into `file`, aligned or not.
///
/// Nothing is read until it is needed, and a compiled function that packs it keeps no other copy.
/// That read throws if the file was written meanwhile.
TENON_API NDArray map_array(const MappedFile& file, size_t offset, const Shape& shape, DType dtype);

}  // namespace tenon
