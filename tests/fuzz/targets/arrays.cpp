// The readers of .npy and safetensors files.

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "fuzz/target.hpp"
#include "support/support.hpp"
#include "tenon/creation.hpp"
#include "tenon/io.hpp"

namespace tenon::fuzz {
namespace {

/// The files that NumPy and the safetensors package wrote, but for those that are to be refused.
std::vector<std::string> stored_files(const std::string& extension,
                                      bool (*accepts)(std::string_view)) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator("tests/io/files")) {
    const std::string bytes(MappedFile(entry.path()).bytes());
    if (entry.path().extension() == extension && accepts(bytes)) files.push_back(bytes);
  }
  std::ranges::sort(files);
  return files;
}

/// Reads every element, and gives the bytes that they take.
size_t use(const NDArray& array) {
  demand(array.is_contiguous(), "a loaded array must be row-major");
  const Scope plainest({.backend = Backend::reference});
  demand(array.astype(DType::f64).size() == array.size(), "a cast must keep the size");
  return array.size() * size_of(array.dtype());
}

bool accepts_npy(std::string_view bytes) {
  try {
    demand(use(parse_npy(bytes)) <= bytes.size(), "an array must be no larger than its file");
    return true;
  } catch (const FileError&) {
    return false;
  }
}

bool accepts_safetensors(std::string_view bytes) {
  try {
    Metadata metadata;
    size_t total = 0;
    for (const auto& [name, array] : parse_safetensors(bytes, &metadata)) total += use(array);
    demand(total <= bytes.size(), "the arrays must be no larger than their file");
    return true;
  } catch (const FileError&) {
    return false;
  }
}

/// Changes a header whose length, of type `Length`, stands at `Offset`, and keeps that true.
template <class Length, size_t Offset>
std::string change_header(std::string bytes, Random& random) {
  constexpr size_t start = Offset + sizeof(Length);
  if (bytes.size() < start) return bytes;
  Length length = 0;
  std::memcpy(&length, bytes.data() + Offset, sizeof(length));
  const auto change = random() % 2 == 0 ? change_number : change_bytes;
  const std::string header = change(bytes.substr(start, length), random);
  bytes.replace(start, length, header);
  length = static_cast<Length>(header.size());
  std::memcpy(bytes.data() + Offset, &length, sizeof(length));
  return bytes;
}

const AddTarget npy("npy", {[] { return stored_files(".npy", accepts_npy); }, accepts_npy,
                            change_header<uint16_t, 8>});

const AddTarget safetensors("safetensors",
                            {[] { return stored_files(".safetensors", accepts_safetensors); },
                             accepts_safetensors, change_header<uint64_t, 0>});

}  // namespace
}  // namespace tenon::fuzz
