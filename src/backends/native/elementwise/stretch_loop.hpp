#pragma once

#include "backends/native/elementwise/vector_loops.hpp"
#include "core/copy.hpp"

namespace tenon::native {

/// Applies an elementwise operator to stretches of any length. A dtype that has no loop of its
/// own passes through that of a wider one, a tile at a time.
class StretchLoop {
 public:
  /// Declines an operator that has no loop.
  StretchLoop(std::string_view name, DType dtype);

  int64_t cost() const { return loop_.cost; }
  void operator()(const Stretch& stretch) const {
    if (dtype_ == working_)
      run(stretch);
    else
      run_in_tiles(stretch);
  }

 private:
  void run(const Stretch& stretch) const;
  void run_in_tiles(const Stretch& stretch) const;

  DType input_dtype(size_t index, DType data) const {
    return index == 0 && loop_.selects ? DType::boolean : data;
  }
  DType result_dtype(DType data) const { return loop_.gives_bool ? DType::boolean : data; }

  WholeVectors loop_;
  DType dtype_;
  DType working_;
  Converter widen_;
  Converter narrow_;
};

}  // namespace tenon::native
