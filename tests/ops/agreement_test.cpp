// The fast backends give the reference's answer, however the inputs lie and whatever they hold.

#include <algorithm>
#include <cmath>

#include "ops/suite.hpp"
#include "support/observers.hpp"
#include "tenon/system.hpp"

namespace tenon::testing {
namespace {

bool offers(const OperatorInfo& info, Backend backend) {
  return std::ranges::count(info.backends, backend) > 0;
}

bool has_elements(const Sample& sample) {
  const auto is_empty = [](const NDArray& array) { return array.defined() && array.size() == 0; };
  return std::ranges::none_of(sample.inputs, is_empty) &&
         std::ranges::none_of(sample.expected, is_empty);
}

/// Whether the table says which backend takes this case: nothing is empty, and all floats are f32.
bool deserves_fast_kernel(const Sample& sample) {
  bool has_row_dtype = false;
  for (const Arrays* arrays : {&sample.inputs, &sample.expected}) {
    for (const NDArray& array : *arrays) {
      if (!array.defined()) continue;
      if (is_floating(array.dtype()) && array.dtype() != DType::f32) return false;
      has_row_dtype |= arrays == &sample.inputs && array.dtype() == sample.dtype;
    }
  }
  return has_row_dtype && has_elements(sample);
}

/// The table says what oneDNN takes from AVX2 on. Below that, either fast backend will do.
bool onednn_has_avx2() {
  static const std::string version = system_info().onednn;
  return mentions(version, "(avx") && !mentions(version, "(avx)");
}

void expect_backend(const OperatorInfo& info, const Sample& sample, Backend asked,
                    Arrangement arrangement) {
  if (!deserves_fast_kernel(sample)) return;
  const CallReport report = last_call();
  const bool is_plain =
      arrangement == Arrangement::row_major || arrangement == Arrangement::channels_last;
  if (asked == Backend::onednn && offers(info, asked) && sample.source->on_onednn && is_plain &&
      onednn_has_avx2()) {
    EXPECT_TRUE(report.backend == Backend::onednn) << to_string(report);
  } else if (sample.dtype == DType::f32 || offers(info, Backend::native)) {
    const bool may_be_onednn = asked != Backend::native && report.backend == Backend::onednn;
    EXPECT_TRUE(report.backend == Backend::native || may_be_onednn) << to_string(report);
  }
}

std::vector<Layout> layouts_of(const Arrays& arrays) {
  std::vector<Layout> layouts;
  for (const NDArray& array : arrays)
    layouts.push_back(array.defined() ? array.layout() : Layout{});
  return layouts;
}

void expect_same(const Arrays& actual, const Arrays& expected, std::string_view what) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].defined()) continue;
    EXPECT_TRUE(same(actual[i], expected[i])) << what << ' ' << i;
  }
}

TEST_P(Operator, AgreesOnEveryLayout) {
  ASSERT_FALSE(row().cases.empty());
  for (const Sample& sample : samples()) {
    for (const Arrangement arrangement : arrangements) {
      if (sample.is_large && arrangement > Arrangement::channels_last &&
          arrangement != Arrangement::blocked_16) {
        continue;
      }
      SCOPED_TRACE(sample.label + ", " + std::string(name_of(arrangement)));
      const Arrays inputs = arranged(sample.inputs, arrangement);
      const std::vector<Layout> layouts = layouts_of(inputs);
      for (const Backend backend : fast_backends()) {
        const Scope scope({.backend = backend, .threads = 2, .check = !sample.is_large});
        const Arrays results = sample.run(inputs);
        if (!is_view()) expect_backend(info(), sample, backend, arrangement);
        ASSERT_TRUE(agree(results, sample.expected)) << "on " << to_string(backend);
        expect_same(inputs, sample.inputs, "changed input");
        ASSERT_TRUE(is_view() || layouts_of(inputs) == layouts) << "an input's layout changed";
      }
    }
  }
}

TEST_P(Operator, AgreesWhenLayoutsDiffer) {
  size_t turn = 0;
  for (const Sample& sample : samples()) {
    if (sample.is_large || sample.inputs.size() < 2) continue;
    for (int round = 0; round < 3; ++round) {
      Arrays inputs = sample.inputs;
      std::string label = sample.label;
      for (NDArray& input : inputs) {
        const Arrangement arrangement = arrangements[turn++ % arrangements.size()];
        if (input.defined()) input = arranged(input, arrangement);
        label += ", " + std::string(name_of(arrangement));
      }
      SCOPED_TRACE(label);
      on_each_backend([&] { EXPECT_TRUE(agree(sample.run(inputs), sample.expected)); });
    }
  }
}

