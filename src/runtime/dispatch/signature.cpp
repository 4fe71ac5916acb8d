#include "runtime/dispatch/signature.hpp"

#include <bit>

namespace tenon {

void Signature::spill(int64_t word) {
  if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
  spilled_.push_back(word);
  ++size_;
}

void Signature::add(const Dims& dims) {
  add(static_cast<int64_t>(dims.size()));
  for (const int64_t value : dims) add(value);
}

void Signature::add(const Desc& desc) {
  if (!desc) return add(int64_t{-1});
  const Layout& layout = desc.layout;
  add(int64_t{layout.block_size} << 24 | (layout.block_axis + 1) << 16 |
      static_cast<int>(desc.dtype) << 8 | static_cast<int>(desc.rank()));
  for (size_t axis = 0; axis < desc.rank(); ++axis) {
    add(desc.shape[axis]);
    if (desc.shape[axis] > 1) add(layout.strides[axis]);
  }
}

void Signature::add(std::string_view text) {
  add(static_cast<int64_t>(text.size()));
  for (const char letter : text) add(int64_t{letter});
}

size_t hash_words(std::span<const int64_t> words) {
  // Each word has a factor of its own, so that no multiplication waits for another.
  constexpr uint64_t golden = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  uint64_t factor = golden;
  for (const int64_t word : words) {
    hash = std::rotl(hash, 23) + word * factor;
    factor += 2 * golden;
  }
  return hash ^ (hash >> 32);
}

}  // namespace tenon
