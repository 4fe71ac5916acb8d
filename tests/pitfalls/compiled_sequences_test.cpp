// The known faults of sequences of calls, in compiled functions.

#include <algorithm>
#include <filesystem>
#include <thread>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// A convolution that is worth several threads.
struct Layer {
  NDArray x = seeded({2, 32, 14, 14}, 1);
  NDArray weight = seeded({32, 32, 3, 3}, 2);
  NDArray expected = relu(conv(x, weight));
  Compiled compiled = compile([this](const Arrays& in) { return relu(conv(in[0], weight)); });
};

TEST(CompiledSequence, AConvolutionsOutputBehavesAsARowMajorArray) {
  const NDArray x = seeded({2, 16, 6, 6}, 1);
  const NDArray weight = seeded({17, 16, 3, 3}, 2);
  const auto views = [](const NDArray& y) {
    return Arrays{y, slice(y, 1, 3, 11, 2), reshape(y, {2, -1}), transpose(y, {0, 2, 1, 3})};
  };
  const Arrays expected = views(conv(x, weight).copy());
  on_each_backend([&] {
    Arrays results = compile([&](const Arrays& in) { return views(conv(in[0], weight)); })({x});
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(near(borrow(results[i].data<float>(), results[i].shape()), expected[i])) << i;
      results[i].fill(7);
    }
  });
}

TEST(CompiledSequence, GroupedWeightsSurviveUseSavingAndLoading) {
  const TemporaryFolder folder;
  const NDArray x = seeded({1, 32, 5, 5}, 2);
  const NDArray original = seeded({32, 8, 3, 3}, 1);
  on_each_backend([&] {
    NDArray weight = original.copy();
    for (int turn = 0; turn < 2; ++turn) {
      const Compiled folded =
          compile([&](const Arrays& in) { return conv(in[0], weight, {.groups = 4}) * 2; });
      EXPECT_TRUE(near(folded({x})[0], conv(x, original, {.groups = 4}) * 2));
      save_safetensors(folder / "weights", {{"weight", weight}});
      weight = load_safetensors(folder / "weights").at("weight");
      EXPECT_TRUE(same(weight, original));
    }
  });
}

TEST(CompiledSequence, OneChangeNeverReusesTheWrongKernel) {
  const NDArray x = seeded({1, 16, 7, 7}, 1);
  const NDArray weight = seeded({16, 16, 3, 3}, 2);
  const Arrays inputs = {x, x.astype(DType::bf16), x.astype(DType::f16),
                         arranged(x, Arrangement::channels_last)};
  const std::pair<ConvOptions, ClipOptions> changes[] = {
      {{}, {0, 6}}, {{}, {0, 5}}, {{.stride = {2, 1}}, {0, 6}}, {{.stride = {1, 2}}, {0, 6}}};
  const auto compiled = [&](const std::pair<ConvOptions, ClipOptions>& change) {
    return compile([=](const Arrays& in) {
      return clip(conv(in[0], weight.astype(in[0].dtype()), change.first), change.second);
    });
  };
  on_each_backend([&] {
    Arrays cold;
    for (const auto& change : changes) {
      for (const NDArray& input : inputs) {
        clear_cache();
        cold.push_back(compiled(change)({input})[0]);
      }
    }
    size_t next = 0;
    for (const auto& change : changes) {
      const Compiled warm = compiled(change);
      for (const NDArray& input : inputs) EXPECT_TRUE(same(warm({input})[0], cold[next++])) << next;
    }
  });
}

TEST(CompiledSequence, ANewWeightAtTheOldAddressIsNotTakenForTheOld) {
  const NDArray x = seeded({1, 32, 8, 8}, 1);
  std::vector<float> memory(32 * 32 * 3 * 3);
  on_each_backend([&] {
    const Compiled given = compile([](const Arrays& in) { return conv(in[0], in[1]); });
    for (uint64_t seed = 2; seed < 5; ++seed) {
      const NDArray values = seeded({32, 32, 3, 3}, seed);
      values.read(memory.data(), DType::f32);
      NDArray weight = borrow(memory.data(), values.shape());
      weight.freeze();
      const Compiled captured = compile([&](const Arrays& in) { return conv(in[0], weight); });
      EXPECT_TRUE(near(given({x, weight})[0], conv(x, values)));
      EXPECT_TRUE(near(captured({x})[0], conv(x, values)));
    }
  });
}

TEST(CompiledSequence, ShortLivedThreadsLeaveNothingBehind) {
  const Layer layer;
  for (const Backend backend : fast_backends()) {
    const auto run_threads = [&](int count) {
      for (int i = 0; i < count; ++i) {
        std::thread([&] {
          const Scope scope({.backend = backend, .threads = 1});
          layer.compiled({layer.x});
        }).join();
      }
      return std::tuple(memory_stats().live_bytes, cache_stats().entries,
                        layer.compiled.programs());
    };
    const auto before = run_threads(2);
    EXPECT_EQ(run_threads(500), before);
  }
}

TEST(CompiledSequence, AProgramMovesBetweenThreadsAndThreadCounts) {
  for (const Backend backend : fast_backends()) {
    const Layer layer;
    const Scope scope({.backend = backend, .threads = 2});
    layer.compiled.prepare({layer.x});
    for (const int threads : {2, 1, 5, 2}) {
      std::thread([&] {
        const Scope own({.backend = backend, .threads = threads});
        EXPECT_TRUE(near(layer.compiled({layer.x})[0], layer.expected)) << threads << " threads";
      }).join();
    }
    EXPECT_EQ(layer.compiled.programs(), 3);
  }
}

// Two pools of threads are what makes alternating libraries slow.
TEST(CompiledSequence, TheBlasAndOneDnnShareOnePoolOfThreads) {
  const auto thread_ids = [] {
    std::vector<std::string> ids;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      ids.push_back(task.path().filename());
    }
    std::ranges::sort(ids);
    return ids;
  };
  const Scope scope({.threads = 2});
  const NDArray matrix = seeded({200, 200}, 1);
  const auto alternate = [](const Arrays& in) {
    NDArray y = in[0];
    for (const Backend backend : {Backend::onednn, Backend::native, Backend::onednn}) {
      const Scope first({.backend = backend});
      y = matmul(y, in[0]);
    }
    return y;
  };
  relu(zeros({1 << 20}));
  const std::vector<std::string> pool = thread_ids();
  EXPECT_TRUE(near(compile(alternate)({matrix})[0], alternate({matrix})));
  EXPECT_TRUE(std::ranges::includes(pool, thread_ids()));
}

}  // namespace
}  // namespace tenon::testing
