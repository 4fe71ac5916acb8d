#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

/// Its attribute has the form "terms=exp(%0), add(%0, %1)".
std::string terms_of(const CallReport& fused) {
  const std::string& text = fused.attributes;
  std::string names;
  for (size_t end = text.find('('); end != std::string::npos; end = text.find('(', end + 1)) {
    const size_t start = text.find_last_of("= \"'", end) + 1;
    names += (names.empty() ? "" : " ") + text.substr(start, end - start);
  }
  return "[" + names + "]";
}

}  // namespace

std::vector<CallReport> calls_of(const Compiled& compiled, const Arrays& inputs) {
  compiled.prepare(inputs);
  const Profiler profiler;
  compiled(inputs);
  return profiler.calls();
}

std::string steps_in(const Compiled& compiled, const Arrays& inputs) {
  std::string steps;
  for (const CallReport& call : calls_of(compiled, inputs)) {
    if (call.op == "copy") continue;
    steps +=
        (steps.empty() ? "" : " ") + (call.op == "fused_elementwise" ? terms_of(call) : call.op);
  }
  return steps;
}

std::string steps_of(const Function& function, const Arrays& inputs,
                     const CompileOptions& options) {
  const NDArray expected = function(inputs);
  const Compiled compiled = compile(function, options);
  on_each_backend([&] {
    EXPECT_TRUE(near(compiled(inputs)[0], expected));
    const Scope checked({.check = true});
    EXPECT_TRUE(near(compiled(inputs)[0], expected));
  });
  return steps_in(compiled, inputs);
}

}  // namespace tenon::testing
