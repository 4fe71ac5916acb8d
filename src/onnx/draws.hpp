#pragma once

#include <atomic>
#include <map>

#include "onnx/program.hpp"
#include "tenon/random.hpp"

// A random node computes its numbers from one i64, its draw. A step of its own makes that at the
// start of the node's graph, so that the node is compiled with those around it.

namespace tenon::onnx {

/// Whether a step, whose own inputs are complete, needs a draw.
bool needs_draw(const Program& program, const Step& step);

/// The step that makes the draws of `user`. No two may have the same `number`.
Step drawing_step(const Step& user, int64_t number);

/// The runs of a model. Their count is all that tells their random numbers apart.
struct Series {
  explicit Series(std::optional<uint64_t> chosen) : seed(chosen) {}

  std::optional<uint64_t>
      seed;  ///< The user's. Without it, a node that names a seed keeps to that.
  std::atomic<uint64_t> runs = 0;
  /// A model that is trained draws from this instead.
  std::shared_ptr<Generator> generator;
};

/// Gives out the draws of one run of a model on this thread, for as long as it lives.
class RunDraws {
 public:
  RunDraws(const Series& series, uint64_t run);
  RunDraws(const RunDraws&) = delete;
  RunDraws& operator=(const RunDraws&) = delete;
  ~RunDraws();

  NDArray next(const NodeAttributes& step);

 private:
  /// It does not depend on which other steps have run.
  uint64_t next_key(const NodeAttributes& step);

  const Series& series_;
  uint64_t run_;
  std::map<int64_t, uint64_t> taken_;  ///< By the step's number.
  RunDraws* outer_;
};

}  // namespace tenon::onnx
