// Dropout and the gradients of attention, where the operator table does not reach.

#include <gtest/gtest.h>

#include <cmath>

#include "support/arrays.hpp"
#include "support/backends.hpp"
#include "support/compare.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

Arrays listed(const AttentionGradients& all) { return {all.query, all.key, all.value}; }

TEST(AttentionDropout, IsDropoutOfTheWeights) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    Arrays in = {seeded({2, 2, 53, 8}, 1, dtype), seeded({2, 1, 261, 8}, 2, dtype),
                 seeded({2, 1, 261, 5}, 3, dtype)};
    for (NDArray& input : in) input.set_requires_grad(true);
    const NDArray dy = seeded({2, 2, 53, 5}, 4, dtype);
    const NDArray shown = tril(ones({53, 261}, DType::boolean), 207);
    const NDArray scores = where(shown, matmul(in[0], swap_axes(in[1], 2, 3)) * 0.3, -INFINITY);
    Generator first(5);
    const NDArray spelled = matmul(dropout(softmax(scores), 0.3, first), in[2]);
    const Arrays expected = grad(spelled, in, {.output_gradient = dy});

    const AttentionOptions options{.causal = true, .scale = 0.3, .causal_offset = 207};
    for (const Backend backend : all_backends()) {
      const Scope scope({.backend = backend});
      Generator generator(5);
      const Arrays by_hand =
          listed(attention_backward(dy, in[0], in[1], in[2], {}, options, 0.3, generator));
      const NDArray y = attention(in[0], in[1], in[2], {}, options, 0.3, generator);
      EXPECT_TRUE(near(y, spelled));
      const Arrays found = grad(y, in, {.output_gradient = dy});
      for (size_t i = 0; i < in.size(); ++i) {
        EXPECT_TRUE(near(found[i], expected[i]));
        EXPECT_TRUE(same(by_hand[i], found[i]));
      }
      EXPECT_TRUE(throws([&] { attention(in[0], in[1], in[2], {}, {}, 2, generator); }, "dropout"));
      EXPECT_EQ(generator.draws(), 1);
    }
  }
}

TEST(Dropout, DecidesByAllBitsOfTheThreshold) {
  const Generator start(11);
  Generator generator = start;
  const std::vector<double> chances = values_of(rand({37}, generator, DType::f64));
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const size_t i : {0, 13, 36}) {
      for (const double probability : {chances[i], chances[i] + 0x1p-53}) {
        const auto drop = [&] { return dropout_backward(ones({37}, dtype), probability, start); };
        const NDArray y = drop();
        EXPECT_TRUE(near(y, on_reference(drop)));
        EXPECT_EQ(values_of(y)[i] != 0, probability == chances[i]);
      }
    }
  }
}

TEST(AttentionBackward, ReadsAndWritesProjectionsWhereTheyLie) {
  const Arrays parts = split_evenly(seeded({2, 60, 3, 4, 16}, 1), 3, 2);
  Arrays in;
  for (const NDArray& part : parts) in.push_back(swap_axes(squeeze(part, {2}), 1, 2));
  const NDArray dy = swap_axes(seeded({2, 60, 4, 16}, 2), 1, 2);
  const Arrays gradients = listed(attention_backward(dy, in[0], in[1], in[2], {}));
  EXPECT_EQ(last_call().bytes_reordered, 0);
  for (const NDArray& gradient : gradients) EXPECT_TRUE(swap_axes(gradient, 1, 2).is_contiguous());
}

TEST(AttentionBackward, SharesOneHeadAmongThreadsAndRepeatsItsBits) {
  const NDArray query = seeded({1, 3, 150, 16}, 1);
  const NDArray key = seeded({1, 1, 150, 16}, 2);
  const auto run = [&] {
    return listed(attention_backward(query, query, key, key, {}, {.causal = true}));
  };
  for (const int threads : {2, 5}) {
    const Scope scope({.threads = threads, .check = true});
    const Arrays first = run();
    for (int again = 0; again < 3; ++again) {
      const Arrays later = run();
      for (size_t i = 0; i < first.size(); ++i) EXPECT_TRUE(same(later[i], first[i]));
    }
  }
}

TEST(AttentionBackward, SkipsNoKeyThatANanWouldReach) {
  for (size_t spoiled = 0; spoiled < 5; ++spoiled) {
    for (const int64_t row : {0, 99}) {
      Arrays in;
      for (uint64_t seed = 0; seed < 4; ++seed) in.push_back(seeded({1, 1, 100, 4}, seed));
      in.push_back(zeros({1, 1, 100, 1}));
      slice(in[spoiled], 2, row, row + 1).copy_from(full({}, NAN));
      const auto run = [&] {
        return concat(listed(attention_backward(in[0], in[1], in[2], in[3], in[4], {true})), 0);
      };
      EXPECT_TRUE(near(run(), on_reference(run))) << spoiled << " " << row;
    }
  }
}

}  // namespace
}  // namespace tenon::testing
