// Whether OpenBLAS and oneDNN get in each other's way, as they do if each has its own threads: a
// pair of calls that alternate should take no longer than the two apart.

#include <chrono>

#include "agreement.hpp"

namespace tenon {
namespace {

/// A product that stays on one backend, for which "native" means the BLAS.
struct Product {
  NDArray operator()() const {
    const Scope scope({.backend = backend});
    return matmul(a, b);
  }

  Backend backend;
  NDArray a;
  NDArray b;
};

template <class Work>
double seconds_for(int turns, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < turns; ++turn) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The time is that of an alternating pair, and `slowdown` sets it beside the two apart.
void alternate(benchmark::State& state) {
  const Shape shape{state.range(0), state.range(0)};
  const Product blas{Backend::native, randn(shape, 1), randn(shape, 2)};
  const Product onednn{Backend::onednn, blas.a, blas.b};
  const NDArray expected = blas();
  const std::string blas_kernel = last_call().implementation;
  const NDArray result = onednn();
  if (last_call().backend != Backend::onednn) return state.SkipWithMessage("oneDNN declines");
  state.SetLabel(blas_kernel + " and " + last_call().implementation);
  if (!benchmarks::verify(state, result, expected)) return;

  // Enough calls in a row that the change of library between two rows does not count.
  constexpr int turns = 50;
  double apart = 0;
  double together = 0;
  for ([[maybe_unused]] auto round : state) {
    apart += seconds_for(turns, blas) + seconds_for(turns, onednn);
    const double seconds = seconds_for(turns, [&] { blas(), onednn(); });
    together += seconds;
    state.SetIterationTime(seconds / turns);
  }
  state.counters["slowdown"] = together / apart;
}

BENCHMARK(alternate)->Arg(128)->Arg(256)->Arg(512)->UseManualTime()->Iterations(10)->Unit(
    benchmark::kMicrosecond);

}  // namespace
}  // namespace tenon
