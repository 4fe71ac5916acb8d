#include <algorithm>
#include <thread>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(LastCall, SaysWhatRanAndWhyOthersDeclined) {
  const Scope scope({.backend = Backend::automatic});
  conv(ones({1, 2, 5, 5}), ones({3, 2, 3, 3}), {.stride = {2, 2}});
  CallReport report = last_call();
  EXPECT_EQ(report.op, "conv");
  EXPECT_EQ(report.inputs, "f32[1, 2, 5, 5] f32[3, 2, 3, 3]");
  EXPECT_TRUE(mentions(report.attributes, "stride=[2, 2]"));
  EXPECT_TRUE(mentions(to_string(report), report.implementation));
  EXPECT_EQ(report.elements, 54);
  EXPECT_EQ(report.flops, 2 * 12 * 18);

  max_pool(ones({1, 4, 3}, DType::i32), {.kernel = {1}, .padding = {1}});
  report = last_call();
  EXPECT_TRUE(report.backend == Backend::reference);
  ASSERT_EQ(report.refusals.size(), 3U);
  for (const Refusal& refusal : report.refusals)
    EXPECT_TRUE(mentions(to_string(report), refusal.reason));
  EXPECT_TRUE(mentions(to_string(report), "native declined: has no integer for a window"));
  const auto of_onednn = std::ranges::find(report.refusals, Backend::onednn, &Refusal::backend);
  ASSERT_TRUE(of_onednn != report.refusals.end());
  EXPECT_TRUE(mentions(of_onednn->reason, has_onednn() ? "i32" : "build"));
  std::thread([] { EXPECT_THROW(last_call(), Error); }).join();
}

TEST(LastCall, CountsTheBytesThatWereReordered) {
  const Scope scope({.backend = Backend::native});
  const NDArray x = seeded({1, 16, 8, 8}, 1);
  const NDArray weight = seeded({4, 16, 1, 1}, 2);
  relu(x);
  EXPECT_EQ(last_call().bytes_reordered, 0U);
  conv(arranged(x, Arrangement::blocked_8), weight);
  EXPECT_GE(last_call().bytes_reordered, x.size() * sizeof(float));
}

TEST(Monitor, SeesNamedInputsAndOutputsButNotItsOwnCalls) {
  const NDArray x = seeded({1, 2, 3}, 1);
  int calls = 0;
  NDArray seen;
  {
    const Monitor monitor(
        [&](const CallReport& report, const NamedArrays& inputs, const NamedArrays& outputs) {
          ++calls;
          EXPECT_EQ(report.name + " " + report.tag, "stage/block first");
          EXPECT_EQ(inputs.names(), (std::vector<std::string>{"x", "weight"}));
          EXPECT_TRUE(same(inputs["x"], x));
          seen = outputs["y"].copy();
        });
    const Scope stage = Scope::named("stage", "first");
    const Scope block = Scope::named("block");
    const NDArray y = conv(x, ones({2, 2, 1}));
    EXPECT_TRUE(same(y, seen));
    EXPECT_EQ(last_call().op, "conv");
    std::thread([&] { relu(x); }).join();
  }
  relu(x);
  EXPECT_EQ(calls, 1);
}

TEST(Monitor, KeepsWatchingAfterItsCallbackThrew) {
  int calls = 0;
  const Monitor monitor([&](const CallReport&, const NamedArrays&, const NamedArrays&) {
    if (++calls == 1) throw Error("stop");
  });
  EXPECT_TRUE(throws([] { relu(ones({1})); }, "stop"));
  relu(ones({1}));
  EXPECT_EQ(calls, 2);
}

TEST(Profiler, TotalsCallsByNameAndOperator) {
  const NDArray x = ones({4, 33});
  clear_cache();
  Profiler profiler;
  for (int turn = 0; turn < 3; ++turn) relu(x);
  {
    const Scope scope = Scope::named("head");
    const Profiler inner;
    softmax(transpose(x));
    EXPECT_EQ(inner.calls().size(), 1U);
  }
  ASSERT_EQ(profiler.calls().size(), 4U);
  const std::vector<ProfileRow> rows = profiler.rows();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(rows, std::greater(), &ProfileRow::seconds));
  const ProfileRow& row = rows[0].op == "relu" ? rows[0] : rows[1];
  EXPECT_TRUE(row.calls == 3 && row.cache_hits == 2 && row.name.empty());
  EXPECT_TRUE(mentions(profiler.table(), "head") && mentions(profiler.table(), row.implementation));
  profiler.clear();
  EXPECT_TRUE(profiler.rows().empty());
}

TEST(System, ReportsTheMachineAndTheLibraries) {
  const Scope scope({.threads = 3});
  const SystemInfo info = system_info();
  EXPECT_EQ(info.version, version());
  EXPECT_EQ(info.threads, 3);
  for (const std::string& field : {info.version, info.cpu, info.blas, info.simd}) {
    EXPECT_FALSE(field.empty());
    EXPECT_TRUE(mentions(to_string(info), field));
  }
  EXPECT_EQ(std::ranges::count(operator_info("conv").backends, Backend::onednn),
            info.onednn.empty() ? 0 : 1);
}

}  // namespace
}  // namespace tenon::testing
