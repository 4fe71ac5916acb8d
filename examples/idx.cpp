#include "idx.hpp"

#include <zlib.h>

#include <filesystem>
#include <memory>
#include <tenon/creation.hpp>

namespace examples {
namespace {

/// zlib passes a file that is not gzipped through unchanged.
std::string read_inflated(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw tenon::FileError("cannot open '" + path + "'");
  std::string bytes;
  std::string chunk(size_t{1} << 20, '\0');
  int count = 0;
  while ((count = gzread(file.get(), chunk.data(), static_cast<unsigned>(chunk.size()))) > 0) {
    bytes.append(chunk, 0, count);
  }
  int status = Z_OK;
  const char* message = gzerror(file.get(), &status);
  if (status != Z_OK) throw tenon::FileError(std::string("cannot read ") + message);
  return bytes;
}

tenon::NDArray parse_idx(std::string_view bytes) {
  if (bytes.size() < 4 || !bytes.starts_with(std::string_view("\0\0\x08", 3))) {
    throw tenon::FileError("it is not an IDX file of bytes");
  }
  const size_t header = 4 + 4 * size_t{static_cast<uint8_t>(bytes[3])};
  if (bytes.size() < header) throw tenon::FileError("its header is cut off");
  tenon::Shape shape;
  for (size_t at = 4; at < header; at += 4) {
    int64_t size = 0;
    for (const char byte : bytes.substr(at, 4)) size = size * 256 + static_cast<uint8_t>(byte);
    shape.push_back(size);
  }
  return tenon::from_bytes(bytes.data() + header, bytes.size() - header, shape, tenon::DType::u8);
}

}  // namespace

tenon::NDArray load_idx(const std::string& path) {
  const std::string found = std::filesystem::exists(path) ? path : path + ".gz";
  const std::string bytes = read_inflated(found);
  try {
    return parse_idx(bytes);
  } catch (const tenon::Error& error) {
    throw tenon::FileError("cannot read '" + found + "': " + error.what());
  }
}

}  // namespace examples
