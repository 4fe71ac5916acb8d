#pragma once

#include <functional>
#include <memory>

#include "tenon/export.hpp"

// Stopping a model or a compiled function that is running. It throws Cancelled at its next step or
// loop trip, and stays usable. Arrays given for its outputs may then be partly written.

namespace tenon {

namespace detail {
struct CancelState;
}  // namespace detail

/// A request to stop. Copies share it, and every member is safe from many threads at once.
class TENON_API CancelToken {
 public:
  CancelToken();

  /// Cancels now, for good. It is safe in a signal handler too.
  void cancel() const;
  /// Cancels once `seconds` have passed, unless an earlier deadline is set.
  void cancel_after(double seconds) const;
  bool is_cancelled() const;

 private:
  friend class CancelScope;

  std::shared_ptr<detail::CancelState> state_;
};

/// Throws Cancelled if a scope on this thread says so. Your own loops and operators may call it.
TENON_API void throw_if_cancelled();

/// Lets the runs on this thread be stopped, for as long as it lives. Enclosing scopes still hold.
class TENON_API CancelScope {
 public:
  [[nodiscard]] explicit CancelScope(const CancelToken& token);
  /// Asks `should_stop` before each step that runs, so it must be quick. What it throws reaches the
  /// caller.
  [[nodiscard]] explicit CancelScope(std::function<bool()> should_stop);

  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

 private:
  friend void throw_if_cancelled();

  std::shared_ptr<const detail::CancelState> token_;
  std::function<bool()> should_stop_;
  CancelScope* outer_;
};

}  // namespace tenon
