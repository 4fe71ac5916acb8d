#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tenon/export.hpp"

namespace tenon {

namespace detail {
struct ScopeState;
}  // namespace detail

/// Who runs an operator. As a setting it names the one that is asked first.
enum class Backend : uint8_t { automatic, onednn, native, reference };

/// The arithmetic of convolutions and matrix products on f32 arrays.
enum class Precision : uint8_t { f32, bf16 };

/// What is reported to the log besides warnings.
enum class Log : uint8_t { warnings, fallback, dispatch };

/// The backend's name as `TENON_BACKEND` spells it.
TENON_API std::string_view to_string(Backend backend);
/// The backend with this name.
TENON_API Backend parse_backend(std::string_view name);

/// The precision's name: "f32" or "bf16".
TENON_API std::string_view to_string(Precision precision);
/// The precision with this name.
TENON_API Precision parse_precision(std::string_view name);

/// The level's name: "warnings", "fallback" or "dispatch".
TENON_API std::string_view to_string(Log log);
/// The level with this name.
TENON_API Log parse_log(std::string_view name);

/// Changes to the settings. A field that is left empty keeps its value.
struct Settings {
  std::optional<Backend> backend = {};  ///< `TENON_BACKEND`
  std::optional<int> threads = {};      ///< 0 means the cores that the calling thread may use.
  std::optional<bool> check = {};       ///< `TENON_CHECK`: compare each call with the reference.
  std::optional<bool> strict = {};      ///< Throw rather than fall back to the reference.
  std::optional<Log> log = {};          ///< `TENON_LOG`
  std::optional<bool> flush_denormals = {};  ///< Treat denormal numbers as zero inside kernels.
  std::optional<bool> winograd = {};         ///< Allow Winograd's methods; on by default.
  std::optional<Precision> precision = {};   ///< With bf16, products take bf16 and sum in f32.
};

/// Changes the defaults of the whole process.
TENON_API void configure(const Settings& settings);

/// The settings that a call on this thread would use, with every field filled in.
TENON_API Settings current_settings();

/// The number of threads that a call on this thread may use.
TENON_API int num_threads();

inline void set_num_threads(int threads) { configure({.threads = threads}); }
inline void set_backend(Backend backend) { configure({.backend = backend}); }
inline void set_check(bool check) { configure({.check = check}); }
inline void set_strict(bool strict) { configure({.strict = strict}); }
inline void set_log(Log log) { configure({.log = log}); }

/// Sends each line of the log to `handler`; an empty one restores standard error.
TENON_API void set_log_handler(std::function<void(std::string_view line)> handler);

/// Overrides settings on this thread, or names its calls, for as long as it lives.
class TENON_API Scope {
 public:
  [[nodiscard]] explicit Scope(const Settings& settings);
  /// Nested names are joined with '/'; the innermost tag that is not empty holds.
  [[nodiscard]] static Scope named(std::string_view name, std::string_view tag = {});

  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Scope(const Settings& settings, std::string_view name, std::string_view tag);

  std::unique_ptr<detail::ScopeState> state_;
};

}  // namespace tenon
