// What the table cannot say: layouts that must be kept, and functions composed of operators.

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray image(const Shape& shape) { return arranged(seeded(shape, 1), Arrangement::channels_last); }
NDArray integers(const std::vector<int64_t>& values) { return from_vector(values); }

TEST(Movement, KeepsChannelsLast) {
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .strict = true});
    const NDArray x = image({2, 16, 4, 6});
    const Arrays results = {concat({x, image({2, 5, 4, 6})}, 1),
                            concat({seeded({2, 1, 4, 6}, 2), zeros({2, 0, 4, 6}), x}, 1),
                            concat({seeded({2, 3, 4, 6}, 2), x}, 1),
                            concat({x, x}, -1),
                            pad(x, {.padding = {1, 1}}),
                            pad(image({2, 16, 1, 6}), {.padding = {1, 1}, .mode = PadMode::edge}),
                            flip(x, {2}),
                            depth_to_space(x, 2),
                            space_to_depth(x, 2)};
    for (const NDArray& y : results) {
      EXPECT_TRUE(y.has_layout(Layout::channels_last(y.shape())))
          << y.shape() << " on " << to_string(backend);
    }
  }
}

TEST(Movement, ChecksEvenEmptyParts) {
  EXPECT_TRUE(throws([] { concat({ones({2, 3}), ones({0, 4})}); }, "concat", "[0, 4]"));
  EXPECT_TRUE(throws([] { concat({}); }, "concat", "at least one"));
  EXPECT_TRUE(throws([] { concat({ones({1}), NDArray()}); }, "concat"));
  EXPECT_EQ(concat({ones({0, 3}), ones({0, 4})}, 1).shape(), (Shape{0, 7}));
}

TEST(Movement, StacksAndTiles) {
  const NDArray x = array_of({1, 2});
  on_each_backend([&] {
    EXPECT_TRUE(same(stack({x, x + 2}, -1), array_of({1, 3, 2, 4}, {2, 2})));
    EXPECT_TRUE(same(stack({full({}, 1), full({}, 2)}), x));
    EXPECT_TRUE(same(tile(x, {2, 2}), array_of({1, 2, 1, 2, 1, 2, 1, 2}, {2, 4})));
    EXPECT_TRUE(same(tile(reshape(x, {2, 1}), {3}), array_of({1, 1, 1, 2, 2, 2}, {2, 3})));
    EXPECT_EQ(tile(x, {3, 0}).shape(), (Shape{3, 0}));
    EXPECT_TRUE(holds(triu(ones({2, 2})) - tril(ones({2, 2})), {0, 1, -1, 0}));
  });
  EXPECT_TRUE(throws([&] { stack({x, ones({3})}); }, "stack", "[3]"));
  EXPECT_TRUE(throws([&] { tile(x, {-1}); }, "tile", "negative"));
}

TEST(Movement, MovesIntegersExactly) {
  const std::vector<int64_t> values = {INT64_MAX, INT64_MIN, INT64_MAX - 1};
  const NDArray x = integers(values);
  on_each_backend([&] {
    EXPECT_EQ(flip(gather(concat({x, x}), integers({-1, 1, 3}))).to_vector<int64_t>(), values);
    EXPECT_TRUE(holds(top_k(x, 3).indices, {0, 2, 1}));
    EXPECT_TRUE(holds(top_k(x, 3, {.largest = false}).indices, {1, 2, 0}));
  });
}

TEST(Indexing, WritesNothingWhenTheLastIndexIsOutOfRange) {
  std::vector<int64_t> positions(40000, 1);
  positions.back() = 3;
  const NDArray indices = integers(positions);
  on_each_backend([&] {
    const Scope scope({.threads = 2});
    const NDArray x = array_of({1, 2, 3});
    const NDArray y = zeros(indices.shape());
    EXPECT_TRUE(throws([&] { gather(x, indices, 0, y); }, "gather", "index 3"));
    EXPECT_TRUE(throws([&] { scatter_elements(x, indices, y, {}, Request::in_place); }, "index 3"));
    EXPECT_TRUE(holds(x, {1, 2, 3}));
    EXPECT_TRUE(same(y, zeros(indices.shape())));
  });
}

