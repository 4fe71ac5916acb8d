#include <algorithm>
#include <numeric>
#include <random>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// A view as plain data: which element of the base each of its elements is.
struct Picks {
  Shape shape;
  std::vector<double> positions;

  /// The picks of `target`, whose axis i moves `steps[i]` row-major places here, from `first`.
  Picks walk(const Shape& target, const Dims& steps, int64_t first) const {
    Picks result{target, std::vector<double>(target.product())};
    for (size_t i = 0; i < result.positions.size(); ++i) {
      int64_t place = first;
      auto rest = static_cast<int64_t>(i);
      for (size_t axis = target.size(); axis-- > 0; rest /= target[axis]) {
        place += rest % target[axis] * steps[axis];
      }
      result.positions[i] = positions[place];
    }
    return result;
  }
};

/// Takes one random view of both the array and its model.
void take_view(NDArray& view, Picks& picks, std::mt19937& engine) {
  const auto below = [&](size_t bound) { return static_cast<int64_t>(engine() % bound); };
  Shape shape = picks.shape;
  Dims steps = Layout::row_major(shape).strides;
  const int64_t axis = below(shape.size());
  const int64_t kind = below(4);
  if (kind == 0) {
    const int64_t other = below(shape.size());
    view = swap_axes(view, axis, other);
    std::swap(shape[axis], shape[other]);
    std::swap(steps[axis], steps[other]);
    picks = picks.walk(shape, steps, 0);
  } else if (kind == 1) {
    const int64_t start = below(shape[axis]);
    const int64_t stop = start + 1 + below(shape[axis] - start);
    const int64_t step = 1 + below(3);
    view = slice(view, axis, start, stop, step);
    const int64_t first = start * steps[axis];
    shape[axis] = (stop - start + step - 1) / step;
    steps[axis] *= step;
    picks = picks.walk(shape, steps, first);
  } else if (kind == 2 && axis > 0) {
    view = flatten(view, axis - 1, axis);
    picks.shape[axis - 1] *= shape[axis];
    picks.shape.erase(axis);
  } else if (shape.size() < 6) {
    const int64_t factor = std::gcd(shape[axis], 2 + below(3));
    picks.shape[axis] /= factor;
    picks.shape.insert(axis, factor);
    view = reshape(view, picks.shape);
  }
}

TEST(Views, RandomChainsReadAndWriteTheRightElementsOnEveryLayout) {
  const Shape shape{2, 18, 4, 3};
  const NDArray counting = reshape(arange(0, static_cast<double>(shape.product())), shape);
  for (unsigned seed = 0; seed < 1400; ++seed) {
    const Arrangement arrangement = arrangements[seed % arrangements.size()];
    SCOPED_TRACE("seed " + std::to_string(seed) + ", " + std::string(name_of(arrangement)));
    std::mt19937 engine(seed);
    const NDArray base = arranged(counting, arrangement);
    NDArray view = base;
    Picks picks{shape, values_of(counting)};
    for (unsigned depth = 0; depth <= seed % 4; ++depth) take_view(view, picks, engine);
    ASSERT_TRUE(same(view, array_of(picks.positions, picks.shape)));

    // A reshape that had to copy refuses writes, so that none is lost.
    ASSERT_EQ(view.is_writable(), view.shares_storage(base));
    if (!view.is_writable()) continue;
    view.fill(-1);
    std::vector<double> expected = values_of(counting);
    for (const double position : picks.positions) expected[static_cast<size_t>(position)] = -1;
    ASSERT_TRUE(holds(base, expected));
  }
}

TEST(Views, ShorthandsGiveTheirShapes) {
  const NDArray x = reshape(arange(0, 12), {2, 1, 3, 2});
  EXPECT_EQ(flatten(x).shape(), (Shape{2, 6}));
  EXPECT_EQ(squeeze(x).shape(), (Shape{2, 3, 2}));
  EXPECT_EQ(unsqueeze(x, {0, -1}).shape(), (Shape{1, 2, 1, 3, 2, 1}));
  EXPECT_TRUE(same(select(x, -2, -1), array_of({4, 5, 10, 11}, {2, 1, 2})));
  EXPECT_TRUE(holds(split(x, {1, 0, 2}, 2).at(2), {2, 3, 4, 5, 8, 9, 10, 11}));
  EXPECT_TRUE(holds(split_evenly(x, 2, -1).at(1), {1, 3, 5, 7, 9, 11}));

  EXPECT_TRUE(throws([&] { squeeze(x, {0}); }, "squeeze"));
  EXPECT_TRUE(throws([&] { select(x, 0, 2); }, "select"));
  EXPECT_TRUE(throws([&] { split(x, {1, 1}, 2); }, "split"));
  EXPECT_TRUE(throws([&] { split_evenly(x, 2, 2); }, "split"));
  EXPECT_TRUE(throws([&] { split_evenly(x, 0); }, "split"));
  EXPECT_TRUE(throws([&] { flatten(x, 2, 1); }, "flatten"));
}

TEST(Views, ExtremeSliceBoundsAreClamped) {
  const NDArray x = arange(0, 4);
  EXPECT_TRUE(holds(slice(x, 0, INT64_MIN, INT64_MAX), {0, 1, 2, 3}));
  EXPECT_TRUE(holds(slice(x, 0, 1, INT64_MAX, INT64_MAX), {1}));
  EXPECT_TRUE(holds(slice(x, 0, INT64_MAX, INT64_MIN), {}));
}

TEST(Views, BroadcastFollowsItsBaseAndRefusesWrites) {
  NDArray x = array_of({1, 2});
  NDArray wide = broadcast_to(x, {2, 2});
  x.fill(5);
  EXPECT_TRUE(holds(wide, {5, 5, 5, 5}));
  EXPECT_TRUE(throws([&] { wide.fill(0); }, "read-only"));
  EXPECT_TRUE(throws([&] { relu(wide, Request::in_place); }, "read-only"));
}

TEST(Views, StayAliasesWhenAPointerConvertsTheStorage) {
  NDArray x = arranged(zeros({1, 3, 2, 2}), Arrangement::channels_last);
  const NDArray channel = select(x, 1, 1);
  EXPECT_FALSE(x.is_contiguous());
  x.mutable_data<float>()[5] = 8;
  EXPECT_TRUE(x.is_contiguous());
  EXPECT_TRUE(holds(channel, {0, 8, 0, 0}));
}

}  // namespace
}  // namespace tenon::testing
