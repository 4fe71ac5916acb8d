#pragma once

#include <functional>

#include "tenon/named_arrays.hpp"
#include "tenon/settings.hpp"

namespace tenon {

namespace detail {
struct Observer;
}  // namespace detail

/// Why a backend did not take a call.
struct Refusal {
  Backend backend = Backend::automatic;
  std::string reason;
};

/// What one operator call ran.
struct CallReport {
  std::string op;
  std::string attributes;  ///< As in "stride=[2, 2] groups=1".
  std::string inputs;      ///< As in "f32[1, 3, 224, 224] f32[64, 3, 7, 7]".
  std::string name;        ///< From `Scope::named`, or the model's node.
  std::string tag;
  Backend backend = Backend::automatic;
  std::string implementation;     ///< The kernel, as in "brg_conv_fwd:avx512_core".
  std::vector<Refusal> refusals;  ///< Those that were asked before it.
  bool cache_hit = false;
  int64_t elements = 0;        ///< In the largest input or output.
  size_t bytes_reordered = 0;  ///< Converted to or from the kernel's layout, weights included.
  double flops = 0;            ///< Twice the multiply-adds of the direct algorithm; 0 if unknown.
  double start_seconds = 0;    ///< On a steady clock; only a Monitor or Profiler sees times.
  double seconds = 0;
  bool tuned = false;  ///< Measurement chose the kernel in place of the default.
};

/// The report of this thread's latest operator call; views are not calls. Throws if there is none.
TENON_API CallReport last_call();

/// One line with operator, inputs, backend, implementation and refusals.
TENON_API std::string to_string(const CallReport& report);

/// Calls a function after each operator call on this thread, for as long as it lives.
///
/// Operators that the function itself calls are not observed. The arrays of a model's nodes are
/// valid only until it returns.
class TENON_API Monitor {
 public:
  using Callback = std::function<void(const CallReport& report, const NamedArrays& inputs,
                                      const NamedArrays& outputs)>;

  [[nodiscard]] explicit Monitor(Callback callback);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

 private:
  std::unique_ptr<detail::Observer> state_;
};

/// The totals of the calls that share a name, an operator and an implementation.
struct ProfileRow {
  std::string name;
  std::string op;
  Backend backend = Backend::automatic;
  std::string implementation;
  int64_t calls = 0;
  int64_t cache_hits = 0;
  size_t bytes_reordered = 0;
  double flops = 0;
  double seconds = 0;
  bool tuned = false;
};

/// Records the operator calls on this thread, for as long as it lives.
class TENON_API Profiler {
 public:
  [[nodiscard]] Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Every call so far, in order.
  const std::vector<CallReport>& calls() const { return calls_; }
  /// Totals per name, operator and implementation, the slowest first.
  std::vector<ProfileRow> rows() const;
  /// What compiled functions and models spent on inputs that were new to them. The operator of
  /// these rows is "preparation", and the implementation "optimise" or "bind".
  const std::vector<ProfileRow>& preparation() const;
  /// Both kinds of rows as a table.
  std::string table() const;
  void clear();

 private:
  std::vector<CallReport> calls_;
  std::unique_ptr<detail::Observer> state_;
};

}  // namespace tenon
