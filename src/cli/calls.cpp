#include "cli/calls.hpp"

#include <map>

#include "cli/timing.hpp"

namespace tenon::cli {
namespace {

/// Finds or adds the group of each key.
struct Grouping {
  size_t position(std::vector<std::string> key, const CallReport& call) {
    key.insert(key.end(), {call.op, std::string(to_string(call.backend)), call.implementation,
                           call.tuned ? "tuned" : ""});
    const auto [entry, is_new] = positions.try_emplace(std::move(key), groups.size());
    if (is_new) groups.push_back({call});
    return entry->second;
  }

  std::map<std::vector<std::string>, size_t> positions;
  std::vector<CallGroup> groups;
};

}  // namespace

std::vector<CallGroup> group_by_node(const Runs& runs) {
  Grouping grouping;
  std::vector<std::vector<double>> seconds;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const CallReport& call : runs[run]) {
      const size_t i = grouping.position({call.name, call.attributes, call.inputs}, call);
      if (i == seconds.size()) seconds.emplace_back(runs.size());
      seconds[i][run] += call.seconds;
      CallGroup& group = grouping.groups[i];
      group.calls += 1;
      group.flops += call.flops;
      group.bytes_reordered += static_cast<double>(call.bytes_reordered);
    }
  }
  for (size_t i = 0; i < seconds.size(); ++i) {
    CallGroup& group = grouping.groups[i];
    for (double* sum : {&group.calls, &group.flops, &group.bytes_reordered}) {
      *sum /= static_cast<double>(runs.size());
    }
    group.seconds = median(seconds[i]);
  }
  return grouping.groups;
}

std::vector<CallGroup> group_by_kernel(const std::vector<CallGroup>& nodes) {
  Grouping grouping;
  for (const CallGroup& node : nodes) {
    const size_t i = grouping.position({}, node.first);
    CallGroup& group = grouping.groups[i];
    group.calls += node.calls;
    group.flops += node.flops;
    group.bytes_reordered += node.bytes_reordered;
    group.seconds += node.seconds;
  }
  return grouping.groups;
}

Json describe_call(const CallReport& call) {
  Json refusals = Json::list();
  for (const Refusal& refusal : call.refusals) {
    refusals.append(
        Json::object({{"backend", to_string(refusal.backend)}, {"reason", refusal.reason}}));
  }
  return Json::object({{"name", call.name},
                       {"operator", call.op},
                       {"backend", to_string(call.backend)},
                       {"implementation", call.implementation},
                       {"tuned", call.tuned},
                       {"attributes", call.attributes},
                       {"inputs", call.inputs},
                       {"refusals", refusals}});
}

Json chrome_trace(const Runs& runs) {
  constexpr double microseconds = 1e6;
  Json events = Json::list();
  std::optional<double> origin;
  for (const std::vector<CallReport>& calls : runs) {
    for (const CallReport& call : calls) {
      if (!origin) origin = call.start_seconds;
      events.append(Json::object({{"name", call.name.empty() ? call.op : call.name},
                                  {"cat", call.op},
                                  {"ph", "X"},
                                  {"ts", (call.start_seconds - *origin) * microseconds},
                                  {"dur", call.seconds * microseconds},
                                  {"pid", 1},
                                  {"tid", 1},
                                  {"args", describe_call(call)}}));
    }
  }
  return Json::object({{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}});
}

}  // namespace tenon::cli
