#pragma once

#include <string>
#include <vector>

#include "tenon/settings.hpp"

// Kernels chosen by measurement rather than by rule. The choices belong to the whole process, and
// a change of them takes effect at the next call, in models that are compiled already too.

namespace tenon {

struct TuningOptions {
  /// About how long the candidates of one distinct call are timed, given a few runs of each.
  double seconds_per_call = 0.25;
  /// How many times as fast as the default a candidate must be to replace it.
  double min_speedup = 1.05;
};

/// For as long as it lives, each call on any thread that has no choice yet has its candidates
/// timed before it runs. One may live at a time.
class TENON_API Tuner {
 public:
  explicit Tuner(const TuningOptions& options = {});
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();
};

/// What measurement found for one distinct call.
struct TuningChoice {
  /// The operator with its attributes, its arrays and the settings.
  std::string call;
  /// Whether another candidate replaces the default, which the next fields otherwise describe.
  bool replaces_default = false;
  Backend backend = Backend::automatic;
  std::string implementation;
  int threads = 0;  ///< 0 if the kernel's own rule decides.
  double seconds = 0;
  std::string default_implementation;
  double default_seconds = 0;
};

/// The choices that were measured or loaded, ordered by call.
TENON_API std::vector<TuningChoice> tuning_choices();

/// Writes all choices to a file, which is replaced in one step or not at all.
TENON_API void save_tuning(const std::string& path);

/// Adds a file's choices to those of the process. A file that is missing, damaged, or made for
/// another CPU or other versions changes nothing: it logs a warning and gives false.
TENON_API bool load_tuning(const std::string& path);

/// Forgets all choices.
TENON_API void clear_tuning();

}  // namespace tenon
