// Winograd's inner product. Any CPU with AVX-512 can run it, and is made to prefer it here. Others
// must give the same answers without it.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/dispatch/cpu.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

class Pairs : public ::testing::Test {
 protected:
  using Function = std::function<NDArray(const NDArray&)>;

  Pairs() { clear_cache(); }
  ~Pairs() override { clear_cache(); }

  static Cpu preferring_pairs() {
    Cpu description = cpu();
    description.pairs_terms = true;
    description.shares_broadcasts = false;  // Which would leave out the smaller layers.
    return description;
  }

  /// The result of the compiled function, of which a step must pair terms if the CPU can.
  static NDArray paired(const Function& function, const NDArray& x, int threads = 2) {
    const Compiled compiled =
        compile([&](const Arrays& in) { return function(in[0]); },
                {.settings = {.backend = Backend::native, .threads = threads}});
    compiled.prepare({x});
    const Profiler profiler;
    NDArray y = compiled({x})[0];
    const bool has_paired = std::ranges::any_of(profiler.calls(), [](const CallReport& call) {
      return call.implementation.ends_with(":paired");
    });
    EXPECT_EQ(has_paired, cpu().vectors == Cpu::Vectors::avx512);
    return y;
  }

  static void expect_right(const Function& function, const NDArray& x) {
    const NDArray expected = on_reference([&] { return function(x); });
    for (const int threads : {1, 3, 16})
      EXPECT_TRUE(near(paired(function, x, threads), expected, 5e-6)) << threads << " threads";
  }

  /// Each result is as near to the exact one as a plain sum of its own terms would be, give or take
  /// `slack`, and is NaN or infinite where that is.
  static void expect_each_right(const NDArray& x, const NDArray& weight, double slack) {
    const NDArray wide = x.astype(DType::f64);
    const NDArray wide_weight = weight.astype(DType::f64);
    const auto exact = values_of(on_reference([&] { return linear(wide, wide_weight); }));
    const auto sizes = values_of(linear(abs(wide), abs(wide_weight)));
    const auto found = values_of(paired([&](const NDArray& in) { return linear(in, weight); }, x));
    for (size_t i = 0; i < exact.size(); ++i) {
      if (std::isnan(exact[i]))
        ASSERT_TRUE(std::isnan(found[i])) << i;
      else if (std::isinf(exact[i]))
        ASSERT_EQ(found[i], exact[i]) << i;
      else
        ASSERT_NEAR(found[i], exact[i], slack * 1e-6 * sizes[i]) << i;
    }
  }

  const PretendedCpu pretended_{preferring_pairs()};
};

TEST_F(Pairs, LinearLayersAcrossTilesPiecesAndPanels) {
  // Rows, inputs and outputs. The first few have too few rows, and only share the packing.
  const std::vector<Dims> all = {{1, 769, 200}, {2, 96, 260},   {13, 1000, 57},
                                 {28, 96, 171}, {29, 97, 176},  {37, 101, 177},
                                 {49, 293, 56}, {131, 769, 65}, {30, 1537, 80}};
  for (const Dims& sizes : all) {
    SCOPED_TRACE(to_string(sizes));
    const NDArray x = seeded({sizes[0], sizes[1]}, 1);
    const NDArray weight = seeded({sizes[2], sizes[1]}, 2, DType::f32, -0.1, 0.1);
    const NDArray bias = seeded({sizes[2]}, 3);
    const NDArray columns = swap_axes(weight, 0, 1).copy();
    expect_right([&](const NDArray& in) { return gelu(linear(in, weight, bias)); }, x);
    expect_right([&](const NDArray& in) { return relu(matmul(in, columns) + linear(in, weight)); },
                 x);
  }
}