TEST(Indexing, NonzeroHasOneColumnPerHit) {
  on_each_backend([] {
    EXPECT_TRUE(same(nonzero(array_of({0, NAN, -0.0, 2}, {2, 2})),
                     array_of({0, 1, 1, 1}, {2, 2}, DType::i64)));
    EXPECT_EQ(nonzero(zeros({2, 3})).shape(), (Shape{2, 0}));
    EXPECT_EQ(nonzero(zeros({0, 3})).shape(), (Shape{2, 0}));
    EXPECT_EQ(nonzero(ones({})).shape(), (Shape{0, 1}));
  });
}

TEST(Detection, SuppressionGivesOneRowPerPick) {
  // The second box is the first, shifted a little and with its corners exchanged.
  const NDArray boxes = array_of({0, 0, 1, 1, 1, 1.1, 0, 0.1, 0, 5, 1, 6}, {1, 3, 4});
  const NDArray scores = array_of({0.8, 0.9, 0.4}, {1, 1, 3});
  on_each_backend([&] {
    EXPECT_TRUE(holds(non_max_suppression(boxes, scores), {0, 0, 1, 0, 0, 2}));
    EXPECT_TRUE(holds(non_max_suppression(boxes, scores, {.score_threshold = 0.4}), {0, 0, 1}));
    EXPECT_EQ(non_max_suppression(boxes, scores, {.score_threshold = 1}).shape(), (Shape{0, 3}));
    EXPECT_EQ(non_max_suppression(zeros({1, 0, 4}), zeros({1, 2, 0})).shape(), (Shape{0, 3}));
  });
}

TEST(Recurrent, BatchFirstOnlyMovesAxes) {
  const NDArray x = seeded({4, 3, 5}, 1);
  const RecurrentWeights weights{seeded({2, 24, 5}, 2), seeded({2, 24, 6}, 3)};
  const NDArray state = seeded({2, 3, 6}, 4);
  const NDArray moved = swap_axes(state, 0, 1);
  on_each_backend([&] {
    const RecurrentResult plain = lstm(x, weights, {Direction::bidirectional, {state, state}});
    const NDArray y = dirty({3, 4, 2, 6});
    const RecurrentResult first = lstm(
        swap_axes(x, 0, 1), weights,
        {.direction = Direction::bidirectional, .initial = {moved, moved}, .batch_first = true}, y);
    EXPECT_TRUE(near(y, transpose(plain.y, {2, 0, 1, 3})));
    EXPECT_TRUE(same(first.y, y));
    EXPECT_TRUE(near(first.state.cell, swap_axes(plain.state.cell, 0, 1)));
  });
  EXPECT_TRUE(throws([&] { gru(x, weights, {.couple_gates = true}); }, "gru", "only lstm"));
}

TEST(Recurrent, ACallWithoutARecordHasTheSameGradients) {
  for (const auto& [op, width] : {std::pair{"lstm", 12}, std::pair{"gru", 9}}) {
    Arrays inputs{seeded({4, 2, 5}, 1), seeded({1, width, 5}, 2), seeded({1, width, 3}, 3)};
    for (NDArray& input : inputs) input.set_requires_grad(true);
    const NDArray y = sized::call(op, inputs, {}, {})[0];
    EXPECT_EQ(last_call().op, op);
    const Arrays gradients = grad(sum(y), inputs);
    const Arrays expected = grad(sum(call(op, inputs)[0]), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) EXPECT_TRUE(near(gradients[i], expected[i])) << op;
  }
}

TEST(Recurrent, IgnoresWhatLiesPastAnItemsEnd) {
  const RecurrentWeights weights{seeded({1, 6, 1}, 2).set_requires_grad(true),
                                 seeded({1, 6, 2}, 3)};
  const auto gradient = [&](const std::vector<double>& x, const NDArray& lengths) {
    const RecurrentResult result = gru(reshape(array_of(x), {-1, 1, 1}), weights,
                                       {.direction = Direction::reverse, .lengths = lengths});
    return grad(sum(result.y), {weights.input})[0];
  };
  on_each_backend(
      [&] { EXPECT_TRUE(near(gradient({1, 2, NAN}, integers({2})), gradient({1, 2}, {}))); });
}

}  // namespace
}  // namespace tenon::testing
