#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include "runtime/observe/observers.hpp"

namespace tenon {

CallReport make_report(const Plan& plan, const CallFacts& facts, const Label& label) {
  std::vector<std::string> inputs;
  for (const Desc& input : plan.call.inputs) {
    if (input) inputs.push_back(text(input.dtype, input.shape));
  }
  return {.op = std::string(plan.op->name()),
          .attributes = plan.op->attribute_text(),
          .inputs = listed(inputs, " "),
          .name = label.name,
          .tag = label.tag,
          .backend = plan.backend,
          .implementation = plan.kernel.name,
          .refusals = plan.refusals,
          .cache_hit = facts.cache_hit,
          .elements = plan.call.largest_size(),
          .bytes_reordered = facts.bytes_reordered,
          .flops = plan.op->flops(plan.call.inputs, plan.call.outputs),
          .start_seconds = facts.start_seconds,
          .seconds = facts.seconds,
          .tuned = plan.tuned};
}

std::string to_string(const CallReport& report) {
  std::string line = report.name.empty() ? "" : report.name + ": ";
  line += text(report.op, "(", report.attributes, ") ", report.inputs, " on ",
               to_string(report.backend), " ", report.implementation);
  if (report.tuned) line += ", tuned";
  if (report.bytes_reordered > 0) line += text(", ", report.bytes_reordered, " bytes reordered");
  for (const Refusal& refusal : report.refusals) {
    line += text("; ", to_string(refusal.backend), " declined: ", refusal.reason);
  }
  return line;
}

std::vector<ProfileRow> Profiler::rows() const {
  std::vector<ProfileRow> rows;
  std::map<std::string, size_t> positions;
  for (const CallReport& call : calls_) {
    const std::string key =
        listed({call.name, call.op, call.implementation, text(call.tuned)}, "\n");
    const auto [entry, is_new] = positions.try_emplace(key, rows.size());
    if (is_new) rows.push_back({call.name, call.op, call.backend, call.implementation});
    ProfileRow& row = rows[entry->second];
    row.tuned = call.tuned;
    ++row.calls;
    row.cache_hits += call.cache_hit ? 1 : 0;
    row.bytes_reordered += call.bytes_reordered;
    row.flops += call.flops;
    row.seconds += call.seconds;
  }
  std::ranges::sort(rows, std::greater{}, &ProfileRow::seconds);
  return rows;
}

std::string Profiler::table() const {
  const auto fixed = [](double value, int decimals) {
    return (std::ostringstream() << std::fixed << std::setprecision(decimals) << value).str();
  };
  std::vector<std::vector<std::string>> lines = {{"operator", "backend", "implementation", "calls",
                                                  "cache hits", "ms", "GFLOP/s",
                                                  "reordered bytes"}};
  std::vector<ProfileRow> all = rows();
  all.insert(all.end(), preparation().begin(), preparation().end());
  for (const ProfileRow& row : all) {
    lines.push_back({row.name.empty() ? row.op : text(row.name, " (", row.op, ")"),
                     row.backend == Backend::automatic ? "-" : text(to_string(row.backend)),
                     row.implementation + (row.tuned ? ", tuned" : ""), text(row.calls),
                     text(row.cache_hits), fixed(row.seconds * 1e3, 3),
                     row.flops > 0 ? fixed(row.flops / row.seconds / 1e9, 1) : "-",
                     text(row.bytes_reordered)});
  }

  constexpr size_t text_columns = 3;
  std::vector<size_t> widths(lines[0].size());
  for (const auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string table;
  for (auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      line[i].insert(i < text_columns ? line[i].size() : 0, widths[i] - line[i].size(), ' ');
    }
    table += listed(line, "  ") + "\n";
  }
  return table;
}

}  // namespace tenon
