#include "onnx/wire.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as the file has them");

enum Encoding { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

[[noreturn]] void refuse(const char* cause) {
  fail<FileError>({"it is damaged, or no ONNX model: ", cause});
}

// A stream for each number, because one stream cannot pass 2 GiB.
uint64_t take_varint(std::string_view& rest) {
  constexpr size_t longest = 10;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(rest.data()),
                                                static_cast<int>(std::min(rest.size(), longest)));
  uint64_t value = 0;
  if (!stream.ReadVarint64(&value)) refuse("a number is cut short");
  rest.remove_prefix(stream.CurrentPosition());
  return value;
}

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) refuse("a part reaches past the end, as if the file were cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

}  // namespace

bool Fields::next() {
  if (rest_.empty()) return false;
  const uint64_t tag = take_varint(rest_);
  if (tag < 8 || tag > UINT32_MAX) refuse("a field has no valid number");
  number_ = static_cast<int>(tag >> 3);
  encoding_ = static_cast<int>(tag & 7);
  switch (encoding_) {
    case varint: varint_ = take_varint(rest_); break;
    case fixed64: payload_ = take_bytes(rest_, 8); break;
    case fixed32: payload_ = take_bytes(rest_, 4); break;
    case delimited: payload_ = take_bytes(rest_, take_varint(rest_)); break;
    default: refuse("a field has no valid encoding");
  }
  return true;
}

void Fields::expect(int encoding) const {
  if (encoding_ != encoding) refuse("a field has the wrong type");
}

int64_t Fields::integer() const {
  expect(varint);
  return static_cast<int64_t>(varint_);
}

float Fields::real() const {
  expect(fixed32);
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view Fields::bytes() const {
  expect(delimited);
  return payload_;
}

std::string_view Fields::fixed(size_t width) const {
  if (encoding_ != delimited) expect(width == 4 ? fixed32 : fixed64);
  if (payload_.size() % width != 0) refuse("a list of numbers is cut short");
  return payload_;
}

void Fields::append_integers(std::vector<int64_t>& values) const {
  if (encoding_ != delimited) return values.push_back(integer());
  for (std::string_view rest = payload_; !rest.empty();) {
    values.push_back(static_cast<int64_t>(take_varint(rest)));
  }
}

}  // namespace tenon::onnx
