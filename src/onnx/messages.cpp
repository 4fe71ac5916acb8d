#include "onnx/messages.hpp"

#include <bit>

namespace tenon::onnx {
namespace {

constexpr size_t longest_name = 400;

// The bytes of the printable character that `rest` starts with, or 0 if it is none.
size_t character_length(std::string_view rest) {
  const auto first = static_cast<unsigned char>(rest[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return first >= ' ' && first != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > rest.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char byte : rest.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= lowest[length] && code < 0x110000 && !is_surrogate ? length : 0;
}

template <class Failure>
void throw_as(const Error& error, const std::string& message) {
  if (dynamic_cast<const Failure*>(&error) != nullptr) throw Failure(message);
}

}  // namespace

std::string text(std::initializer_list<Word> words) {
  std::string result;
  for (const Word& word : words) result += word.text;
  return result;
}

std::string printable(std::string_view name) {
  std::string result;
  while (!name.empty() && result.size() < longest_name) {
    const size_t length = character_length(name);
    result += length == 0 ? "?" : name.substr(0, length);
    name.remove_prefix(length == 0 ? 1 : length);
  }
  return name.empty() ? result : result + "...";
}

std::string quote(std::string_view name) { return "'" + printable(name) + "'"; }

std::string listed(const std::vector<std::string>& items) {
  std::string result;
  for (const std::string& item : items) result += (result.empty() ? "" : ", ") + item;
  return result;
}

void rethrow_with(const std::string& before, const std::string& after) {
  try {
    throw;
  } catch (const Error& error) {
    const std::string message = before + error.what() + after;
    throw_as<InvalidArgument>(error, message);
    throw_as<FileError>(error, message);
    throw_as<Unsupported>(error, message);
    throw_as<OutOfMemory>(error, message);
    throw_as<CheckFailure>(error, message);
    throw_as<Cancelled>(error, message);
    throw Error(message);
  }
}

}  // namespace tenon::onnx
