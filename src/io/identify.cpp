#include "tenon/files.hpp"

namespace tenon {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view pytorch_pickle =
    "a PyTorch pickle (export the model to ONNX, or save its weights as safetensors)";

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view meaning;
};

constexpr Magic magics[] = {
    {0, "version https://git-lfs", "a Git LFS pointer (fetch the real file with `git lfs pull`)"},
    {0, "\x93NUMPY", "a NumPy .npy file"},
    {0, "\x89HDF\r\n", "an HDF5 file"},
    {0, "\x89PNG\r\n", "a PNG image"},
    {0, "\xFF\xD8\xFF", "a JPEG image"},
    {0, "GGUF", "a GGUF file"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "\x1F\x8B\x08", "compressed with gzip (unpack it first)"},
    {2, "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19", pytorch_pickle},
};

bool has_at(std::string_view bytes, size_t offset, std::string_view part) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(part);
}

std::string_view without_spaces(std::string_view start) {
  return start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
}

/// A zip archive starts with the name of its first member.
std::string_view identify_zip(std::string_view start) {
  if (start.find("data.pkl") != std::string_view::npos) return pytorch_pickle;
  if (start.find(".npy") != std::string_view::npos) return "a NumPy .npz archive (unzip it first)";
  return "a zip archive";
}

std::string_view identify_text(std::string_view start) {
  start = without_spaces(start);
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html", "<HTML"}) {
    if (start.starts_with(tag)) return "a web page (the download may have failed)";
  }
  const bool is_json = start.starts_with('{') && start.find('\0') == std::string_view::npos;
  return is_json ? "JSON text" : "";
}

std::string_view identify(std::string_view start) {
  if (start.empty()) return "empty";
  // This comes first, since the header's length before it may spell any short magic number.
  if (has_at(start, 4, "\0\0\0\0"sv) && without_spaces(start.substr(8)).starts_with('{')) {
    return "a safetensors file";
  }
  for (const Magic& magic : magics) {
    if (has_at(start, magic.offset, magic.bytes)) return magic.meaning;
  }
  if (start.starts_with("PK\x03\x04")) return identify_zip(start);
  for (const std::string_view protocol : {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"}) {
    if (start.starts_with(protocol)) return "a Python pickle";
  }
  return identify_text(start);
}

}  // namespace

std::string identify_file(std::string_view bytes) {
  constexpr size_t enough = 512;
  return std::string(identify(bytes.substr(0, enough)));
}

}  // namespace tenon
