#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace tenon {

/// The bytes of the UTF-8 character that `text` starts with, or 0 if it is invalid or a control.
inline size_t printable_prefix(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return first >= ' ' && first != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // Anything less is an overlong form or, with two bytes, a control.
  constexpr uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= lowest[length] && code < 0x110000 && !is_surrogate ? length : 0;
}

}  // namespace tenon
