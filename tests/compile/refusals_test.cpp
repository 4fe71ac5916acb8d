// What a report says of the kernels that were passed over.

#include <algorithm>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

TEST(Refusals, ACompiledLayerSaysThatNoOneScansItsInputs) {
  const RecurrentWeights weights{seeded({1, 16, 4}, 1), seeded({1, 16, 4}, 2)};
  const Compiled model = compile([&](const Arrays& in) { return lstm(in[0], weights).y; });
  for (const CallReport& call : calls_of(model, {seeded({3, 2, 4}, 3)})) {
    EXPECT_FALSE(mentions(to_string(call), "NaN"));
  }
  if (!has_onednn()) return;
  const Compiled on_onednn = compile([](const Arrays& in) { return softmax(in[0]); },
                                     {.settings = {.backend = Backend::onednn}});
  EXPECT_TRUE(mentions(to_string(calls_of(on_onednn, {ones({2, 40})})[0]), "does not scan"));
}

TEST(Refusals, NoneIsListedTwice) {
  for (const DType dtype : {DType::f16, DType::f64}) {
    conv(ones({1, 2, 5}, dtype), ones({2, 2, 3}, dtype));
    std::vector<std::pair<Backend, std::string>> refusals;
    for (const Refusal& refusal : last_call().refusals)
      refusals.emplace_back(refusal.backend, refusal.reason);
    std::ranges::sort(refusals);
    // On a CPU with f16, oneDNN may take the call as it is.
    EXPECT_TRUE(!refusals.empty() || last_call().backend == Backend::onednn);
    EXPECT_TRUE(std::ranges::adjacent_find(refusals) == refusals.end()) << to_string(last_call());
  }
}

}  // namespace
}  // namespace tenon::testing
