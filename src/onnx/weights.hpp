#pragma once

#include <filesystem>

#include "onnx/syntax.hpp"
#include "tenon/files.hpp"

namespace tenon::onnx {

/// Makes arrays of a model's tensors. They borrow the file's bytes wherever those are the elements.
class Weights {
 public:
  /// For a model in memory, whose tensors are copied. With no folder it has no external data.
  explicit Weights(const std::string& folder = {}) : folder_(folder) {}
  /// For the model at `path`, whose external data lies beside it. Tensors in `file` are not copied.
  Weights(const std::string& path, std::optional<MappedFile> file);

  /// Throws FileError if the data does not match the shape, before it allocates anything.
  /// Narrow integers stay packed, as a vector of u8.
  NDArray load(const Tensor& tensor);
  /// The bytes of a tensor with external data, whatever its element type.
  std::string external_bytes(const Tensor& tensor);

 private:
  /// Some of the bytes of a file.
  struct Extent {
    const MappedFile& file;
    std::string_view bytes;
  };

  NDArray dense(const Tensor& tensor);
  NDArray sparse(const Tensor& tensor);
  Extent external(const Tensor& tensor,
                  const std::map<std::string_view, std::string_view>& entries);
  std::string locate(std::string_view location) const;

  std::filesystem::path folder_;
  std::filesystem::path model_path_;
  std::optional<MappedFile> model_;
  std::map<std::string, MappedFile> data_files_;
};

/// The bytes of a tensor's elements; 0 if Tenon lacks its dtype or its shape is not valid.
size_t weight_bytes(const Tensor& tensor);

}  // namespace tenon::onnx
