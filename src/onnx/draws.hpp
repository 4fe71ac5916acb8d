#pragma once

#include <map>

#include "onnx/program.hpp"

// A random node computes its numbers from one i64, its draw. A step of its own makes that at the
// start of the node's graph, so that the node is compiled with those around it.

namespace tenon::onnx {

/// Whether a step, whose own inputs are complete, needs a draw.
bool needs_draw(const Program& program, const Step& step);

/// The step that makes the draws of `user`. No two may have the same `number`.
Step drawing_step(const Step& user, int64_t number);

/// Gives out the draws of one run of a model on this thread, for as long as it lives.
class RunDraws {
 public:
  /// A node that names a seed keeps to it unless `is_chosen`, which says that the user gave `seed`.
  RunDraws(uint64_t seed, bool is_chosen, uint64_t run);
  RunDraws(const RunDraws&) = delete;
  RunDraws& operator=(const RunDraws&) = delete;
  ~RunDraws();

  /// It does not depend on which other steps have run.
  uint64_t next(const NodeAttributes& step);

 private:
  uint64_t seed_;
  bool is_chosen_;
  uint64_t run_;
  std::map<int64_t, uint64_t> taken_;  ///< By the step's number.
  RunDraws* outer_;
};

}  // namespace tenon::onnx
