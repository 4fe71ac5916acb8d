#pragma once

#include <cmath>

#include "core/function_ref.hpp"
#include "ops/linalg.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// One matrix of a batch, and the working memory of the thread that has it.
struct MatrixTask {
  /// The next `count` elements of that memory.
  template <class T>
  T* take(int64_t count) {
    T* const taken = reinterpret_cast<T*>(memory);
    memory += (count * sizeof(T) + 7) / 8 * 8;
    return taken;
  }
  /// This matrix's part of an output; null if that is skipped.
  template <class T>
  T* out(size_t index) const {
    return static_cast<T*>(outputs[index]);
  }

  const Buffers& buffers;
  int64_t position;
  std::byte* memory;
  void* outputs[3];
};

/// What a task gives for results that are all NaN. It gives 0 if it has written its results, and
/// any other number for `refuse`.
inline constexpr int not_finite = -1000;

struct MatrixWork {
  Shape batch;
  size_t bytes;  ///< What a task takes, for at most eight arrays.
  int64_t cost;  ///< Of a task, as `grain_for` counts it.
  std::function<int(MatrixTask&)> run;
  /// Throws the error of a task.
  void (*refuse)(const Shape& batch, int64_t position, int64_t code);
};

/// Shares a batch among the threads. If a task fails, no output is written.
Kernel batch_kernel(const Call& call, MatrixWork work, bool may_skip = false);

/// Writes the transpose of a row-major matrix, whose rows start `step` apart. It leads to LAPACK's
/// order and back.
template <class T>
void write_transpose(const T* from, int64_t rows, int64_t columns, int64_t step, T* to);

template <class T>
bool are_finite(const T* x, int64_t count);

}  // namespace tenon::native