TEST_F(Pairs, ConvolutionsOfAnyWindow) {
  struct Case {
    Shape x;
    Shape weight;
    ConvOptions options;
  };
  const std::vector<Case> cases = {
      {{2, 33, 9, 7}, {64, 33, 3, 3}, {.stride = {2}, .padding = {1}}},
      {{1, 100, 15, 9}, {57, 100, 3, 3}, {.stride = {2}, .padding = {2, 0}, .padding_end = {0, 3}}},
      {{1, 800, 6, 5}, {60, 800, 3, 2}, {.padding = {8, 2}, .dilation = {8, 4}}},
      {{30, 17, 1, 1}, {120, 17, 3, 3}, {.stride = {2}, .padding = {1}}},
      {{2, 130, 11, 9}, {130, 130, 1, 1}, {.stride = {2}}},
      {{3, 64, 41}, {96, 64, 4}, {.stride = {3}, .padding = {5}}}};
  for (const Case& each : cases) {
    SCOPED_TRACE(to_string(each.weight));
    const NDArray weight = seeded(each.weight, 2, DType::f32, -0.1, 0.1);
    const NDArray bias = seeded({each.weight[0]}, 3);
    const auto layer = [&](const NDArray& in) { return conv(in, weight, bias, each.options); };
    expect_right([&](const NDArray& in) { return silu(layer(in)); }, seeded(each.x, 1));
    expect_right([&](const NDArray& in) { return relu(layer(in) + layer(in * 2)); },
                 seeded(each.x, 1));
  }
}

TEST_F(Pairs, Chains) {
  const NDArray x = seeded({1, 96, 20, 13}, 1);
  const NDArray expand = seeded({200, 96, 1, 1}, 2, DType::f32, -0.2, 0.2);
  const NDArray depthwise = seeded({200, 1, 3, 3}, 3);
  const NDArray project = seeded({96, 200, 1, 1}, 4, DType::f32, -0.1, 0.1);
  const NDArray statistic = seeded({96}, 5, DType::f32, 0.5, 1);
  expect_right(
      [&](const NDArray& in) {
        const NDArray wide = silu(conv(in, expand));
        return in + conv(relu(conv(wide, depthwise, {.padding = {1}, .groups = 200})), project);
      },
      x);
  expect_right(
      [&](const NDArray& in) {
        return conv(relu(batch_norm(in, statistic, statistic, statistic, statistic)), expand);
      },
      x);
}

TEST_F(Pairs, AChainWhoseWeightsJustFitTheCacheKeepsItsKernel) {
  const NDArray depthwise = seeded({256, 1, 3, 3}, 2);
  const NDArray project = seeded({cpu().cache_share(1) / 1024, 256, 1, 1}, 3);
  const Scope scope({.strict = true});
  const auto block = [&](const NDArray& in) {
    return conv(relu(conv(in, depthwise, {.padding = {1}, .groups = 256})), project);
  };
  paired(block, seeded({1, 256, 14, 14}, 1));
}

TEST_F(Pairs, SelectingCountingAndLookingUpStayExact) {
  const auto expect_exact = [](const NDArray& x, const NDArray& weight) {
    const auto layer = [&](const NDArray& in) { return linear(in, weight); };
    EXPECT_TRUE(same(paired(layer, x), on_reference([&] { return layer(x); })));
  };
  const NDArray whole = floor(seeded({41, 300}, 1, DType::f32, 0, 1000));
  expect_exact(seeded({41, 300}, 1), eye(300) * 0.5);
  expect_exact(whole, floor(seeded({70, 300}, 2, DType::f32, -3, 4)));
  expect_exact(whole, full({70, 300}, 0.25));
  expect_exact(eye(300), seeded({70, 300}, 2));
}

TEST_F(Pairs, RowsAndFiltersOfAnySizeKeepTheirDigits) {
  const auto powers = [](int64_t count, double reach) {
    return exp(seeded({count, 1}, 7, DType::f32, -reach, reach));
  };
  const NDArray x = seeded({40, 300}, 1, DType::f32, 0, 1);
  const NDArray weight = seeded({70, 300}, 2);
  expect_each_right(x * powers(40, 75), weight, 1);
  expect_each_right(x, weight * powers(70, 75), 1);
  expect_each_right(x * powers(40, 35), weight * powers(70, 35), 1);
}

