#include "ops/suite.hpp"

#include <algorithm>

namespace tenon::testing {
namespace {

constexpr int64_t most_small_elements = 8192;

bool has_fixed_float(const Case& source) {
  return std::ranges::any_of(
      source.inputs, [](const Input& input) { return input.dtype && is_floating(*input.dtype); });
}

std::string label_of(const Sample& sample, size_t index, uint64_t seed) {
  std::string label = sample.op + " case " + std::to_string(index) + ":";
  for (const NDArray& input : sample.inputs) {
    label += ' ';
    label += input.defined() ? std::string(to_string(input.dtype())) + to_string(input.shape())
                             : "absent";
  }
  for (const Attribute& attribute : sample.source->attributes) label += ' ' + to_string(attribute);
  return label + ", seeds from " + std::to_string(seed);
}

bool has_large(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const NDArray& array) {
    return array.defined() && array.size() > most_small_elements;
  });
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const OperatorInfo& info : operators()) names.push_back(info.name);
  return names;
}

}  // namespace

Arrays Sample::reference(const Arrays& arrays) const {
  const Scope scope({.backend = Backend::reference, .check = false});
  return run(arrays);
}

Arrays make_inputs(const std::vector<Input>& inputs, DType dtype, uint64_t seed) {
  Arrays arrays;
  for (const Input& input : inputs) {
    const DType type = input.dtype.value_or(dtype);
    if (input.absent)
      arrays.emplace_back();
    else if (input.values.defined())
      arrays.push_back(input.values.astype(type).copy());
    else
      arrays.push_back(seeded(input.shape, seed + arrays.size(), type, input.low, input.high));
  }
  return arrays;
}

std::vector<Sample> samples_of(const Row& row, DType dtype) {
  std::vector<Sample> samples;
  for (size_t index = 0; index < row.cases.size(); ++index) {
    const Case& source = row.cases[index];
    const uint64_t seed = 100 * (index + 1);
    Sample sample{row.op, &source, dtype, make_inputs(source.inputs, dtype, seed)};
    sample.label = label_of(sample, index, seed);
    try {
      sample.expected = sample.reference(sample.inputs);
    } catch (const Error& error) {
      const bool is_tied = dtype != row.dtypes.front() && has_fixed_float(source);
      EXPECT_TRUE(is_tied) << sample.label << "\nThe reference threw: " << error.what();
      continue;
    }
    sample.is_large = has_large(sample.inputs) || has_large(sample.expected);
    samples.push_back(std::move(sample));
  }
  return samples;
}

Verdict agree(const Arrays& results, const Arrays& expected) {
  if (results.size() != expected.size()) {
    return ::testing::AssertionFailure() << results.size() << " results, not " << expected.size();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Verdict verdict = near(results[i], expected[i]);
    if (!verdict) return verdict << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

void Operator::SetUp() {
  info_ = operator_info(GetParam());
  const auto found = std::ranges::find(table(), GetParam(), &Row::op);
  ASSERT_TRUE(found != table().end()) << GetParam() << " has no row in tests/ops/rows";
  row_ = &*found;
}

INSTANTIATE_TEST_SUITE_P(Every, Operator, ::testing::ValuesIn(operator_names()),
                         [](const auto& test) { return test.param; });

TEST(Table, HasOneRowPerOperatorAndNoOther) {
  std::vector<std::string> rows;
  for (const Row& row : table()) rows.push_back(row.op);
  EXPECT_EQ(rows, operator_names());
}

}  // namespace tenon::testing
