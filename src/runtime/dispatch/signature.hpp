#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "core/desc.hpp"

namespace tenon {

/// The words that identify a call. Lists carry their length, so different calls never read alike.
class Signature {
 public:
  void add(int64_t word) {
    if (size_ < local_.size())
      local_[size_++] = word;
    else
      spill(word);
  }
  void add(const Dims& dims);
  void add(const Desc& desc);
  void add(std::string_view text);

  std::span<const int64_t> words() const {
    return {spilled_.empty() ? local_.data() : spilled_.data(), size_};
  }

 private:
  void spill(int64_t word);

  std::array<int64_t, 128> local_;
  std::vector<int64_t> spilled_;
  size_t size_ = 0;
};

size_t hash_words(std::span<const int64_t> words);

}  // namespace tenon
