#pragma once

#include <regex.h>

#include <string>

namespace tenon::io {

/// One of Python's regular expressions, for the whole of a module's name. The C library matches it,
/// since std::regex is large. Throws Unsupported for syntax on which the two would differ.
class NamePattern {
 public:
  explicit NamePattern(const std::string& pattern);
  NamePattern(const NamePattern&) = delete;
  NamePattern& operator=(const NamePattern&) = delete;
  ~NamePattern() { regfree(&compiled_); }

  bool matches(const std::string& name) const;

  /// The pattern that matches only this name.
  static std::string literal(const std::string& name);

 private:
  regex_t compiled_{};
};

}  // namespace tenon::io
