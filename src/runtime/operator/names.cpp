#include "runtime/operator/names.hpp"

namespace tenon {

std::string_view NameList::marked(size_t index) const {
  std::string_view rest = text_;
  for (size_t i = 0; i < index && i + 1 < size_; ++i) rest.remove_prefix(rest.find(' ') + 1);
  return rest.substr(0, rest.find(' '));
}

std::string_view NameList::operator[](size_t index) const {
  const std::string_view name = marked(index);
  return name.substr(0, name.find_first_of("?."));
}

size_t NameList::find(std::string_view name) const {
  size_t index = 0;
  while (index < size_ && (*this)[index] != name) ++index;
  return index;
}

}  // namespace tenon
