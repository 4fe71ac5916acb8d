#include <algorithm>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

int64_t count_copies(const Function& function, const Arrays& inputs) {
  steps_of(function, inputs);
  return std::ranges::count(calls_of(compile(function), inputs), "copy", &CallReport::op);
}

TEST(CompiledMemory, ViewsAndJoinsCopyNothing) {
  const auto function = [](const Arrays& in) {
    const Arrays halves = split_evenly(transpose(reshape(in[0], {6, 20})), 2);
    return sum(concat({exp(halves[0]), concat({tanh(halves[1]), sin(halves[0])})}), {.axes = {1}});
  };
  EXPECT_EQ(count_copies(function, {seeded({4, 30}, 1)}), 0);
}

TEST(CompiledMemory, AResultThatIsOnlyReshapedIsWrittenInPlace) {
  const auto function = [](const Arrays& in) { return reshape(softmax(in[0], -1), {2, 3, 5, 5}); };
  EXPECT_EQ(count_copies(function, {seeded({6, 5, 5}, 1)}), 0);
}

TEST(CompiledMemory, ADenseBlockGrowsInOnePlace) {
  const auto function = [](const Arrays& in) {
    Arrays features = {conv(in[0], seeded({8, 3, 1, 1}, 1))};
    for (int64_t layer = 1; layer < 5; ++layer) {
      features.push_back(conv(tanh(concat(features, 1)), seeded({8, 8 * layer, 1, 1}, layer)));
    }
    return global_avg_pool(concat(features, 1));
  };
  EXPECT_EQ(count_copies(function, {seeded({2, 3, 5, 5}, 2)}), 0);
}

TEST(CompiledMemory, PartsThatCannotBePlacedAreCopied) {
  const auto function = [](const Arrays& in) {
    const NDArray y = exp(in[0]);
    const NDArray z = sin(in[0]);
    const NDArray first = concat({y, y, in[0], ones({3, 5}), slice(z, 1, 0, 0), z}, 1);
    return concat(
        {flatten(first, 0), flatten(concat({z, y}, 0), 0), flatten(concat({z, y}, 1), 0)});
  };
  EXPECT_GT(count_copies(function, {seeded({3, 5}, 1)}), 0);
}

TEST(CompiledMemory, AChannelShuffleCostsOneCopy) {
  const auto function = [](const Arrays& in) {
    const NDArray y = reshape(conv(in[0], seeded({16, 3, 1, 1}, 1)), {2, 2, 8, 5, 5});
    return sum(conv(reshape(swap_axes(y, 1, 2), {2, 16, 5, 5}), seeded({16, 16, 1, 1}, 2)));
  };
  EXPECT_LE(count_copies(function, {seeded({2, 3, 5, 5}, 3)}), 1);
}

TEST(CompiledMemory, AChainReusesItsMemory) {
  const NDArray x = seeded({100, 100}, 1);
  const Compiled chain = compile([](const Arrays& in) {
    NDArray y = in[0];
    for (int i = 0; i < 50; ++i) y = softmax(sin(y) + y);
    return y;
  });
  EXPECT_LE(chain.prepare({x}).arena_bytes, 3 * x.size() * sizeof(float));
}

TEST(CompiledMemory, AnInputThatIsReadLaterIsNotOverwritten) {
  const NDArray weight = seeded({17, 17, 3, 3}, 2, DType::f32, -0.1, 0.1);
  const auto function = [&](const Arrays& in) {
    const NDArray y = conv(in[0], weight, {.padding = {1}});
    const NDArray own_residual = conv(y, weight, {.padding = {1}}) + y;
    const NDArray kept = conv(in[0], weight * 2, {.padding = {1}}) + own_residual;
    const NDArray square = exp(slice(kept, 1, 0, 1) * 0.1);
    return sin(square + swap_axes(square, 2, 3)) * own_residual;
  };
  EXPECT_FALSE(steps_of(function, {seeded({1, 17, 6, 6}, 1)}).empty());
}

TEST(CompiledMemory, AWarmRunAllocatesOnlyItsOutputs) {
  const NDArray weight = seeded({16, 16, 3, 3}, 2);
  const Compiled compiled = compile(
      [&](const Arrays& in) { return softmax(conv(relu(conv(in[0], weight)), weight), 1); });
  const Arrays inputs = {seeded({1, 16, 20, 20}, 1)};
  const Arrays owned = {dirty({1, 16, 16, 16})};
  compiled(inputs);

  const CacheStats cache = cache_stats();
  const uint64_t before = memory_stats().allocations;
  const NDArray result = compiled(inputs)[0];
  EXPECT_EQ(memory_stats().allocations, before + 1);
  compiled.run(inputs, owned);
  EXPECT_EQ(memory_stats().allocations, before + 1);
  EXPECT_EQ(cache_stats().misses + cache_stats().hits, cache.misses + cache.hits);
  EXPECT_TRUE(same(owned[0], result));
}

TEST(CompiledMemory, ShapesShareWeightsAndProgramsAreBounded) {
  const NDArray weight = seeded({64, 64, 1, 1}, 2);
  const NDArray scale = seeded({64, 1, 1}, 3);
  const size_t before = memory_stats().live_bytes;
  {
    const Compiled compiled =
        compile([&](const Arrays& in) { return conv(in[0], weight) * scale; }, {.max_programs = 3});
    compiled({seeded({1, 64, 14, 14}, 1)});
    const size_t packed = memory_stats().packed_bytes;
    for (int64_t batch = 2; batch < 7; ++batch) {
      const NDArray x = seeded({batch, 64, 14, 14}, batch);
      const NDArray y = compiled({x})[0];
      EXPECT_EQ(memory_stats().packed_bytes, packed);
      EXPECT_TRUE(near(y, conv(x, weight.copy()) * scale));
    }
    EXPECT_EQ(compiled.programs(), 3);
  }
  EXPECT_LE(memory_stats().live_bytes, before);
}

TEST(CompiledMemory, MappedArraysLoadAtAnyOffset) {
  const TemporaryFolder folder;
  const NDArray weight = seeded({300, 300}, 1);
  const NDArray x = seeded({2, 300}, 2);
  for (const size_t offset : {0, 3}) {
    const std::string bytes(reinterpret_cast<const char*>(weight.data<float>()),
                            weight.size() * sizeof(float));
    const MappedFile file(folder.write("weights", std::string(offset, 'x') + bytes));
    const NDArray mapped = map_array(file, offset, weight.shape(), DType::f32);
    EXPECT_EQ(steps_of([&](const Arrays& in) { return matmul(in[0], mapped); }, {x}), "linear");
    EXPECT_TRUE(same(transpose(mapped), transpose(weight)));
    EXPECT_FALSE(mapped.is_writable());
    EXPECT_TRUE(
        throws([&] { map_array(file, offset + 1, weight.shape(), DType::f32); }, "does not fit"));
  }
}

TEST(CompiledMemory, AFileThatIsWrittenMeanwhileGivesAnErrorOrItsOldValues) {
  const TemporaryFolder folder;
  for (const int64_t size : {100, 5 << 20}) {
    const MappedFile file(folder.write("weights", std::string(size, '\3')));
    const NDArray last = map_array(file, size - 2, {2}, DType::u8);
    folder.write("weights", "short");
    if (size == 100)
      EXPECT_TRUE(holds(last, {3, 3}));
    else
      EXPECT_TRUE(throws([&] { last.copy(); }, "was written while it was in use"));
  }
}

}  // namespace
}  // namespace tenon::testing
