#include "tenon/dims.hpp"

#include <algorithm>
#include <ostream>

#include "core/errors.hpp"

namespace tenon {

Dims Dims::filled(size_t count, int64_t value) {
  Dims dims;
  for (size_t i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

void Dims::push_back(int64_t value) {
  require(size_ < max_rank, "the rank cannot exceed ", max_rank, ", but there are more axes after ",
          *this);
  values_[size_++] = value;
}

void Dims::insert(size_t index, int64_t value) {
  require(index <= size_, "position ", index, " is outside ", *this);
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void Dims::erase(size_t index) {
  require(index < size_, "position ", index, " is outside ", *this);
  std::copy(begin() + index + 1, end(), begin() + index);
  values_[--size_] = 0;
}

Dims Dims::slice(size_t first, size_t last) const {
  Dims part;
  for (size_t i = first; i < std::min(last, size_); ++i) part.push_back(values_[i]);
  return part;
}

Dims Dims::joined(const Dims& others) const {
  Dims both = *this;
  for (const int64_t value : others) both.push_back(value);
  return both;
}

int64_t Dims::product() const {
  int64_t product = 1;
  bool overflows = false;
  for (const int64_t value : *this) {
    if (value == 0) return 0;
    overflows |= __builtin_mul_overflow(product, value, &product);
  }
  require(!overflows, "the product of ", *this, " overflows 64 bits");
  return product;
}

bool Dims::operator==(const Dims& other) const {
  if (size_ != other.size_) return false;
  for (size_t i = 0; i < size_; ++i) {
    if (values_[i] != other.values_[i]) return false;
  }
  return true;
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> items;
  for (const int64_t value : dims) items.push_back(std::to_string(value));
  return "[" + listed(items) + "]";
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  return stream << to_string(dims);
}

}  // namespace tenon
