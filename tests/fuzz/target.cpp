#include "fuzz/target.hpp"

#include <algorithm>
#include <stdexcept>

namespace tenon::fuzz {

std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

void demand(bool condition, const std::string& what) {
  if (!condition) throw std::logic_error(what);
}

int64_t awkward_integer(Random& random) {
  if (random() % 4 != 0) return static_cast<int64_t>(random() % 24) - 5;
  constexpr int widths[] = {8, 16, 31, 32, 40, 62, 63};
  const uint64_t edge = (uint64_t{1} << widths[random() % std::size(widths)]) - random() % 2;
  return static_cast<int64_t>(random() % 4 == 0 ? -edge : edge);
}

std::string change_number(std::string text, Random& random) {
  constexpr std::string_view digits = "0123456789";
  const size_t begin = text.find_first_of(digits, random() % (text.size() + 1));
  if (begin == std::string::npos) return text;
  const size_t end = std::min(text.find_first_not_of(digits, begin), text.size());
  return text.replace(begin, end - begin, std::to_string(awkward_integer(random)));
}

std::string change_bytes(std::string bytes, Random& random) {
  if (bytes.empty()) return bytes;
  const size_t at = random() % bytes.size();
  switch (random() % 6) {
    case 0: return bytes.erase(at);
    case 1: return bytes.erase(at, 1 + random() % 8);
    case 2: return bytes.insert(random() % bytes.size(), bytes.substr(at, 1 + random() % 32));
    default: bytes[at] = static_cast<char>(random()); return bytes;
  }
}

}  // namespace tenon::fuzz
