#include "runtime/operator/names.hpp"

#include <algorithm>

namespace tenon {

std::string_view NameList::marked(size_t index) const {
  const char* first = text_.begin();
  for (size_t i = 0; i < index && i + 1 < size_; ++i) first = std::find(first, text_.end(), ' ') + 1;
  return {first, std::find(first, text_.end(), ' ')};
}

std::string_view NameList::operator[](size_t index) const {
  std::string_view name = marked(index);
  while (name.ends_with('?') || name.ends_with('.')) name.remove_suffix(1);
  return name;
}

size_t NameList::find(std::string_view name) const {
  size_t index = 0;
  while (index < size_ && (*this)[index] != name) ++index;
  return index;
}

}  // namespace tenon
