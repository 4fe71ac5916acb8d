// Results go where they are asked to go, and a refused call writes nothing.

#include <algorithm>
#include <cmath>

#include "ops/suite.hpp"

namespace tenon::testing {
namespace {

NDArray plus(const NDArray& first, const NDArray& second) {
  std::vector<double> sums = values_of(first);
  const std::vector<double> others = values_of(second);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += others[i];
  return array_of(sums, first.shape(), first.dtype());
}

Arrays dirty_like(const Arrays& arrays) {
  Arrays result;
  for (const NDArray& array : arrays) result.push_back(dirty(array.shape(), array.dtype()));
  return result;
}

bool fits(const NDArray& input, const NDArray& result) {
  return input.defined() && input.shape() == result.shape() && input.dtype() == result.dtype();
}

/// Runs `test` on each fast backend, or on the reference if no other has the operator.
void on_fast_backends(const OperatorInfo& info, const std::function<void()>& test) {
  for (const Backend backend : info.backends) {
    if (backend == Backend::reference && info.backends.size() > 1) continue;
    SCOPED_TRACE(to_string(backend));
    const Scope scope({.backend = backend, .threads = 2});
    test();
  }
}

void write_into(const Sample& sample, Arrangement arrangement) {
  SCOPED_TRACE(sample.label + ", into " + std::string(name_of(arrangement)));
  Arrays given = dirty_like(sample.expected);
  Arrays surroundings(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    given[i] = arranged(given[i], arrangement, &surroundings[i]);
  }
  const Arrays results = sample.run(sample.inputs, {given.begin(), given.end()});
  ASSERT_TRUE(agree(given, sample.expected));
  for (size_t i = 0; i < given.size(); ++i) {
    EXPECT_TRUE(results[i].shares_storage(given[i]));
    if (!surroundings[i].defined()) continue;
    given[i].copy_from(dirty({}, given[i].dtype()));
    EXPECT_TRUE(same(surroundings[i], dirty(surroundings[i].shape(), given[i].dtype())))
        << "elements outside output " << i << " were written";
  }
}

void add_into(const Sample& sample, Arrangement arrangement) {
  SCOPED_TRACE(sample.label + ", added to " + std::string(name_of(arrangement)));
  Arrays given;
  Arrays expected;
  std::vector<Output> outputs;
  for (const NDArray& result : sample.expected) {
    const bool adds = is_floating(result.dtype());
    const NDArray before = seeded(result.shape(), 7, result.dtype());
    given.push_back(arranged(before, arrangement));
    outputs.emplace_back(given.back(), adds ? Request::add : Request::write);
    expected.push_back(adds ? plus(before, result) : result);
  }
  sample.run(sample.inputs, outputs);
  EXPECT_TRUE(agree(given, expected));
}

/// Asks for the outputs whose bit is set, and skips the others.
void ask_only_for(const Sample& sample, unsigned wanted) {
  SCOPED_TRACE(sample.label + ", wanting outputs of mask " + std::to_string(wanted));
  const Arrays given = dirty_like(sample.expected);
  Arrays expected = dirty_like(sample.expected);
  std::vector<Output> outputs;
  for (size_t i = 0; i < given.size(); ++i) {
    const bool is_wanted = (wanted >> i & 1U) != 0;
    outputs.emplace_back(given[i], is_wanted ? Request::write : Request::skip);
    if (is_wanted) expected[i] = sample.expected[i];
  }
  sample.run(sample.inputs, outputs);
  EXPECT_TRUE(agree(given, expected));
}

void overwrite_input(const Sample& sample, size_t output, size_t input, Request request,
                     Arrangement arrangement) {
  SCOPED_TRACE(sample.label + ", output " + std::to_string(output) + " over input " +
               std::to_string(input) + ", " + std::string(name_of(arrangement)));
  const Arrays inputs = arranged(sample.inputs, arrangement);
  std::vector<Output> outputs(output + 1);
  outputs[output] = request == Request::in_place ? Output(request) : Output(inputs[input], request);
  Arrays expected = sample.expected;
  if (request == Request::add) expected[output] = plus(expected[output], sample.inputs[input]);
  ASSERT_TRUE(agree(sample.run(inputs, outputs), expected));
  EXPECT_TRUE(near(inputs[input], expected[output]));
}

TEST_P(Operator, WritesAddsAndSkips) {
  size_t turn = 0;
  const auto next = [&] { return arrangements[1 + turn++ % (arrangements.size() - 1)]; };
  for (const Sample& sample : samples()) {
    on_fast_backends(info(), [&] {
      write_into(sample, Arrangement::row_major);
      write_into(sample, next());
      if (sample.is_large) return;
      write_into(sample, next());
      write_into(sample, Arrangement::strided);
      add_into(sample, Arrangement::row_major);
      add_into(sample, next());
      const unsigned all = (1U << sample.expected.size()) - 1;
      ask_only_for(sample, 0);
      for (unsigned one = 1; one < all; one <<= 1) {
        ask_only_for(sample, one);
        ask_only_for(sample, all & ~one);
      }
    });
  }
}

TEST_P(Operator, MayOverwriteItsInputs) {
  for (const Sample& sample : samples()) {
    for (size_t output = 0; output < sample.expected.size(); ++output) {
      for (size_t input = 0; input < sample.inputs.size(); ++input) {
        if (!fits(sample.inputs[input], sample.expected[output])) continue;
        const Request request = output == 0 && input == 0 ? Request::in_place : Request::write;
        on_fast_backends(info(), [&] {
          overwrite_input(sample, output, input, request, Arrangement::channels_last);
          if (sample.is_large) return;
          overwrite_input(sample, output, input, Request::write, Arrangement::row_major);
          if (!is_floating(sample.inputs[input].dtype())) return;
          overwrite_input(sample, output, input, Request::add, Arrangement::row_major);
        });
      }
    }
  }
}

TEST_P(Operator, RefusesBadInput) {
  EXPECT_FALSE(row().bad_cases.empty()) << "the row needs a bad case";
  const std::vector<Sample> good = samples();
  for (size_t index = 0; index < row().bad_cases.size(); ++index) {
    SCOPED_TRACE("bad case " + std::to_string(index));
    const BadCase& bad = row().bad_cases[index];
    const Arrays inputs = make_inputs(bad.inputs, row().dtypes.front(), 1);
    on_each_backend([&] {
      EXPECT_TRUE(throws([&] { call(row().op, inputs, bad.attributes); }, row().op, bad.message));
      if (is_view()) return;
      // The right shape of the outputs is unknown, so those of the valid cases stand in.
      for (const Sample& sample : good) {
        if (sample.is_large) continue;
        const Arrays given = dirty_like(sample.expected);
        const std::vector<Output> outputs(given.begin(), given.end());
        EXPECT_TRUE(throws([&] { call(row().op, inputs, bad.attributes, outputs); }, row().op));
        EXPECT_TRUE(agree(given, dirty_like(given)));
      }
    });
  }
}

TEST_P(Operator, RefusesAnOutputOfAnotherShape) {
  const std::vector<Sample> all = samples();
  ASSERT_FALSE(all.empty());
  const Sample& sample = all.front();
  Arrays given = dirty_like(sample.expected);
  given.back() = dirty({given.back().size() + 1}, given.back().dtype());
  EXPECT_TRUE(throws([&] { sample.run(sample.inputs, {given.begin(), given.end()}); }, row().op));
  EXPECT_TRUE(agree(given, dirty_like(given)));
}

}  // namespace
}  // namespace tenon::testing
