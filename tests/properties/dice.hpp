#pragma once

#include <string>
#include <vector>

#include "support/support.hpp"
#include "tenon/settings.hpp"

namespace tenon::testing {

/// The choices of one case. RapidCheck makes them, and on a failure shrinks each towards its first
/// value.
class Dice {
 public:
  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high);
  size_t below(size_t count) { return between(0, static_cast<int64_t>(count) - 1); }
  bool one_in(int64_t count) { return between(1, count) == count; }
  int64_t one_of(const Dims& choices) { return choices[below(choices.size())]; }
  template <class T>
  const T& pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  /// Row-major, with elements in [-bound, bound).
  NDArray values(const Shape& shape, double bound = 2, DType dtype = DType::f32);
  /// A copy in some arrangement, or cut from a larger array whose axes lie in any order.
  NDArray placed(const NDArray& array);
  /// A backend, a thread count and whether Winograd is allowed.
  Settings settings();

  /// Adds to the story that a failure tells.
  void note(const std::string& text) { story_ += text + '\n'; }
  const std::string& story() const { return story_; }

 private:
  std::string story_;
};

/// Fails the case unless the verdict is good.
void demand(const Verdict& verdict, const std::string& what = {});

/// Counts the case under `kind`; a long run prints the shares.
void classify(const std::string& kind);

/// Tries `cases` cases from a fixed seed, or what RC_PARAMS says: "seed=7 max_success=100000".
void for_all(int cases, void (*property)(Dice&));

/// As `near`, for random cases, whose terms may cancel and leave nothing but their rounding. The
/// `operands` that a result came from also set its scale, up to 1.
Verdict near_after_cancelling(const NDArray& actual, const NDArray& expected, double tolerance,
                              const Arrays& operands);

}  // namespace tenon::testing
