#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace tenon {

/// A vector of a capacity fixed at construction, which allocates only beyond `Inline` elements.
template <class T, size_t Inline = 8>
class InlineVector {
 public:
  explicit InlineVector(size_t capacity)
      : data_(static_cast<T*>(capacity > Inline ? ::operator new(capacity * sizeof(T)) : local_)) {}
  InlineVector(const InlineVector&) = delete;
  InlineVector& operator=(const InlineVector&) = delete;
  ~InlineVector() {
    for (T& element : *this) element.~T();
    if (static_cast<void*>(data_) != local_) ::operator delete(static_cast<void*>(data_));
  }

  /// Appends what `make` returns, built in place.
  template <class Make>
  T& append_from(const Make& make) {
    new (static_cast<void*>(data_ + size_)) T(make());
    return data_[size_++];
  }
  T& push_back(T value) {
    return append_from([&] { return std::move(value); });
  }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  alignas(T) std::byte local_[Inline * sizeof(T)];
  T* data_;
  size_t size_ = 0;
};

}  // namespace tenon
