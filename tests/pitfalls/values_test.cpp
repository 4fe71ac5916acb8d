// Values that a careless conversion changes, and names that a careless program misspells.

#include <array>

#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

using Integers = std::vector<int64_t>;
constexpr int64_t odd = (int64_t{1} << 53) + 1;

Integers integers(const NDArray& array) { return array.to_vector<int64_t>(); }

TEST(WideIntegers, KeepEveryDigitInI64) {
  NDArray x = full({1}, odd, DType::i64);
  EXPECT_EQ(integers(x), Integers{odd});
  x.fill(-odd);
  EXPECT_EQ(integers(x + (2 * odd + 1)), Integers{odd + 1});
  EXPECT_EQ(integers(maximum(x, uint64_t{odd})), Integers{odd});
  EXPECT_EQ(integers(x += 9007199254740995LL), Integers{2});
  EXPECT_FALSE(equal(full({}, odd - 1, DType::i64), odd).item<bool>());
  EXPECT_EQ(integers(where(ones({1}, DType::boolean), odd, 0)), Integers{odd});
  EXPECT_TRUE(throws([&] { call("clip", {x}, {{"max", odd}}); }, "clip", "rounded"));
  EXPECT_EQ(integers(call("clip", {x}, {{"min", -INT64_MAX}})[0]), Integers{2});
  EXPECT_EQ(integers(arange(odd, odd + 3, 2, DType::i64)), (Integers{odd, odd + 2}));
  EXPECT_EQ(integers(arange(INT64_MAX, INT64_MIN, -INT64_MAX, DType::i64)),
            (Integers{INT64_MAX, 0, -INT64_MAX}));
}

TEST(WideIntegers, MeetOtherDtypesAsDoublesDo) {
  EXPECT_TRUE(holds(full({1}, int64_t{300}, DType::u8), {255}));
  EXPECT_TRUE(holds(ones({1}) * size_t{3}, {3}));
  EXPECT_EQ(integers(full({1}, UINT64_MAX, DType::i64)), Integers{INT64_MAX});
  EXPECT_TRUE(throws([] { ones({1}, DType::i32) + odd; }, "does not fit"));
  EXPECT_TRUE(throws([] { arange(0, 5, 0, DType::i64); }, "steps of 0"));
}

TEST(ForeignBools, AnyByteButZeroIsTrue) {
  std::array<uint8_t, 6> bytes = {0, 7, 255, 7, 2, 7};
  NDArray mask = borrow(bytes.data(), {3}, DType::boolean, {.strides = {2}});
  const NDArray clean = from_vector<bool>({false, true, true});
  const auto uses = [&](const NDArray& x) {
    return Arrays{sum(x),          x.astype(DType::f32), bitwise_not(x), bitwise_and(x, clean),
                  equal(x, clean), concat({x, x}),       x.copy(),       where(x, 3, 4)};
  };
  const Arrays expected = uses(clean);
  const auto expect_right = [&](const Arrays& actual) {
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(same(actual[i], expected[i])) << i;
  };
  for (const bool frozen : {false, true}) {
    if (frozen) mask.freeze();
    on_each_backend([&] { expect_right(uses(mask)); });
    expect_right(compile([&](const Arrays& in) { return uses(in[0]); })({mask}));
    expect_right(compile([&](const Arrays&) { return uses(mask); })({}));
    EXPECT_EQ(select(mask, 0, 1).item<int>(), 1);
  }
  EXPECT_EQ(bytes[2], 255);
}

TEST(Names, ReferencesOutliveInsertions) {
  NamedArrays w{{"a", ones({2})}};
  const NDArray* const first = &w["a"];
  for (int i = 0; i < 100; ++i) w[std::to_string(i)] = w["a"];
  EXPECT_EQ(first, &w["a"]);
  EXPECT_TRUE(holds(w.at("99"), {1, 1}));

  NamedArrays copy = w;
  copy["a"] = zeros({2});
  EXPECT_TRUE(holds(*first, {1, 1}));
  w = copy;
  EXPECT_TRUE(holds(*first, {0, 0}));
  const NamedArrays none;
  EXPECT_EQ(none.end() - none.begin(), 0);
}

TEST(Names, AMisspeltOneIsReported) {
  NamedArrays w{{"w", ones({2, 2})}, {"none", NDArray()}};
  const NDArray x = ones({1, 2});
  CapturedLog log;
  linear(x, w["w"], w["none"]);
  EXPECT_EQ(log.take(), "");
  linear(x, w["w"], w["typo"]);
  EXPECT_TRUE(mentions(log.take(), "linear runs without its input 'typo'"));
  EXPECT_TRUE(throws([&] { w["slip"].shape(); }, "'slip'"));
}

}  // namespace
}  // namespace tenon::testing
