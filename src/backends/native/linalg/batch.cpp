#include "backends/native/linalg/batch.hpp"

#include <algorithm>
#include <cstring>

#include "backends/native/matmul/blas_call.hpp"
#include "backends/native/simd/finite.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// Scratch has each task's code, then the results, then each thread's memory.
struct BatchRun {
  int run_task(const Buffers& buffers, int64_t position, std::byte* memory) const {
    MatrixTask task{buffers, position, memory, {}};
    for (size_t i = 0; i < result_bytes.size(); ++i) {
      if (result_bytes[i] > 0)
        task.outputs[i] =
            static_cast<std::byte*>(buffers.scratch) + starts[i] + position * result_bytes[i];
    }
    const int code = work.run(task);
    if (code != not_finite) return code;
    for (size_t i = 0; i < result_bytes.size(); ++i) {
      if (dtype == DType::f64)
        std::fill_n(task.out<double>(i), result_bytes[i] / sizeof(double), NAN);
      else
        std::fill_n(task.out<float>(i), result_bytes[i] / sizeof(float), NAN);
    }
    return 0;
  }

  void operator()(const Buffers& buffers) const {
    auto* const scratch = static_cast<std::byte*>(buffers.scratch);
    auto* const codes = static_cast<int*>(buffers.scratch);
    parallel(threads, [&](int thread, int team) {
      const BlasCall call;
      require<OutOfMemory>(call.has_room(), "there is no room for LAPACK's working memory");
      const Share share = share_of(count, thread, team);
      for (int64_t position = share.begin; position < share.end; ++position)
        codes[position] =
            run_task(buffers, position, scratch + starts.back() + thread * work.bytes);
    });
    for (int64_t position = 0; position < count; ++position) {
      if (codes[position] != 0) work.refuse(work.batch, position, codes[position]);
    }
    for (size_t i = 0; i < result_bytes.size(); ++i) {
      if (result_bytes[i] > 0)
        std::memcpy(buffers.outputs[i], scratch + starts[i], count * result_bytes[i]);
    }
  }

  MatrixWork work;
  DType dtype;
  int64_t count;
  int threads;
  Dims result_bytes = {};  ///< Of one task.
  Dims starts = {};
};

}  // namespace

Kernel batch_kernel(const Call& call, MatrixWork work, bool may_skip) {
  decline_unless(call.largest_size() / work.batch.product() < INT32_MAX / 8,
                 "LAPACK counts in 32 bits");
  const int64_t count = work.batch.product();
  const auto threads =
      static_cast<int>(std::clamp<int64_t>(count / grain_for(work.cost), 1, call.settings.threads));
  work.bytes = round_up(static_cast<int64_t>(work.bytes) + 64, 64);
  BatchRun run{std::move(work), call.inputs[0].dtype, count, threads};
  Kernel kernel = call.row_major_kernel("lapack");
  run.starts.push_back(round_up(count * int64_t{sizeof(int)}, 64));
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    kernel.outputs[i].skipped = may_skip && !call.wanted[i];
    const int64_t size = kernel.outputs[i].skipped ? 0 : call.outputs[i].size() / count;
    run.result_bytes.push_back(size * static_cast<int64_t>(size_of(run.dtype)));
    run.starts.push_back(run.starts.back() + round_up(count * run.result_bytes.back(), 64));
  }
  kernel.scratch_bytes = run.starts.back() + threads * run.work.bytes;
  kernel.run = std::move(run);
  return kernel;
}

template <class T>
void write_transpose(const T* from, int64_t rows, int64_t columns, int64_t step, T* to) {
  constexpr int64_t band = 8;  // So few rows stay in cache, however far apart they lie.
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + band, rows); ++row)
        to[column * rows + row] = from[row * step + column];
    }
  }
}

template <class T>
bool are_finite(const T* x, int64_t count) {
  if (count <= 16) return std::all_of(x, x + count, [](T value) { return std::isfinite(value); });
  return std::isfinite(largest_of_run(x, count, dtype_of<T>()));
}

template void write_transpose(const float*, int64_t, int64_t, int64_t, float*);
template void write_transpose(const double*, int64_t, int64_t, int64_t, double*);
template bool are_finite(const float*, int64_t);
template bool are_finite(const double*, int64_t);

}  // namespace tenon::native
