#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// Names separated by single spaces.
class NameList {
 public:
  constexpr NameList() = default;
  constexpr NameList(const char* text) : NameList(std::string_view(text)) {}
  constexpr explicit NameList(std::string_view text) : text_(text), size_(text.empty() ? 0 : 1) {
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] != ' ') continue;
      ++size_;
      if (marks_ + 1U < starts_.size() && at < UINT8_MAX) starts_[++marks_] = at + 1;
    }
  }

  constexpr size_t size() const { return size_; }
  constexpr std::string_view text() const { return text_; }
  /// Whether the last name stands for any number of arrays.
  constexpr bool is_variadic() const { return text_.ends_with("..."); }

  /// A name as it was written, with its "?" or "...".
  std::string_view marked(size_t index) const;
  std::vector<std::string> all_marked() const {
    std::vector<std::string> all;
    for (size_t i = 0; i < size_; ++i) all.emplace_back(marked(i));
    return all;
  }
  /// A name without its mark. Past the end it is the last one.
  std::string_view operator[](size_t index) const;
  /// The position of a name, or `size()`.
  size_t find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) < size_; }

 private:
  std::string_view text_;
  size_t size_ = 0;
  /// Where the first name and the next `marks_` start.
  std::array<uint8_t, 15> starts_{};
  uint8_t marks_ = 0;
};

/// What an operator and its parts are called.
struct OpNames {
  std::string_view op;
  /// "bias?" may be left out; a last "x..." stands for one or more arrays.
  NameList inputs;
  /// `infer` may return fewer.
  NameList outputs;
  /// One name per member of the struct, in order; members of nested structs count one by one.
  NameList attributes = {};
  /// The inputs and outputs whose elements `gradient` reads. Only these are kept for it.
  NameList saved = {};
  /// The outputs through which no gradient flows, such as running statistics.
  NameList untracked = {};
};

}  // namespace tenon
