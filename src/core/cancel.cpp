#include "tenon/cancel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "core/denormals.hpp"
#include "core/errors.hpp"
#include "core/locks.hpp"
#include "core/settings.hpp"

namespace tenon {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

constinit thread_local CancelScope* innermost_cancel_scope = nullptr;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// The function is the host's code, and may call Tenon. So it sees nothing of the run's settings,
/// and is not called while a function is traced or a lock is held.
bool ask(const std::function<bool()>& should_stop) {
  if (!should_stop || is_compiling()) return false;
  const ScopePause scopes;
  const DenormalPause denormals;
  return should_stop();
}

}  // namespace

struct detail::CancelState {
  bool is_overdue() const { return deadline != never && now() >= deadline; }

  std::atomic<bool> is_cancelled = false;
  std::atomic<double> deadline = never;
};

CancelToken::CancelToken() : state_(std::make_shared<detail::CancelState>()) {}

void CancelToken::cancel() const { state_->is_cancelled = true; }

void CancelToken::cancel_after(double seconds) const {
  require(!std::isnan(seconds), "cancel_after: the time must be a number, but is NaN");
  const double wanted = now() + seconds;
  double set = state_->deadline;
  while (wanted < set && !state_->deadline.compare_exchange_weak(set, wanted)) continue;
}

bool CancelToken::is_cancelled() const { return state_->is_cancelled || state_->is_overdue(); }

CancelScope::CancelScope(const CancelToken& token)
    : token_(token.state_), outer_(std::exchange(innermost_cancel_scope, this)) {}

CancelScope::CancelScope(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)), outer_(std::exchange(innermost_cancel_scope, this)) {}

CancelScope::~CancelScope() {
  // Scopes held by a garbage collector may end in any order.
  CancelScope** link = &innermost_cancel_scope;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link != nullptr) *link = outer_;
}

void throw_if_cancelled() {
  for (const CancelScope* scope = innermost_cancel_scope; scope != nullptr; scope = scope->outer_) {
    const detail::CancelState* const token = scope->token_.get();
    const bool stops = token != nullptr ? token->is_cancelled.load() : ask(scope->should_stop_);
    require<Cancelled>(!stops, "the run was cancelled");
    require<Cancelled>(token == nullptr || !token->is_overdue(), "the run passed its deadline");
  }
}

}  // namespace tenon
