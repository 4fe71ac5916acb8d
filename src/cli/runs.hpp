#pragma once

#include "cli/input_source.hpp"
#include "tenon/observe.hpp"
#include "tenon/onnx.hpp"

// The ways in which commands run a model.

namespace tenon::cli {

/// The seconds that one run takes.
double timed_run(const Model& model, const NamedArrays& inputs);

/// The run that compiles the model and packs its weights.
NamedArrays first_run(const Model& model, const NamedArrays& inputs);
NamedArrays first_run(const Model& model, const InputSource& source);

void warm_up(const Model& model, const NamedArrays& inputs, int runs);

/// The operator calls of one run, in order.
std::vector<CallReport> profiled_run(const Model& model, const NamedArrays& inputs);

}  // namespace tenon::cli
