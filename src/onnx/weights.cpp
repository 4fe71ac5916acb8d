#include "onnx/weights.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "onnx/element_types.hpp"
#include "onnx/limits.hpp"
#include "onnx/messages.hpp"
#include "onnx/wire.hpp"
#include "tenon/creation.hpp"
#include "tenon/io.hpp"

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;

// The ways in which a TensorProto holds its elements.
struct Elements {
  Names pieces;  // Little-endian bytes: raw_data, float_data or double_data.
  std::vector<int64_t> integers;
  std::map<std::string_view, std::string_view> external_entries;
  bool is_external = false;
};

Elements elements_of(std::string_view message) {
  Elements result;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 4: result.pieces.push_back(field.fixed(sizeof(float))); break;
      case 5:
      case 7:
      case 11: field.append_integers(result.integers); break;
      case 9: result.pieces.push_back(field.bytes()); break;
      case 10: result.pieces.push_back(field.fixed(sizeof(double))); break;
      case 13: {
        const auto [key, value] = parse_entry(field.bytes());
        result.external_entries[key] = value;
        break;
      }
      case 14: result.is_external = field.integer() == 1; break;
      default: break;
    }
  }
  return result;
}

// The pieces in a row, then the low bytes of each integer, or its truth.
std::string joined(const Elements& elements, DType dtype) {
  std::string bytes;
  for (const std::string_view piece : elements.pieces) bytes += piece;
  for (const int64_t integer : elements.integers) {
    const int64_t value = dtype == DType::boolean && integer != 0 ? 1 : integer;
    bytes.append(reinterpret_cast<const char*>(&value), size_of(dtype));
  }
  return bytes;
}

std::optional<size_t> checked_bytes(const Tensor& tensor, DType dtype) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : tensor.dims) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return bytes;
}

size_t valid_bytes(const Tensor& tensor) {
  if (const auto bytes = checked_bytes(tensor, to_dtype(tensor.type))) return *bytes;
  fail<FileError>({"its shape ", Shape(tensor.dims), " is not valid"});
}

// A tensor of narrow integers as the vector of its bytes.
Tensor as_bytes(Tensor tensor) {
  const size_t per_byte = 8 / find_narrow_type(tensor.type)->bits;
  tensor.type = element_type(DType::u8);
  tensor.dims = {static_cast<int64_t>((valid_bytes(tensor) + per_byte - 1) / per_byte)};
  return tensor;
}

[[noreturn]] void rethrow_for(const Tensor& tensor) {
  rethrow_with(tensor.name.empty() ? "a tensor: " : "tensor " + quote(tensor.name) + ": ");
}

std::string copy_of(std::string_view part, const MappedFile& file) {
  std::string bytes(part.size(), '\0');
  file.read(part.data() - file.bytes().data(), part.size(), bytes.data());
  return bytes;
}

// The array whose elements are `data`, which is borrowed if it lies in `file`.
NDArray array_of(const Tensor& tensor, std::string_view data, const MappedFile* file = nullptr) {
  const DType dtype = to_dtype(tensor.type);
  if (const size_t size = valid_bytes(tensor); data.size() != size) {
    fail<FileError>(
        {dtype, Shape(tensor.dims), " takes ", size, " bytes, but it has ", data.size()});
  }
  const auto is_no_bool = [](char byte) { return (byte & ~1) != 0; };
  if (dtype == DType::boolean && std::ranges::any_of(data, is_no_bool)) {
    std::string truths(data);
    std::ranges::replace_if(truths, is_no_bool, 1);
    return array_of(tensor, truths);
  }
  // Shapes and scalars lie on pages that parsing has read anyway.
  constexpr size_t small = 256;
  if (file == nullptr || data.size() <= small) {
    return from_bytes(data.data(), data.size(), tensor.dims, dtype);
  }
  return map_array(*file, data.data() - file->bytes().data(), tensor.dims, dtype);
}

bool lies_in(std::string_view part, const MappedFile& file) {
  const std::string_view whole = file.bytes();
  const std::less<> before;
  return !before(part.data(), whole.data()) && before(part.data(), whole.data() + whole.size());
}

uint64_t parse_count(std::string_view digits) {
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || stop != digits.end())
    fail<FileError>({quote(digits), " is no byte count"});
  return value;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// The folders into which a download cache may link the files in `folder`: those that the links to
// the model lead through, and the `blobs` beside the `snapshots` of a Hugging Face repository.
std::vector<fs::path> cache_folders(const fs::path& folder, fs::path model) {
  constexpr size_t most_links = 40;
  std::vector<fs::path> folders;
  std::error_code error;
  while (folders.size() < most_links && fs::is_symlink(model, error)) {
    model = model.parent_path() / fs::read_symlink(model, error);
    folders.push_back(fs::canonical((fs::path(".") / model).parent_path(), error));
  }
  for (fs::path up = fs::canonical(folder, error); up.has_relative_path(); up = up.parent_path()) {
    if (up.filename() == "snapshots") folders.push_back(up.parent_path() / "blobs");
  }
  return folders;
}

// A repository's blob may in turn be a link to blobs/XX/HASH, which the whole cache shares.
bool is_cached(const fs::path& data, const fs::path& folder, const fs::path& model) {
  return std::ranges::any_of(cache_folders(folder, model), [&](const fs::path& blobs) {
    const fs::path shared = blobs.parent_path().parent_path() / "blobs";
    std::error_code error;
    return data.parent_path() == blobs ||
           (blobs.filename() == "blobs" &&
            data.parent_path().parent_path() == fs::canonical(shared, error));
  });
}

}  // namespace

