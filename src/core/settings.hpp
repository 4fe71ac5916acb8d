#pragma once

#include <string>

#include "tenon/settings.hpp"

namespace tenon {

/// The settings of one call: process defaults under this thread's scopes.
struct alignas(8) ActiveSettings {
  int16_t threads = 0;
  Precision precision = Precision::f32;
  Backend backend = Backend::automatic;
  Log log = Log::warnings;
  bool check : 1 = false;
  bool strict : 1 = false;
  bool flush_denormals = false;
  bool winograd = true;

  /// The fields that decide which kernel runs, as one word for a signature.
  int64_t selection_key() const {
    return threads << 16 | static_cast<int>(backend) << 8 | static_cast<int>(precision) << 4 |
           static_cast<int>(winograd);
  }
};

/// The settings that hold now, with `overrides` on top. Threads are counted, and 1 inside a
/// parallel region or a forked child.
ActiveSettings active_settings(const Settings* overrides = nullptr);

/// Sets this thread's scopes aside for as long as it lives.
class ScopePause {
 public:
  ScopePause();
  ScopePause(const ScopePause&) = delete;
  ScopePause& operator=(const ScopePause&) = delete;
  ~ScopePause();

 private:
  const detail::ScopeState* paused_;
};

/// Throws if a field is out of range.
void validate(const Settings& settings);

/// What the enclosing scopes call the calls inside them.
struct Label {
  std::string name;
  std::string tag;
};

const Label& current_label();

/// The value of an environment variable; empty if it is not set.
std::string_view environment_variable(const char* name);

}  // namespace tenon
