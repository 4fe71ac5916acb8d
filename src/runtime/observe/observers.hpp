#pragma once

#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon {

/// What differs between two calls of one plan.
struct CallFacts {
  bool cache_hit = false;
  size_t bytes_reordered = 0;
  double start_seconds = 0;
  double seconds = 0;
};

double steady_seconds();

/// Whether a Monitor or a Profiler lives on this thread, and whether a Monitor does.
bool is_observed();
bool is_monitored();

/// Before a call: throws in strict mode, or warns, if the plan fell to the reference.
void police_fallback(const Plan& plan, const ActiveSettings& settings);

/// After a call: keeps it for `last_call`, logs it and tells the observers. The arrays may be left
/// out unless `is_monitored`.
void report_call(PlanPointer plan, const CallFacts& facts, const Label& label, Log log,
                 ArraySpan inputs, ArraySpan outputs);

/// Tells this thread's profilers that a compiled function took this long to prepare for new inputs.
/// `part` says which part of that it was.
void report_preparation(std::string_view part, int64_t times, double seconds);

CallReport make_report(const Plan& plan, const CallFacts& facts, const Label& label);

/// Hides this thread's observers for as long as it lives.
class Unobserved {
 public:
  Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved();

 private:
  detail::Observer* hidden_;
};

}  // namespace tenon