TEST_P(Operator, AgreesInEveryDtype) {
  const CapturedLog warnings_of_slow_dtypes;
  for (const DType dtype : row().dtypes) {
    const std::vector<Sample> all = samples_of(row(), dtype);
    EXPECT_FALSE(all.empty()) << "no case runs in " << to_string(dtype);
    for (const Sample& sample : all) {
      SCOPED_TRACE(sample.label);
      const Arrays inputs = arranged(sample.inputs, Arrangement::channels_last);
      for (const Backend backend : fast_backends()) {
        const Scope scope({.backend = backend, .threads = 2, .check = true});
        ASSERT_TRUE(agree(sample.run(inputs), sample.expected)) << "on " << to_string(backend);
        if (is_view() || !has_elements(sample)) break;
        if (sample.source->integers_may_fall && !is_floating(dtype)) continue;
        EXPECT_NE(last_call().backend, Backend::reference) << to_string(last_call());
      }
    }
  }
}

TEST_P(Operator, WarmCallRepeatsColdCall) {
  if (is_view()) return;
  std::vector<Backend> backends = fast_backends();
  backends.push_back(Backend::automatic);
  const std::vector<Sample> all = samples();
  for (const Backend backend : backends) {
    const Scope scope({.backend = backend, .threads = 1});
    clear_cache();
    // All cases meet in one cache, so a signature that omits something gives a wrong answer.
    std::vector<Arrays> cold;
    for (const Sample& sample : all) {
      SCOPED_TRACE(sample.label + ", on " + std::string(to_string(backend)));
      cold.push_back(sample.run(sample.inputs));
      EXPECT_TRUE(cold.size() > 1 || !last_call().cache_hit);
      expect_backend(info(), sample, backend, Arrangement::row_major);
      ASSERT_TRUE(agree(cold.back(), sample.expected));
    }
    for (size_t i = 0; i < all.size(); ++i) {
      SCOPED_TRACE(all[i].label + ", on " + std::string(to_string(backend)));
      const uint64_t misses = cache_stats().misses;
      const uint64_t packed = memory_stats().weights_packed;
      const Arrays warm = all[i].run(all[i].inputs);
      EXPECT_TRUE(last_call().cache_hit);
      EXPECT_EQ(cache_stats().misses, misses);
      EXPECT_EQ(memory_stats().weights_packed, packed);
      expect_same(warm, cold[i], "warm output");
    }
  }
}

TEST_P(Operator, AgreesOnNanAndInfinity) {
  if (!row().takes_non_finite) return;
  int64_t turn = 0;
  for (const Sample& sample : samples()) {
    for (size_t i = 0; i < sample.inputs.size(); ++i) {
      const NDArray& input = sample.inputs[i];
      if (!input.defined() || !is_floating(input.dtype()) || input.size() == 0) continue;
      if (!sample.source->inputs[i].differentiate || (sample.is_large && i > 0)) continue;
      for (const double odd : {NAN, INFINITY, -INFINITY}) {
        if (sample.is_large && !std::isnan(odd)) continue;
        // The last element is in the tail of a vector loop, and in the last thread's share.
        const int64_t position = (std::isnan(odd) ? input.size() - 1 : 37 * turn++) % input.size();
        std::vector<double> values = values_of(input);
        values[position] = odd;
        Arrays inputs = sample.inputs;
        inputs[i] = array_of(values, input.shape(), input.dtype());
        const Arrays expected = sample.reference(inputs);
        for (const Backend backend : fast_backends()) {
          const Scope scope({.backend = backend, .threads = 2});
          ASSERT_TRUE(agree(sample.run(inputs), expected))
              << sample.label << ", on " << to_string(backend) << " with " << odd << " at position "
              << position << " of input " << i;
        }
      }
    }
  }
}

/// The inputs with no batch in those whose bit is set; nothing if one of them has no axis.
Arrays without_batch(Arrays inputs, unsigned chosen) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if ((chosen >> i & 1U) == 0) continue;
    if (!inputs[i].defined() || inputs[i].rank() == 0) return {};
    inputs[i] = empty(Shape{0}.joined(inputs[i].shape().slice(1)), inputs[i].dtype());
  }
  return inputs;
}

// The table does not say which inputs have a batch axis, so every choice is tried. Those that make
// no sense must be refused with an error.
TEST_P(Operator, TakesOrRefusesAnEmptyBatch) {
  for (const Sample& sample : samples()) {
    const size_t count = std::min<size_t>(sample.inputs.size(), 5);
    for (unsigned chosen = 1; chosen < 1U << count && !sample.is_large; ++chosen) {
      SCOPED_TRACE(sample.label + ", emptied by mask " + std::to_string(chosen));
      const Arrays inputs = without_batch(sample.inputs, chosen);
      if (inputs.empty()) continue;
      Arrays expected;
      try {
        expected = sample.reference(inputs);
      } catch (const Error& error) {
        EXPECT_TRUE(mentions(error.what(), sample.op));
        continue;
      }
      std::vector<Output> outputs;
      for (const NDArray& result : expected) {
        if (!is_view()) outputs.emplace_back(dirty(result.shape(), result.dtype()));
      }
      on_each_backend([&] { EXPECT_TRUE(agree(sample.run(inputs, outputs), expected)); });
    }
  }
}

}  // namespace
}  // namespace tenon::testing
