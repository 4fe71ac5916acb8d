#pragma once

#include <functional>
#include <span>

#include "core/sizes/polynomial.hpp"

namespace tenon {

using Numbers = std::vector<int64_t>;

/// Turns the open sizes of a call into all the sizes of a graph, or finds that the graph does not
/// hold for them. It is one flat list, since it runs with cold caches.
class SizeProgram {
 public:
  /// Appends its results to `unknowns`, or gives false or throws InvalidArgument.
  using Function = std::function<bool(std::span<const int64_t> operands, Numbers& unknowns)>;

  enum class Relation : uint8_t { equal, unequal, less, not_less };

  void add_condition(const Polynomial& a, Relation relation, const Polynomial& b);
  void add_call(Function function, const std::vector<Polynomial>& operands);
  /// Gives `count` new unknowns the values of those from `first` on.
  void add_repeat(Unknown first, size_t count);
  void add_result(const Polynomial& result);

  /// The results, given the first unknowns; nothing if a condition or a call fails.
  std::optional<Numbers> run(Numbers unknowns) const;

 private:
  void add(const Polynomial& polynomial);

  Numbers code_;
  std::vector<Function> functions_;
};

}  // namespace tenon
