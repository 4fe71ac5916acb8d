#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon::onnx {

/// Walks the fields of one protobuf message and copies none, which generated classes would do to
/// every weight. Throws FileError if the bytes are no message, or a field has another encoding.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  /// Moves to the next field; false at the end.
  bool next();

  int number() const { return number_; }
  int64_t integer() const;
  float real() const;
  /// A string, a nested message or a packed list.
  std::string_view bytes() const;
  /// The elements, of `width` bytes each, of a repeated float or double, packed or not.
  std::string_view fixed(size_t width) const;
  /// Appends the elements of a repeated integer, packed or not.
  void append_integers(std::vector<int64_t>& values) const;

 private:
  void expect(int encoding) const;

  std::string_view rest_;
  int number_ = 0;
  int encoding_ = 0;
  uint64_t varint_ = 0;
  std::string_view payload_;
};

}  // namespace tenon::onnx
