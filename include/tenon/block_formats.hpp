#pragma once

#include <string_view>

#include "tenon/ops/blocks.hpp"

namespace tenon {

/// The format's name, such as "q4_k".
TENON_API std::string_view to_string(BlockFormat format);

/// The values and the bytes of one block. Both are 0 for dense, bits4 and bits8.
struct BlockSize {
  int64_t values = 0;
  int64_t bytes = 0;
};

TENON_API BlockSize block_size(BlockFormat format);

/// The shape [M, K] of the weight that is stored so.
TENON_API Shape shape_of(const BlockWeight& weight);

}  // namespace tenon
