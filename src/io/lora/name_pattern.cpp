#include "io/lora/name_pattern.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "io/stored.hpp"

namespace tenon::io {
namespace {

constexpr std::string_view special_characters = R"(.^$*+?()[]{}|\)";
// The C library recurses on groups, and doubles what stands before each '+'.
constexpr size_t longest_pattern = 1000;
constexpr int most_repeats = 8;

std::string in_posix_syntax(std::string_view pattern) {
  const auto allow = [&](bool is_allowed, std::string_view what) {
    require<Unsupported>(is_allowed, "the pattern '", excerpt(pattern), "' has ", what,
                         ", which Tenon does not match");
  };
  allow(pattern.size() <= longest_pattern && std::ranges::count(pattern, '+') <= most_repeats,
        "too many parts");
  std::string result;
  bool in_set = false;
  int depth = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view rest = pattern.substr(i);
    const char first = rest[0];
    if (first == '\\') {
      const char escaped = ++i < pattern.size() ? pattern[i] : ' ';
      if (escaped == 'd' || escaped == 'w') {
        result += text(in_set ? "" : "[", escaped == 'd' ? "0-9" : "0-9A-Za-z_", in_set ? "" : "]");
      } else {
        const bool is_special = special_characters.find(escaped) != std::string_view::npos;
        allow(!in_set && (is_special || escaped == '-' || escaped == '_'), rest.substr(0, 2));
        result += rest.substr(is_special ? 0 : 1, is_special ? 2 : 1);
      }
      continue;
    }
    allow(first != '\0', "a null character");
    if (in_set) {
      allow(first != '[', "a [ within a set");
      in_set = first != ']';
    } else {
      if (rest.starts_with("(?:")) i += 2;
      allow(first != '{', "a count in braces");
      allow(!rest.starts_with("(?") || rest.starts_with("(?:"), rest.substr(0, 3));
      // Whether a repeat is lazy does not change what matches as a whole.
      const bool repeats = first == '*' || first == '+' || first == '?';
      if (repeats && rest.substr(1).starts_with('?')) ++i;
      allow(!repeats || !rest.substr(1).starts_with('+'), rest.substr(0, 2));
      in_set = first == '[';
      depth += (first == '(' ? 1 : 0) - (first == ')' ? 1 : 0);
      require(depth >= 0, "the pattern '", excerpt(pattern), "' is no regular expression");
    }
    result += first;
  }
  return text("^(", result, ")$");
}

}  // namespace

NamePattern::NamePattern(const std::string& pattern) {
  require(regcomp(&compiled_, in_posix_syntax(pattern).c_str(), REG_EXTENDED | REG_NOSUB) == 0,
          "the pattern '", excerpt(pattern), "' is no regular expression");
}

bool NamePattern::matches(const std::string& name) const {
  return regexec(&compiled_, name.c_str(), 0, nullptr, 0) == 0;
}

std::string NamePattern::literal(const std::string& name) {
  std::string pattern;
  for (const char character : name) {
    if (special_characters.find(character) != std::string_view::npos) pattern += '\\';
    pattern += character;
  }
  return pattern;
}

}  // namespace tenon::io
