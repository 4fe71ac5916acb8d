#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/sized.hpp"

namespace tenon::onnx {

using sized::Size;
using sized::Sizes;

/// A piece of a message. Implicit, so that `fail` and `text` need not be templates over them.
struct Word {
  Word(const char* value) : text(value) {}
  Word(std::string_view value) : text(value) {}
  Word(std::string value) : text(std::move(value)) {}
  Word(std::integral auto value) : text(std::to_string(value)) {}
  Word(const Dims& value) : text(to_string(value)) {}
  Word(const Size& value) : text(to_string(value)) {}
  Word(const Sizes& value) : text(to_string(value)) {}
  Word(DType value) : text(to_string(value)) {}

  std::string text;
};

/// The words, one after the other.
std::string text(std::initializer_list<Word> words);

template <class Failure = InvalidArgument>
[[noreturn]] void fail(std::initializer_list<Word> words) {
  throw Failure(text(words));
}

/// A name from a model as valid UTF-8 of bounded length, with no control characters.
std::string printable(std::string_view name);
/// The same in quotes.
std::string quote(std::string_view name);
/// As in "a, b, c".
std::string listed(const std::vector<std::string>& items);

/// Throws the Error that is being handled again, as the same type, with text before and after.
[[noreturn]] void rethrow_with(const std::string& before, const std::string& after = {});

}  // namespace tenon::onnx
