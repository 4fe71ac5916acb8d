#include "onnx/messages.hpp"

#include "text/utf8.hpp"

namespace tenon::onnx {
namespace {

constexpr size_t longest_name = 400;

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
    const size_t length = printable_prefix(name);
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
