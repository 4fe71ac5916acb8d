// Every case of the table gives the reference's answer inside a compiled function too.

#include <cmath>

#include "ops/suite.hpp"
#include "tenon/compile.hpp"

namespace tenon::testing {
namespace {

/// Runs the case with its first `traced` arrays as inputs, and the others as captured constants.
Arrays run_compiled(const Sample& sample, const Arrays& arrays, size_t traced,
                    const CompileOptions& options) {
  Arrays inputs;
  for (size_t i = 0; i < std::min(traced, arrays.size()); ++i) {
    if (arrays[i].defined()) inputs.push_back(arrays[i]);
  }
  const auto function = [&](const Arrays& placeholders) {
    Arrays all = arrays;
    for (size_t i = 0, next = 0; next < placeholders.size(); ++i) {
      if (all[i].defined()) all[i] = placeholders[next++];
    }
    return sample.run(all);
  };
  return compile(function, options)(inputs);
}

TEST_P(Operator, AgreesWhenCompiled) {
  size_t turn = 0;
  for (const Sample& sample : samples()) {
    for (const Backend backend : fast_backends()) {
      for (const size_t traced : {sample.inputs.size(), turn % 3 == 0 ? size_t{0} : size_t{1}}) {
        const Arrangement arrangement = arrangements[turn++ % arrangements.size()];
        const Arrays results = run_compiled(sample, arranged(sample.inputs, arrangement), traced,
                                            {.settings = {.backend = backend, .threads = 2}});
        ASSERT_TRUE(agree(results, sample.expected))
            << sample.label << ", " << name_of(arrangement) << ", " << traced << " traced, on "
            << to_string(backend);
      }
    }
  }
}

TEST_P(Operator, KeepsNanWhenCompiledExactly) {
  if (!row().takes_non_finite) return;
  for (const Sample& sample : samples()) {
    const NDArray& first = sample.inputs[0];
    if (sample.is_large || !is_floating(first.dtype()) || first.size() == 0) continue;
    if (!sample.source->inputs[0].differentiate) continue;
    std::vector<double> values = values_of(first);
    values.back() = NAN;
    Arrays inputs = sample.inputs;
    inputs[0] = array_of(values, first.shape(), first.dtype());
    const Arrays expected = sample.reference(inputs);
    for (const Backend backend : fast_backends()) {
      const CompileOptions options{.settings = {.backend = backend}, .exact_nan = true};
      ASSERT_TRUE(agree(run_compiled(sample, inputs, 1, options), expected))
          << sample.label << ", on " << to_string(backend);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
