// The reference gives the values that PyTorch gave; see golden/generate.py.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ops/suite.hpp"

namespace tenon::testing {
namespace {

using Json = nlohmann::json;

/// Every golden case. JSON has no NaN or infinity, so these are strings.
const std::vector<Json>& golden_cases() {
  static const std::vector<Json> cases = [] {
    std::vector<Json> all;
    for (const auto& file : std::filesystem::directory_iterator("tests/ops/golden/values")) {
      for (Json& one : Json::parse(std::ifstream(file.path()))) all.push_back(std::move(one));
    }
    return all;
  }();
  return cases;
}

std::vector<double> numbers_from(const Json& list) {
  std::vector<double> numbers;
  for (const Json& value : list) {
    numbers.push_back(value.is_string() ? std::stod(value.get<std::string>())
                                        : value.get<double>());
  }
  return numbers;
}

NDArray array_from(const Json& array) {
  if (array.is_null()) return {};
  const Shape shape = array.at("shape").get<std::vector<int64_t>>();
  const DType dtype = parse_dtype(array.at("dtype").get<std::string>());
  if (dtype == DType::i64)
    return from_vector(array.at("values").get<std::vector<int64_t>>(), shape);
  return array_of(numbers_from(array.at("values")), shape, dtype);
}

Attribute attribute_from(const std::string& name, const Json& value) {
  if (value.is_null()) return Attribute(name);
  if (value.is_boolean()) return {name, value.get<bool>()};
  if (value.is_number_integer()) return {name, value.get<int64_t>()};
  if (value == "inf" || value == "-inf" || value == "nan" || value.is_number()) {
    return {name, numbers_from(Json::array({value})).front()};
  }
  if (value.is_string()) return {name, value.get<std::string>()};
  if (std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_number_integer))) {
    return {name, Dims(value.get<std::vector<int64_t>>())};
  }
  return {name, numbers_from(value)};
}

void expect_golden(const Json& golden) {
  Arrays inputs;
  for (const Json& input : golden.at("inputs")) inputs.push_back(array_from(input));
  Attributes attributes;
  for (const auto& [name, value] : golden.at("attributes").items()) {
    attributes.push_back(attribute_from(name, value));
  }
  const Arrays results = call(golden.at("op").get<std::string>(), inputs, attributes);
  ASSERT_GE(results.size(), golden.at("outputs").size());
  size_t index = 0;
  for (const Json& output : golden.at("outputs")) {
    const NDArray expected = array_from(output);
    const NDArray& result = results[index++];
    if (!expected.defined()) continue;
    // Attributes such as epsilon may be held as f32, which moves the eighth digit.
    const double tolerance = expected.dtype() == DType::f64   ? 2e-7
                             : expected.dtype() == DType::f32 ? 1e-6
                                                              : tolerance_of(expected.dtype());
    EXPECT_TRUE(near(result, expected, tolerance)) << "in output " << index - 1;
  }
}

TEST_P(Operator, ReferenceMatchesPyTorch) {
  const Scope scope({.backend = Backend::reference});
  int count = 0;
  for (const Json& golden : golden_cases()) {
    if (golden.at("op") != row().op) continue;
    SCOPED_TRACE("golden case " + std::to_string(count++) + " " + golden.at("attributes").dump());
    expect_golden(golden);
  }
  if (count > 0) return;
  const bool is_checked_backward = row().op.find("backward") != std::string::npos &&
                                   std::ranges::count(operators_behind_gradients(), row().op) > 0;
  EXPECT_TRUE(is_checked_backward) << row().op << " has no case in tests/ops/golden/families";
}

TEST(Golden, CasesNameOperatorsThatExist) {
  for (const Json& golden : golden_cases()) {
    EXPECT_NO_THROW(operator_info(golden.at("op").get<std::string>()));
  }
}

}  // namespace
}  // namespace tenon::testing
