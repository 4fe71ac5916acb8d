#pragma once

#include <memory>
#include <vector>

// Some calls of compiled functions pass no gradient. So that none is lost in silence, their results
// remember what lies behind them, and pass that on to whatever is computed from them. `grad`
// refuses an input that it finds there.

namespace tenon {

struct GradientNode;

/// The recorded calls and leaves that an array depends on through a compiled function. It keeps
/// none of them alive, and is null if there are none.
class Cut {
 public:
  Cut() = default;
  explicit Cut(std::vector<std::weak_ptr<const GradientNode>> nodes);

  explicit operator bool() const { return nodes_ != nullptr; }
  /// Whether one is a copy of the other.
  bool operator==(const Cut&) const = default;
  bool contains(const std::shared_ptr<const GradientNode>& node) const;
  /// Adds those of `other`. Nodes that have died go, so a long loop accumulates nothing.
  void join(const Cut& other);
  /// Drops the nodes that have died.
  void prune();

 private:
  /// Ordered by owner.
  std::shared_ptr<const std::vector<std::weak_ptr<const GradientNode>>> nodes_;
};

}  // namespace tenon
