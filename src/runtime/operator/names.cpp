#include "runtime/operator/names.hpp"

#include <algorithm>

namespace tenon {

std::string_view NameList::marked(size_t index) const {
  if (index < marks_) return text_.substr(starts_[index], starts_[index + 1] - starts_[index] - 1);
  const char* first = text_.begin() + starts_[marks_];
  for (size_t i = marks_; i < index && i + 1 < size_; ++i)
    first = std::find(first, text_.end(), ' ') + 1;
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
