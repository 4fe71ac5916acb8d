// One trace serves many sizes.

#include <future>

#include "compile/steps.hpp"
#include "support/observers.hpp"

namespace tenon::testing {
namespace {

using sized::Size;

/// A function of one array with all its axes open, which counts its traces.
struct Opened {
  explicit Opened(const Function& eager, CompileOptions options = {.open_axes = {{0}}})
      : function(eager),
        compiled(compile(
            [this](const Arrays& inputs) {
              ++traces;
              return function(inputs);
            },
            std::move(options))) {}

  Verdict agrees(const Shape& shape) const {
    const NDArray x = seeded(shape, 1);
    return near(compiled({x})[0], function({x}), 1e-4) << " at " << to_string(shape);
  }

  int traces = 0;
  Function function;
  Compiled compiled;
};

TEST(OpenSizes, WeightsArePackedOnceForAllLengths) {
  const NDArray weight = seeded({96, 64}, 2);
  const Opened model([&](const Arrays& in) { return gelu(linear(in[0], weight)); });
  ASSERT_TRUE(model.agrees({2, 40, 64}));
  model.compiled({seeded({2, 2, 64}, 1)});
  const size_t packed = memory_stats().packed_bytes;
  for (int64_t length = 2; length < 70; ++length) model.compiled({seeded({3, length, 64}, 1)});
  EXPECT_EQ(memory_stats().packed_bytes, packed);
  EXPECT_TRUE(model.agrees({5, 71, 64}));
  EXPECT_EQ(model.traces, 1);
  EXPECT_TRUE(throws([&] { model.compiled({seeded({2, 4, 63}, 1)}); }, "linear", "63"));
}

TEST(OpenSizes, ARowOfALinearLayerHasTheSameBitsAmongAnyNumber) {
  for (const int64_t features : {512, 1000, 1023}) {
    const NDArray weight = seeded({features, 900}, 2);
    const NDArray bias = seeded({features}, 3);
    const Opened model([&](const Arrays& in) { return silu(linear(in[0], weight, bias) + 1); });
    const NDArray x = seeded({9, 900}, 1);
    const NDArray all = model.compiled({x})[0];
    for (const int64_t rows : {1, 2, 3})
      EXPECT_TRUE(same(model.compiled({slice(x, 0, 0, rows)})[0], slice(all, 0, 0, rows)));
  }
}

TEST(OpenSizes, OnlyDeclaredAxesAreOpen) {
  const Opened model([](const Arrays& in) { return relu(in[0]); }, {.open_axes = {{0, -1}}});
  for (const Shape& shape : {Shape{2, 3}, {2, 4}, {3, 4}, {3, 5}}) EXPECT_TRUE(model.agrees(shape));
  EXPECT_EQ(model.traces, 2);
  EXPECT_TRUE(
      throws([&] { compile(model.function, {.open_axes = {{0, 2}}})({zeros({2, 3})}); }, "axis"));
  EXPECT_TRUE(
      throws([&] { compile(model.function, {.open_axes = {{1}}})({zeros({2, 3})}); }, "input"));
}

TEST(OpenSizes, AComparisonNeedsATraceForEachAnswer) {
  const Opened model(
      [](const Arrays& in) { return sized::size(in[0], 0) > 5 ? -in[0] : exp(in[0]); });
  for (int64_t length = 2; length < 12; ++length) EXPECT_TRUE(model.agrees({length}));
  EXPECT_EQ(model.traces, 2);
}

TEST(OpenSizes, ASizeThatIsReadIsTracedForEachValueWithAWarning) {
  CapturedLog log;
  const Opened model([](const Arrays& in) { return in[0] * static_cast<double>(in[0].size(0)); });
  for (int64_t rows = 2; rows < 12; ++rows) {
    EXPECT_TRUE(model.agrees({rows, 2}));
    EXPECT_TRUE(model.agrees({rows, 3}));
  }
  EXPECT_EQ(model.traces, 10);
  EXPECT_TRUE(mentions(log.take(), "reads an open size as a number"));
}

TEST(OpenSizes, ArithmeticIsThatOfIntegers) {
  const Opened model([](const Arrays& in) {
    const Size n = sized::size(in[0], 0);
    const Size m = sized::size(in[0], 1);
    const sized::Sizes all = {n * m - n, (n - 7) / 2,       (n - 7) % 3, (2 * n + 4) / 2,
                              n * m / m, (n + m) / (m + 1), -n,          sized::size(in[0])};
    return sized::to_array(sized::from_array(sized::to_array(all) + 1)).astype(DType::f32);
  });
  for (int64_t rows = 2; rows < 14; ++rows) EXPECT_TRUE(model.agrees({rows, 15 - rows}));
  EXPECT_LE(model.traces, 2);
  EXPECT_TRUE(throws([] { return Size(1) / 0; }, "by zero"));
}

TEST(OpenSizes, SizesMayComeFromAnInput) {
  const Opened model(
      [](const Arrays& in) { return sized::slice(in[0], 0, 0, sized::from_array(in[1])[0]) * 2; },
      {.size_inputs = {1}});
  const NDArray x = seeded({20}, 1);
  for (const int64_t count : {3, 7, 19, 4})
    EXPECT_TRUE(
        same(model.compiled({x, from_vector<int64_t>({count})})[0], slice(x, 0, 0, count) * 2));
  EXPECT_EQ(model.traces, 1);
}

TEST(OpenSizes, ATableThatFollowsFromSizesIsNotKeptForEach) {
  const NDArray biases = seeded({600, 4}, 2);
  const Opened model([&](const Arrays& in) {
    const NDArray positions = sized::arange(sized::size(in[0], 0));
    return sum(gather(biases, unsqueeze(positions, {1}) - positions + 300), {.axes = {1}}) + in[0];
  });
  ASSERT_TRUE(model.agrees({300, 4}));
  const size_t live = memory_stats().live_bytes;
  for (int64_t length = 260; length < 300; ++length) model.compiled({seeded({length, 4}, 1)});
  EXPECT_LE(memory_stats().live_bytes, live);
  EXPECT_EQ(model.traces, 1);
}

TEST(OpenSizes, AChainIsNotChosenByTheFirstImage) {
  const NDArray dense = seeded({16, 16, 3, 3}, 2);
  const NDArray depthwise = seeded({16, 1, 3, 3}, 3);
  const Opened model(
      [&](const Arrays& in) {
        const NDArray y = conv(in[0], dense, {}, {.padding = {36}, .dilation = {36}});
        return conv(y, depthwise, {}, {.padding = {1}, .groups = 16});
      },
      {.settings = {.threads = 1, .strict = true}, .open_axes = {{0}}});
  for (const int64_t size : {64, 8}) EXPECT_TRUE(model.agrees({1, 16, size, size}));
}

TEST(OpenSizes, ProgramsAreCountedAndBounded) {
  const size_t before = memory_stats().program_bytes;
  {
    const Opened model([](const Arrays& in) { return softmax(in[0]) + 1; });
    const auto bytes_after = [&](int64_t first) {
      for (int64_t length = first; length < first + 100; ++length)
        model.compiled({zeros({length})});
      return memory_stats().program_bytes - before;
    };
    const size_t early = bytes_after(2);
    EXPECT_GT(early, 0);
    EXPECT_LE(bytes_after(102), early);
  }
  EXPECT_EQ(memory_stats().program_bytes, before);
}

TEST(OpenSizes, TheProfileShowsPreparation) {
  const Opened model([](const Arrays& in) { return softmax(in[0]); });
  const Profiler profiler;
  for (const int64_t length : {3, 4, 5, 4}) model.compiled({zeros({length})});
  std::map<std::string, int64_t> calls;
  for (const ProfileRow& row : profiler.preparation()) calls[row.implementation] = row.calls;
  EXPECT_EQ(calls, (std::map<std::string, int64_t>{{"bind", 3}, {"optimise", 1}}));
  EXPECT_TRUE(mentions(profiler.table(), "preparation"));
}

TEST(OpenSizes, ATraceDelaysNeitherOtherFunctionsNorItsOwnAtOtherSizes) {
  std::promise<void> is_tracing;
  std::promise<void> others_ran;
  const Opened slow([&](const Arrays& in) {
    if (in[0].rank() == 2) {
      is_tracing.set_value();
      EXPECT_EQ(others_ran.get_future().wait_for(std::chrono::minutes(2)),
                std::future_status::ready);
    }
    return relu(in[0]);
  });
  ASSERT_TRUE(slow.agrees({3}));
  const auto tracing = std::async(std::launch::async, [&] { slow.compiled({zeros({2, 2})}); });
  is_tracing.get_future().wait();
  EXPECT_TRUE(slow.agrees({3}));
  EXPECT_TRUE(slow.agrees({4}));
  const NDArray weight = seeded({8, 8}, 2);
  EXPECT_TRUE(Opened([&](const Arrays& in) { return linear(in[0], weight); }).agrees({3, 8}));
  others_ran.set_value();
  tracing.wait();
}

TEST(OpenSizes, ThreadsBindAtOnce) {
  const NDArray weight = seeded({8, 4, 3, 3}, 2);
  const Opened model([&](const Arrays& in) { return relu(conv(in[0], weight)); },
                     {.max_programs = 2, .open_axes = {{0}}});
  std::vector<std::future<void>> threads;
  for (const int64_t batch : {1, 2, 2, 3}) {
    threads.push_back(std::async(std::launch::async, [&, batch] {
      for (int64_t size = 3; size < 30; ++size) EXPECT_TRUE(model.agrees({batch, 4, size, 7}));
    }));
  }
}

}  // namespace
}  // namespace tenon::testing
