#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/sizes/size_table.hpp"

namespace tenon {

/// An einsum equation with one character per axis: its letter, or a digit for one under "...".
struct Equation {
  /// Throws unless `source` is well formed and fits the operands' shapes.
  Equation(std::string_view source, const std::vector<Sizes>& shapes);

  /// The sizes of these axes, after broadcasting.
  Sizes shape_of(std::string_view labels) const;

  std::vector<std::string> operands;
  std::string result;

 private:
  void measure(const std::vector<Sizes>& shapes);

  std::array<Size, 128> sizes_;
};

}  // namespace tenon
