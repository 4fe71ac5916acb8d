#pragma once

#include <atomic>
#include <set>

#include "core/array.hpp"
#include "tenon/random.hpp"

namespace tenon {

/// How a function is traced. A trace that shows that it needed another mode is made again.
struct TraceMode {
  bool operator==(const TraceMode&) const = default;

  /// Captured arrays that require gradients are variables, not constants.
  bool trains = false;
  /// The inputs for which the caller may ask for gradients.
  std::vector<size_t> tracked_inputs = {};
  /// Gradients are written for fixed sizes.
  bool fixes_sizes = false;
  /// Every run draws anew, also before the function has touched a variable.
  bool follows_draws = false;
  /// Those that the function reads before it shows them to be variables.
  std::set<const Storage*> variables = {};
  /// Why no gradient can pass, once differentiation has failed.
  std::string refusal = {};
  /// The function cannot train, so all that it captures or draws is a constant.
  bool is_last_resort = false;
};

/// What a program that trains takes and gives, beyond its function's inputs and results.
///
/// Its inputs are the caller's, `sources`, and a gradient for each root. Its outputs are the
/// function's results, a new value for each of `updated`, and a gradient for each target.
struct Training {
  /// A *variable*, which is a captured array that each run reads anew, or the key of a draw.
  struct Source {
    NDArray array;  ///< For a draw, the key that the trace took.
    bool requires_grad = false;
    std::optional<size_t> stream = {};
    uint64_t draw = 0;  ///< Counted from the first of a run.
  };

  /// A generator that outlives the function's call.
  struct Stream {
    std::weak_ptr<Generator*> generator;
    uint64_t draws;  ///< In each run.
  };

  /// A result on the way to which lies a call without a gradient.
  struct Blocked {
    size_t result;
    std::string call;
  };

  size_t first_gradient() const { return result_count + updated.size(); }
  bool is_recorded() const { return !roots.empty() || !blocked.empty(); }
  /// Whether the generators live, and the same variables require gradients.
  bool holds() const;

  size_t caller_inputs = 0;
  size_t result_count = 0;
  std::vector<Source> sources;
  std::vector<Stream> streams;
  std::vector<size_t> updated;  ///< Positions among the inputs, as the targets are.
  std::vector<size_t> targets;
  std::vector<size_t> roots;  ///< Positions among the results.
  std::vector<Blocked> blocked;
  std::set<size_t> differentiated;  ///< The sources at which the function itself calls `grad`.
  bool has_gradients = false;
};

/// What has become of a function's recorded calls, which may outlive it.
struct Recordings {
  std::atomic<bool> is_walked = false;  ///< `grad` has passed through one.
  /// Until then: the bytes that the living ones hold, and how many have died.
  std::atomic<size_t> held_bytes = 0;
  std::atomic<size_t> dropped = 0;
};

}  // namespace tenon
