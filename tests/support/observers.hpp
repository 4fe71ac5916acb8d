#pragma once

#include <string>
#include <utility>

#include "tenon/memory.hpp"
#include "tenon/settings.hpp"

namespace tenon::testing {

/// Collects the log's lines in place of printing them, for as long as it lives.
class CapturedLog {
 public:
  CapturedLog() {
    set_log_handler([this](std::string_view line) { (text_ += line) += '\n'; });
  }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() { set_log_handler({}); }

  /// The lines since the last time.
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string text_;
};

/// Gives the process an empty cache with these bounds, for as long as it lives.
class FreshCache {
 public:
  explicit FreshCache(const CacheLimits& limits = {}) {
    clear_cache();
    set_cache_limits(limits);
  }
  FreshCache(const FreshCache&) = delete;
  FreshCache& operator=(const FreshCache&) = delete;
  ~FreshCache() { set_cache_limits(before_); }

 private:
  CacheLimits before_ = cache_limits();
};

}  // namespace tenon::testing
