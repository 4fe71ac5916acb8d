#pragma once

#include <map>

#include "tenon/onnx.hpp"
#include "tenon/random.hpp"

namespace tenon::cli {

/// The sizes of the dimensions that a model names.
using Sizes = std::map<std::string, int64_t>;

/// What the --dim options say: a size, a range such as 8..128, or a sum such as past+1.
class Dimensions {
 public:
  Dimensions(const std::vector<std::string>& arguments, const Model& model);

  /// Each as in "sequence=8..128".
  std::vector<std::string> ranges() const;
  /// The sizes that are given, and one drawn from each range.
  Sizes draw(Generator& generator) const;
  /// The size of a dimension, which is added to `sizes` if it is new. One whose name is a sum of
  /// others, such as "past + 1", has their sum. What nothing else gives is `usual`.
  int64_t size_of(const std::string& name, int64_t usual, Sizes& sizes) const;

 private:
  struct Range {
    int64_t least;
    int64_t most;
  };

  /// The terms of a sum of numbers and of the model's dimensions; none if the text is no such sum.
  std::vector<std::string> terms_of(std::string_view text) const;

  /// What each dimension would be if no option gave it.
  Sizes usual_;
  std::map<std::string, Range> ranges_;
  std::map<std::string, std::vector<std::string>> sums_;
};

/// A batch of one, of colour images or of sequences.
int64_t usual_size(size_t axis, size_t rank);

/// The number that is the whole of `text` but for spaces, unless it is negative.
std::optional<int64_t> parse_size(std::string_view text);

}  // namespace tenon::cli