TEST_F(Pairs, FeaturesOfVeryDifferentSizesAreSummedPlainly) {
  // As in a table of raw values, whose weights make up for their units.
  const NDArray units = exp(seeded({300}, 7, DType::f32, -20, 20));
  expect_each_right(seeded({40, 300}, 1) * units, seeded({70, 300}, 2) / units, 1);
  // Neither a few filters with large results nor filters of zeros hide that.
  const NDArray mild = exp(seeded({300}, 7, DType::f32, -4, 4));
  const NDArray mixed = seeded({96, 300}, 2) / mild;
  slice(mixed, 0, 0, 2).copy_from(seeded({2, 300}, 3));
  slice(mixed, 0, 32, 48).fill(0);
  expect_each_right(seeded({40, 300}, 1) * mild, mixed, 1);
  // One filter ignores the huge features that all the others use.
  const NDArray is_huge = seeded({300}, 8) > 0.0;
  NDArray weight = seeded({70, 300}, 2);
  select(weight, 0, 5).copy_from(where(is_huge, zeros({300}), ones({300})));
  expect_each_right(seeded({40, 300}, 1) * where(is_huge, full({300}, 1e7), ones({300})), weight,
                    1);
}

TEST_F(Pairs, ZerosStayExact) {
  const auto sparse = [](const Shape& shape, uint64_t seed) {
    return relu(seeded(shape, seed, DType::f32, -30, 2));
  };
  NDArray x = sparse({40, 300}, 1);
  NDArray weight = sparse({100, 300}, 2);
  slice(x, 0, 3, 20).fill(0);
  slice(weight, 0, 30, 70).fill(0);
  const NDArray expected = on_reference([&] { return linear(x, weight); });
  const NDArray found = paired([&](const NDArray& in) { return linear(in, weight); }, x);
  EXPECT_TRUE(near(found, expected, 5e-6));
  EXPECT_TRUE(same(found == 0.0, expected == 0.0));
}

TEST_F(Pairs, NanAndInfinityReachOnlyTheirOwnResults) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto spoil = [](const NDArray& array, int64_t row, int64_t term, double value) {
    select(select(array, 0, row), 0, term).fill(value);
  };
  for (const int64_t term : {0, 150, 250, 301}) {
    const NDArray x = seeded({40, 302}, 1);
    const NDArray weight = seeded({70, 302}, 2);
    select(x, 0, 9).fill(0);
    select(weight, 0, 9).fill(0);
    spoil(x, 3, term, -infinity);
    spoil(x, 17, term, NAN);
    expect_each_right(x, weight, 1);
    spoil(weight, 1, term, infinity);
    spoil(weight, 69, term, NAN);
    expect_each_right(x, weight, 1);
  }
}

TEST_F(Pairs, ARowsBitsDependOnNeitherItsNeighboursNorTheThreads) {
  const NDArray weight = seeded({70, 1000}, 2);
  const auto layer = [&](const NDArray& in) { return linear(in, weight); };
  const NDArray x = seeded({61, 1000}, 1);
  select(x, 0, 4).fill(NAN);
  select(x, 0, 30).fill(1e20);
  const NDArray last = slice(x, 0, 31, 61).copy();
  EXPECT_TRUE(same(slice(paired(layer, x, 5), 0, 31, 61), paired(layer, last, 1)));
}

TEST_F(Pairs, BothLoopsGiveTheSameBits) {
  const NDArray weight = seeded({203, 773}, 2, DType::f32, -0.1, 0.1);
  const auto layer = [&](const NDArray& in) { return linear(in, weight); };
  for (int64_t rows = 28; rows < 64; rows += 3) {
    const NDArray x = seeded({rows, 773}, 1);
    const auto with_sharing = [&](bool shares, int threads) {
      Cpu description = cpu();
      description.shares_broadcasts = shares;
      const PretendedCpu pretended(description);
      clear_cache();
      return values_of(paired(layer, x, threads));
    };
    for (const int threads : {1, 16})
      EXPECT_EQ(with_sharing(true, threads), with_sharing(false, threads)) << rows << " rows";
  }
}

TEST_F(Pairs, AreTurnedOffWithWinograd) {
  const NDArray weight = seeded({70, 300}, 2);
  compile([&](const Arrays& in) { return linear(in[0], weight); },
          {.settings = {.winograd = false}})({seeded({40, 300}, 1)});
  EXPECT_FALSE(mentions(last_call().implementation, "paired"));
}

}  // namespace
}  // namespace tenon::testing
