#include "compile/steps.hpp"

namespace tenon::testing {

std::vector<CallReport> calls_of(const Compiled& compiled, const Arrays& inputs) {
  compiled.prepare(inputs);
  const Profiler profiler;
  compiled(inputs);
  return profiler.calls();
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
  std::string steps;
  for (const CallReport& call : calls_of(compiled, inputs)) {
    if (call.op != "copy") steps += (steps.empty() ? "" : " ") + call.op;
  }
  return steps;
}

}  // namespace tenon::testing
