// The reader of GGUF files.

#include "tenon/gguf.hpp"

#include <cstring>

#include "fuzz/target.hpp"
#include "tenon/block_formats.hpp"
#include "tenon/creation.hpp"
#include "tenon/files.hpp"

namespace tenon::fuzz {
namespace {

bool accepts_gguf(std::string_view bytes) {
  try {
    size_t total = 0;
    for (const auto& [name, tensor] : parse_gguf(bytes).tensors) {
      total += tensor.data.size() * size_of(tensor.data.dtype());
      if (tensor.format == BlockFormat::dense || tensor.shape.size() != 2) continue;
      const BlockWeight weight{tensor.data, tensor.format};
      demand(shape_of(weight) == tensor.shape, "a tensor's bytes must give its shape");
      if (tensor.data.size() == 0) continue;
      demand(block_gather(full({}, -1, DType::i64), weight).size() == tensor.shape[1],
             "a row must be readable");
    }
    demand(total <= bytes.size(), "the tensors must be no larger than their file");
    return true;
  } catch (const FileError&) {
    return false;
  }
}

/// Counts, sizes and offsets are words of 4 or 8 bytes, which lie at any alignment.
std::string change_word(std::string bytes, Random& random) {
  const int64_t word = awkward_integer(random);
  const size_t size = random() % 2 == 0 ? 4 : 8;
  if (bytes.size() > size) std::memcpy(&bytes[random() % (bytes.size() - size)], &word, size);
  return bytes;
}

std::vector<std::string> gguf_seeds() {
  return {std::string(MappedFile("tests/io/files/every_type.gguf").bytes())};
}

const AddTarget gguf("gguf", {gguf_seeds, accepts_gguf, change_word});

}  // namespace
}  // namespace tenon::fuzz
