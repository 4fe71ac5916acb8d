#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tenon/ops/blocks.hpp"

// GGUF, the format of llama.cpp, in versions 2 and 3. Whatever is wrong with a file throws
// FileError.

namespace tenon {

/// A value among a file's metadata. Integers are int64_t, unless the file has them as u64.
using GgufValue = std::variant<bool, int64_t, uint64_t, double, std::string, std::vector<bool>,
                               std::vector<int64_t>, std::vector<uint64_t>, std::vector<double>,
                               std::vector<std::string>>;

struct GgufTensor {
  /// In values, with the outermost axis first. The file lists them the other way round.
  Shape shape;
  BlockFormat format = BlockFormat::dense;
  /// Of that shape if the format is dense. Otherwise u8, with a row's bytes along the last axis.
  NDArray data;
};

struct Gguf {
  std::map<std::string, GgufValue> metadata;
  std::map<std::string, GgufTensor> tensors;
};

/// The contents of a file, or of a split one given its first part. The tensors are as `map_array`
/// gives them: read-only, and not read until they are needed.
TENON_API Gguf load_gguf(const std::string& path);

/// The contents of the bytes of one file. The tensors are copies.
TENON_API Gguf parse_gguf(std::string_view bytes);

}  // namespace tenon
