#include "cli/runs.hpp"

#include "cli/progress.hpp"

namespace tenon::cli {

double timed_run(const Model& model, const NamedArrays& inputs) {
  const Stopwatch watch;
  model.run(inputs);
  return watch.seconds();
}

NamedArrays first_run(const Model& model, const NamedArrays& inputs) {
  const Progress progress("compiling and running");
  return model.run(inputs);
}

NamedArrays first_run(const Model& model, const InputSource& source) {
  NamedArrays outputs;
  source.explaining([&] { outputs = first_run(model, source.inputs()); });
  return outputs;
}

void warm_up(const Model& model, const NamedArrays& inputs, int runs) {
  Progress progress("warming up");
  for (int run = 0; run < runs; ++run) {
    model.run(inputs);
    progress.update((run + 1.0) / runs);
  }
}

std::vector<CallReport> profiled_run(const Model& model, const NamedArrays& inputs) {
  Profiler profiler;  // NOLINT(misc-const-correctness): the run writes to it.
  model.run(inputs);
  return profiler.calls();
}

}  // namespace tenon::cli