Weights::Weights(const std::string& path, std::optional<MappedFile> file)
    : folder_((fs::path(".") / path).parent_path()), model_path_(path), model_(std::move(file)) {}

NDArray Weights::load(const Tensor& tensor) {
  try {
    if (find_narrow_type(tensor.type)) return dense(as_bytes(tensor));
    return tensor.sparse_parts.empty() ? dense(tensor) : sparse(tensor);
  } catch (const Error&) {
    rethrow_for(tensor);
  }
}

std::string Weights::external_bytes(const Tensor& tensor) {
  try {
    const auto [file, bytes] = external(tensor, elements_of(tensor.message).external_entries);
    return copy_of(bytes, file);
  } catch (const Error&) {
    rethrow_for(tensor);
  }
}

NDArray Weights::dense(const Tensor& tensor) {
  const Elements elements = elements_of(tensor.message);
  if (elements.is_external) {
    const auto [file, bytes] = external(tensor, elements.external_entries);
    return array_of(tensor, bytes, &file);
  }
  if (elements.pieces.size() != 1 || !elements.integers.empty()) {
    return array_of(tensor, joined(elements, to_dtype(tensor.type)));
  }
  const std::string_view data = elements.pieces[0];
  return array_of(tensor, data, model_ && lies_in(data, *model_) ? &*model_ : nullptr);
}

NDArray Weights::sparse(const Tensor& tensor) {
  const DType dtype = to_dtype(tensor.type);
  const size_t width = size_of(dtype);
  const size_t size = valid_bytes(tensor);
  if (size / width > max_generated_elements) {
    fail<Unsupported>({"a sparse tensor may have at most ", max_generated_elements, " elements"});
  }
  const NDArray values = dense(tensor.sparse_parts[0]);
  const NDArray indices = dense(tensor.sparse_parts[1]);
  // An index is a row of coordinates, or one position among all the elements.
  const Shape bounds =
      indices.rank() == 2 ? Shape(tensor.dims) : Shape{static_cast<int64_t>(size / width)};
  if (indices.dtype() != DType::i64 || indices.size() != values.size() * std::ssize(bounds)) {
    fail<FileError>({"indices ", indices.dtype(), indices.shape(), " do not go with ",
                     values.size(), " values"});
  }
  std::string packed(values.size() * width, '\0');
  values.read(packed.data(), dtype);
  const std::vector<int64_t> coordinates = indices.to_vector<int64_t>();
  std::string bytes(size, '\0');
  for (int64_t value = 0, next = 0; value < values.size(); ++value) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      const int64_t index = coordinates[next++];
      if (index < 0 || index >= bound) fail<FileError>({"index ", index, " is out of range"});
      position = position * bound + index;
    }
    std::memcpy(&bytes[position * width], &packed[value * width], width);
  }
  return array_of(tensor, bytes);
}

Weights::Extent Weights::external(const Tensor& tensor,
                                  const std::map<std::string_view, std::string_view>& entries) {
  if (!entries.contains("location")) fail<FileError>({"its external data has no location"});
  const std::string location(entries.at("location"));
  if (!data_files_.contains(location)) data_files_.emplace(location, MappedFile(locate(location)));
  const MappedFile& file = data_files_.at(location);
  const std::string_view bytes = file.bytes();
  const uint64_t offset = entries.contains("offset") ? parse_count(entries.at("offset")) : 0;
  const uint64_t rest = bytes.size() - std::min<uint64_t>(offset, bytes.size());
  const uint64_t length = entries.contains("length") ? parse_count(entries.at("length"))
                          : find_dtype(tensor.type)  ? valid_bytes(tensor)
                                                     : rest;
  if (offset > bytes.size() || length > rest) {
    fail<FileError>({"its ", length, " bytes at offset ", offset, " reach past the end of ",
                     quote(location), ", which has ", bytes.size()});
  }
  return {file, bytes.substr(offset, length)};
}

std::string Weights::locate(std::string_view location) const {
  if (folder_.empty()) {
    fail<FileError>({"its data is in the file ", quote(location),
                     ", so a model from memory needs the option data_folder"});
  }
  const fs::path relative = fs::path(location).lexically_normal();
  bool is_inside = relative.is_relative() && !lies_in(relative, "..") &&
                   location.find('\0') == std::string_view::npos;
  std::error_code error;
  const fs::path path = is_inside ? fs::canonical(folder_ / relative, error) : fs::path();
  if (error) fail<FileError>({"cannot open its data, ", quote(location), ": ", error.message()});
  if (!is_inside ||
      !(lies_in(path, fs::canonical(folder_, error)) || is_cached(path, folder_, model_path_))) {
    fail<FileError>({"its data, ", quote(location), ", lies outside the model's folder"});
  }
  if (!fs::is_regular_file(path, error)) {
    fail<FileError>({"its data, ", quote(location), ", is not a regular file"});
  }
  return path.string();
}

size_t weight_bytes(const Tensor& tensor) {
  if (find_narrow_type(tensor.type) && checked_bytes(tensor, DType::u8))
    return valid_bytes(as_bytes(tensor));
  const std::optional<DType> dtype = find_dtype(tensor.type);
  return dtype ? checked_bytes(tensor, *dtype).value_or(0) : 0;
}

}  // namespace tenon::onnx
