#include "tenon/ops/einsum.hpp"

#include <map>
#include <utility>

#include "support/support.hpp"
#include "tenon/autograd.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon::testing {
namespace {

/// An equation, and the same with an explicit result and a letter for every axis.
struct Example {
  std::string equation;
  std::vector<Shape> shapes;
  std::vector<std::string> terms;
  std::string result;
};

const Example examples[] = {
    {"ij,jk", {{2, 3}, {3, 4}}, {"ij", "jk"}, "ik"},
    {"bA", {{2, 3}}, {"bA"}, "Ab"},
    {" i i ", {{3, 3}}, {"ii"}, ""},
    {"iji->ji", {{3, 2, 3}}, {"iji"}, "ji"},
    {"iii,jij->j", {{3, 3, 3}, {2, 3, 2}}, {"iii", "jij"}, "j"},
    {"...ii->...i", {{2, 3, 3}}, {"bii"}, "bi"},
    {"i...->i", {{2, 3, 4}}, {"iab"}, "i"},
    {"i,j->ji", {{2}, {3}}, {"i", "j"}, "ji"},
    {"i,i", {{17}, {17}}, {"i", "i"}, ""},
    {",->", {{}, {}}, {"", ""}, ""},
    {"bqhd,bkhd->bhqk", {{2, 3, 2, 5}, {2, 4, 2, 5}}, {"bqhd", "bkhd"}, "bhqk"},
    {"...ij,j...", {{2, 1, 3, 4}, {4, 5}}, {"abij", "jb"}, "abi"},
    {"ij,jk->ik", {{2, 1}, {3, 1}}, {"ij", "jk"}, "ik"},
    {"ij,jk->ik", {{2, 0}, {0, 3}}, {"ij", "jk"}, "ik"},
    {"ab,cd,bc,ae,a->da",
     {{2, 3}, {4, 5}, {3, 4}, {2, 2}, {2}},
     {"ab", "cd", "bc", "ae", "a"},
     "da"},
    {"...i,...i", {Dims::filled(8, 2), Dims::filled(8, 2)}, {"abcdefgi", "abcdefgi"}, "abcdefg"},
};

/// The definition: one product for each choice of a value for every letter.
NDArray by_definition(const Example& example, const Arrays& operands) {
  std::map<char, int64_t> sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (size_t axis = 0; axis < example.terms[i].size(); ++axis) {
      int64_t& size = sizes.try_emplace(example.terms[i][axis], 1).first->second;
      if (size == 1) size = example.shapes[i][axis];
    }
  }
  Shape shape;
  for (const char letter : example.result) shape.push_back(sizes[letter]);
  int64_t choices = 1;
  for (const auto& [letter, size] : sizes) choices *= size;
  std::vector<std::vector<double>> values;
  for (const NDArray& operand : operands) values.push_back(values_of(operand));

  std::vector<double> sums(shape.product());
  for (int64_t choice = 0; choice < choices; ++choice) {
    std::map<char, int64_t> at;
    int64_t rest = choice;
    for (const auto& [letter, size] : sizes) at[letter] = std::exchange(rest, rest / size) % size;
    const auto position = [&](const std::string& term, const Shape& extents) {
      int64_t offset = 0;
      for (size_t i = 0; i < term.size(); ++i)
        offset = offset * extents[i] + at[term[i]] % extents[i];
      return offset;
    };
    double product = 1;
    for (size_t i = 0; i < operands.size(); ++i) {
      product *= values[i][position(example.terms[i], example.shapes[i])];
    }
    sums[position(example.result, shape)] += product;
  }
  return array_of(sums, shape, operands[0].dtype());
}

Arrays operands_for(const Example& example, DType dtype) {
  Arrays operands;
  for (const Shape& shape : example.shapes)
    operands.push_back(seeded(shape, operands.size(), dtype));
  return operands;
}

TEST(Einsum, FollowsTheDefinition) {
  for (const Example& example : examples) {
    SCOPED_TRACE(example.equation);
    for (const DType dtype : {DType::f32, DType::i32}) {
      const Arrays operands = operands_for(example, dtype);
      const NDArray expected = by_definition(example, operands);
      on_each_backend([&] {
        const Arrays inputs = arranged(operands, Arrangement::channels_last);
        const NDArray result = einsum(example.equation, inputs);
        EXPECT_TRUE(near(result, expected));
        EXPECT_TRUE(result.is_writable() && !result.shares_storage(inputs[0]));
        const NDArray total = zeros(expected.shape(), dtype);
        einsum(example.equation, operands, {total, Request::add});
        EXPECT_TRUE(near(total, expected));
      });
    }
  }
}

// The result is linear in an operand, so a step along any direction shows the gradient exactly.
TEST(Einsum, HasTheGradientOfItsDefinition) {
  for (const Example& example : examples) {
    Arrays operands = operands_for(example, DType::f64);
    operands[0].set_requires_grad(true);
    const NDArray result = einsum(example.equation, operands);
    const NDArray arriving = seeded(result.shape(), 50, DType::f64);
    const NDArray gradient = grad(result, {operands[0]}, {.output_gradient = arriving})[0];
    operands[0] = seeded(example.shapes[0], 60, DType::f64);
    EXPECT_TRUE(near(sum(gradient * operands[0]), sum(arriving * by_definition(example, operands))))
        << example.equation;
  }
}

TEST(Einsum, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"ij", "names 1 operands"}, {"ijk,kl", "does not fit"},    {"i,jk", "does not fit"},
      {"i1,jk", "only letters"},  {"......,jk", "only letters"}, {"ij,jk->i->k", "only letters"},
      {"ij,jk->ii", "repeats"},   {"ij,jk->z", "'z'"},           {"ii,jk", "needs equal sizes"},
      {"ij,ik", "'i' has size 3"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(
        throws([&] { einsum(one.first, {ones({2, 3}), ones({3, 4})}); }, "einsum", one.second));
  }
  EXPECT_TRUE(throws([] { einsum("i,i", {ones({2}), ones({2}, DType::f64)}); }, "einsum", "f64"));
}

}  // namespace
}  // namespace tenon::testing
