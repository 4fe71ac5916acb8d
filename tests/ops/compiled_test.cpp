// Every case of the table gives the reference's answer inside a compiled function too.

#include <cmath>
#include <set>

#include "ops/suite.hpp"
#include "tenon/compile.hpp"
#include "tenon/error.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

Arrays defined_ones(Arrays arrays) {
  std::erase_if(arrays, [](const NDArray& array) { return !array.defined(); });
  return arrays;
}

/// The case as a function of its first arrays. Those for which it gets no input are constants.
Compiled compile_sample(const Sample& sample, const Arrays& arrays, const CompileOptions& options) {
  const auto function = [&](const Arrays& placeholders) {
    Arrays all = arrays;
    for (size_t i = 0, next = 0; next < placeholders.size(); ++i) {
      if (all[i].defined()) all[i] = placeholders[next++];
    }
    return sample.run(all);
  };
  return compile(function, options);
}

/// Runs the case with its first `traced` arrays as inputs.
Arrays run_compiled(const Sample& sample, const Arrays& arrays, size_t traced,
                    const CompileOptions& options) {
  Arrays inputs = arrays;
  inputs.resize(std::min(traced, arrays.size()));
  return compile_sample(sample, arrays, options)(defined_ones(inputs));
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

/// The array with one axis cut short or lengthened by some of its own elements, if it has that
/// size.
NDArray resized(const NDArray& x, int64_t size, int64_t change) {
  NDArray result = x;
  for (int64_t axis = 0; x.defined() && axis < static_cast<int64_t>(x.rank()); ++axis) {
    if (x.size(axis) == size)
      result = slice(concat({result, result}, axis), axis, 0, size + change);
  }
  return result;
}

// A trace at one size gives the right shape and values at others, or the eager call's refusal.
TEST_P(Operator, AgreesWhenCompiledWithOpenSizes) {
  const Scope scope({.backend = Backend::native});
  for (const Sample& sample : samples()) {
    if (sample.is_large) continue;
    CompileOptions options;
    std::set<int64_t> sizes;
    for (const NDArray& input : defined_ones(sample.inputs)) {
      options.open_axes.push_back({options.open_axes.size()});
      sizes.insert(input.shape().begin(), input.shape().end());
    }
    const Compiled compiled = compile_sample(sample, sample.inputs, options);
    ASSERT_TRUE(agree(compiled(defined_ones(sample.inputs)), sample.expected)) << sample.label;
    for (const int64_t size : sizes) {
      for (const int64_t change : {1, -1}) {
        if (size == 0) continue;
        Arrays inputs;
        for (const NDArray& input : sample.inputs) inputs.push_back(resized(input, size, change));
        const auto run = [&] { return compiled(defined_ones(inputs)); };
        SCOPED_TRACE(sample.label + ", " + std::to_string(size + change) + " for " +
                     std::to_string(size));
        Arrays expected;
        try {
          expected = sample.run(inputs);
        } catch (const InvalidArgument&) {
          ASSERT_THROW(run(), InvalidArgument);
          continue;
        }
        ASSERT_TRUE(agree(run(), expected));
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
