#include <set>

#include "compile/program.hpp"

namespace tenon {
namespace {

/// Names come from models, so whatever they hold must stay text.
std::string quoted(std::string_view label) {
  std::string result = "\"";
  for (const char letter : label) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (letter == '\n')
      result += "\\n";
    else if (letter == '&')
      result += "&amp;";
    else
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return result + '"';
}

std::string describe(const Program& program, const Step& step) {
  const Plan& plan = *program.plans[step.plan];
  const std::string& name = program.label_of(step).name;
  std::string label = name.empty() ? "" : name + "\n";
  label += text(plan.op->name(), " ", plan.op->attribute_text(), "\n", to_string(plan.backend), " ",
                plan.kernel.name);
  if (step.bytes_reordered > 0) label += text("\n", step.bytes_reordered, " bytes reordered");
  return label;
}

}  // namespace

std::string Program::graphviz() const {
  std::string dot = "digraph program {\n  node [shape=box];\n";
  // The nodes that have written to each region so far.
  std::vector<std::set<std::string>> writers(regions.size());
  for (size_t i = 0; i < regions.size(); ++i) {
    if (regions[i].kind != Region::Kind::input) continue;
    writers[i].insert(text("input", regions[i].position));
    dot += text("  input", regions[i].position, " [shape=ellipse];\n");
  }

  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    dot += text("  step", i, " [label=", quoted(describe(*this, step)), "];\n");
    for (const Place& operand : operands_of(step)) {
      for (const std::string& writer : writers[operand.region]) {
        dot += text("  ", writer, " -> step", i, " [label=", quoted(to_string(descs[operand.desc])),
                    "];\n");
      }
    }
    for (const Move& move : moves_of(step)) {
      if (move.kind == Move::Kind::convert_output) writers[move.to.region].insert(text("step", i));
    }
    for (const Place& place : outputs_of(step)) {
      if (place.desc != 0) writers[place.region].insert(text("step", i));
    }
  }

  for (size_t i = 0; i < regions.size(); ++i) {
    if (regions[i].kind != Region::Kind::output) continue;
    dot += text("  output", regions[i].position, " [shape=ellipse];\n");
    for (const std::string& writer : writers[i])
      dot += text("  ", writer, " -> output", regions[i].position, ";\n");
  }
  return dot + "}\n";
}

}  // namespace tenon
