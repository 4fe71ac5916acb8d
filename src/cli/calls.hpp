#pragma once

#include "cli/json.hpp"
#include "tenon/observe.hpp"

// Operator calls as reports show them.

namespace tenon::cli {

/// The calls of each of several runs.
using Runs = std::vector<std::vector<CallReport>>;

/// Calls of one kind, and what they cost in a run.
struct CallGroup {
  CallReport first;
  double calls = 0;
  double flops = 0;
  double bytes_reordered = 0;
  double seconds = 0;  ///< The median over the runs; the other figures are means.
};

/// One group for each node's kernel, in the order in which they first ran.
std::vector<CallGroup> group_by_node(const Runs& runs);

/// The sums of `nodes` for each operator and implementation.
std::vector<CallGroup> group_by_kernel(const std::vector<CallGroup>& nodes);

/// An object with what was called, what ran it, and why the other backends declined.
Json describe_call(const CallReport& call);

/// Every call, in the Trace Event format that Perfetto and chrome://tracing read.
Json chrome_trace(const Runs& runs);

}  // namespace tenon::cli
