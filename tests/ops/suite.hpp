#pragma once

#include "ops/table.hpp"
#include "support/support.hpp"
#include "tenon/observe.hpp"

namespace tenon::testing {

/// A case of the table, with its inputs made in one dtype.
struct Sample {
  /// Calls the operator on these or other inputs.
  Arrays run(const Arrays& arrays, const std::vector<Output>& outputs = {}) const {
    return call(op, arrays, source->attributes, outputs);
  }
  /// What the reference gives for them.
  Arrays reference(const Arrays& arrays) const;

  std::string op;
  const Case* source = nullptr;
  DType dtype = DType::f32;
  Arrays inputs;
  Arrays expected;
  /// Too large to be tried in every way.
  bool is_large = false;
  /// Names the case, its inputs and their seeds.
  std::string label;
};

/// The inputs of a case. Input `i` has the seed `seed + i`.
Arrays make_inputs(const std::vector<Input>& inputs, DType dtype, uint64_t seed);

/// A row's cases in `dtype`, but for those that their fixed inputs tie to another.
std::vector<Sample> samples_of(const Row& row, DType dtype);

/// Whether the results match the reference's.
Verdict agree(const Arrays& results, const Arrays& expected);

/// The operators that run when the table's gradients are computed.
const std::vector<std::string>& operators_behind_gradients();

/// The tests that every registered operator must pass; the parameter is its name.
class Operator : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const Row& row() const { return *row_; }
  const OperatorInfo& info() const { return info_; }
  bool is_view() const { return info_.backends.empty(); }
  /// The cases in the row's first dtype.
  std::vector<Sample> samples() const { return samples_of(row(), row().dtypes.front()); }

 private:
  const Row* row_ = nullptr;
  OperatorInfo info_;
};

}  // namespace tenon::testing
