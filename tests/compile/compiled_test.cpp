#include <cmath>
#include <thread>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

TEST(Compiled, TracesOncePerShapeAndTakesEveryLayout) {
  int traces = 0;
  const NDArray weight = seeded({5, 17, 3, 3}, 2);
  const auto function = [&](const Arrays& in) {
    return flatten(max_pool(conv(relu(in[0]), weight), {.kernel = {2}}));
  };
  const Compiled compiled = compile([&](const Arrays& in) {
    ++traces;
    return function(in);
  });
  for (const int64_t batch : {1, 3, 1, 0, 3}) {
    const NDArray x = seeded({batch, 17, 8, 8}, batch);
    EXPECT_TRUE(near(compiled({x})[0], function({x})));
  }
  EXPECT_EQ(traces, 3);
  const NDArray x = seeded({2, 17, 8, 8}, 7);
  for (const Arrangement arrangement : arrangements) {
    const NDArray y = compiled({arranged(x, arrangement)})[0];
    EXPECT_TRUE(near(y, function({x}))) << name_of(arrangement);
    EXPECT_TRUE(y.is_contiguous());
  }
}

TEST(Compiled, OutputsMayBeInputsConstantsViewsAndRepeats) {
  const NDArray constant = seeded({100}, 2);
  const Compiled compiled = compile([&](const Arrays& in) {
    const NDArray y = exp(in[0]);
    return Arrays{in[0], constant, y, y, transpose(y), constant * 2};
  });
  const NDArray x = seeded({3, 4}, 1);
  const Arrays results = compiled({x});
  const Arrays expected = {x, constant, exp(x), exp(x), transpose(exp(x)), constant * 2};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(results[i], expected[i])) << i;
  EXPECT_FALSE(results[0].shares_storage(x));
  EXPECT_FALSE(results[2].shares_storage(results[3]));
}

TEST(Compiled, WritesIntoArraysOfAnyLayoutAndIntoItsOwnInput) {
  const Compiled compiled =
      compile([](const Arrays& in) { return swap_axes(in[0], 2, 3) * 2 + in[0]; });
  const NDArray x = seeded({2, 3, 4, 4}, 1);
  const NDArray expected = compiled({x})[0];
  for (const Arrangement arrangement : arrangements) {
    const NDArray output = arranged(dirty(x.shape()), arrangement);
    compiled.run({x}, {output});
    EXPECT_TRUE(same(output, expected)) << name_of(arrangement);
  }
  EXPECT_TRUE(throws([&] { compiled.run({x}, {zeros({3})}); }, "output 0 must be f32[2, 3, 4, 4]"));
  compiled.run({x}, {x});
  EXPECT_TRUE(same(x, expected));
}

TEST(Compiled, ConstantsFoldAndCanBeRead) {
  const NDArray table = seeded({20, 10}, 2);
  const auto function = [&](const Arrays& in) {
    const NDArray folded = exp(transpose(table)) + 1;
    EXPECT_FALSE(is_traced(folded));
    const auto count = sum(ones({in[0].size(0)}, DType::i64) * 2).item<int64_t>();
    return reshape(in[0] * folded * max(folded).item<double>(), {count, -1});
  };
  EXPECT_EQ(steps_of(function, {seeded({10, 20}, 1)}), "[multiply multiply]");
}

TEST(Compiled, RepeatedAndUnusedCallsGo) {
  const auto function = [](const Arrays& in) {
    cos(in[0]);
    return exp(in[0]) / exp(in[0]);
  };
  EXPECT_EQ(steps_of(function, {seeded({9}, 1)}), "[exp divide]");
}

TEST(Compiled, ReadingATracedArrayThrows) {
  const Compiled reads =
      compile([](const Arrays& in) { return in[0] * sum(in[0]).item<double>(); });
  EXPECT_TRUE(throws([&] { reads({ones({2})}); }, "traced array cannot be read"));
  EXPECT_TRUE(holds(ones({2}) + 1, {2, 2}));

  NDArray kept;
  compile([&](const Arrays& in) { return kept = exp(in[0]); })({ones({2})});
  EXPECT_TRUE(throws([&] { relu(kept); }, "traced"));
  EXPECT_TRUE(throws([&] { compile([&](const Arrays& in) { return in[0] + kept; })({ones({2})}); },
                     "kept beyond"));
}

TEST(Compiled, StaticInputsJoinTheKey) {
  const Compiled compiled =
      compile([](const Arrays& in) { return reshape(in[0], in[1].to_vector<int64_t>()); },
              {.static_inputs = {1}});
  for (const int64_t rows : {2, 3, 2}) {
    EXPECT_EQ(compiled({ones({6}), from_vector<int64_t>({rows, -1})})[0].shape(),
              (Shape{rows, 6 / rows}));
  }
  EXPECT_EQ(compiled.programs(), 2);
}

TEST(Compiled, WritesInsideTheFunction) {
  const NDArray x = seeded({3, 4}, 1);
  const auto in_place = [](const Arrays& in) {
    NDArray y = exp(in[0]);
    const NDArray same_array = y;
    y += in[0];
    sin(in[0], {y, Request::add});
    return same_array * exp(in[0]);
  };
  EXPECT_EQ(steps_of(in_place, {x}), "[exp add sin add multiply]");

  const auto refused = [&](const Function& function, const char* reason) {
    return throws([&] { compile(function)({x}); }, reason);
  };
  EXPECT_TRUE(
      refused([](const Arrays& in) { return relu(in[0], Request::in_place); }, "read-only"));
  NDArray kept;
  EXPECT_TRUE(refused([&](const Arrays& in) { return relu(in[0], kept = zeros(x.shape())); },
                      "and then keeps"));
  EXPECT_TRUE(same(kept, zeros(x.shape())));
  const auto with_stale_view = [](const Arrays& in) {
    const NDArray y = exp(in[0]);
    const NDArray view = transpose(y);
    relu(y, Request::in_place);
    return view;
  };
  EXPECT_TRUE(refused(with_stale_view, "take it again"));
  const auto on_constants = [&](const Arrays& in) {
    NDArray total = zeros(x.shape());
    NDArray folded = x * 2;
    total += in[0];
    folded += total;
    return folded;
  };
  EXPECT_EQ(steps_of(on_constants, {x}, {.fuse = false}), "add add");
  EXPECT_TRUE(refused(
      [](const Arrays& in) { return relu(transpose(exp(in[0])), Request::in_place); }, "views"));
}

TEST(Compiled, FollowsItsWeights) {
  for (const int64_t channels : {2, 16}) {
    NDArray weight = seeded({channels, channels, 3, 3}, 2);
    const NDArray x = seeded({1, channels, 8, 8}, 1);
    const auto function = [&](const Arrays& in) { return conv(in[0], weight) * 2; };
    const Compiled compiled = compile(function);
    const auto follows = [&] { return near(compiled({x})[0], conv(x, weight.copy()) * 2); };
    EXPECT_TRUE(follows());
    weight.copy_from(seeded(weight.shape(), 3));
    EXPECT_TRUE(follows());
    select(weight, 0, 1).fill(0.5);
    EXPECT_TRUE(follows());
    auto* const raw = weight.mutable_data<float>();
    for (const float value : {7.0F, -9.0F}) {
      raw[4] = value;
      EXPECT_TRUE(follows());
    }
    weight.freeze();
    EXPECT_TRUE(follows());
    EXPECT_EQ(compiled.programs(), 1);
  }
}

TEST(Compiled, ExactNanKeepsWhatEagerCallsKeep) {
  NDArray x = seeded({1, 32, 28, 28}, 1);
  x.mutable_data<float>()[300] = NAN;
  const NDArray weight = seeded({32, 32, 3, 3}, 2);
  const auto function = [&](const Arrays& in) {
    return max_pool(clip(relu(conv(in[0], weight, {.padding = {1}})), {.max = 6}), {.kernel = {2}});
  };
  ASSERT_TRUE(any(is_nan(function({x}))).item<bool>());
  EXPECT_EQ(steps_of(function, {x}, {.exact_nan = true}), "conv [relu clip] max_pool");
}

TEST(Compiled, ManyThreadsShareOneFunction) {
  const NDArray weight = seeded({16, 16, 3, 3}, 2);
  const auto function = [&](const Arrays& in) {
    return relu(conv(relu(conv(in[0], weight)), weight));
  };
  const CompileOptions options{.settings = {.threads = 1}, .max_programs = 2};
  const Compiled compiled = compile(function, options);
  Arrays inputs;
  Arrays expected;
  for (int64_t i = 0; i < 4; ++i) {
    inputs.push_back(seeded({1, 16, 9 + i, 9}, i));
    expected.push_back(compile(function, options)({inputs[i]})[0]);
  }
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (size_t i = thread; i < thread + 12; ++i)
        EXPECT_TRUE(same(compiled({inputs[i % 4]})[0], expected[i % 4]));
    });
  }
}

TEST(Compiled, ErrorsAndMonitorsNameTheNode) {
  const NDArray table = seeded({10, 8}, 2);
  const Compiled compiled = compile([&](const Arrays& in) {
    const Scope scope = Scope::named("look \"up\"");
    return sum(exp(gather(table, in[0])));
  });
  EXPECT_TRUE(throws([&] { compiled({from_vector<int64_t>({10})}); }, "look \"up\": gather",
                     "out of range"));
  EXPECT_TRUE(mentions(compiled.graphviz({from_vector<int64_t>({1})}), R"(look \"up\")"));

  int seen = 0;
  const Monitor monitor(
      [&](const CallReport& report, const NamedArrays& in, const NamedArrays& out) {
        if (report.op != "exp") return;
        ++seen;
        EXPECT_TRUE(near(out.at("y"), exp(in.at("x"))));
      });
  compiled({from_vector<int64_t>({3, 4})});
  EXPECT_EQ(seen, 1);
}

TEST(Compiled, NestsAndHonoursStrictMode) {
  const Compiled inner = compile([](const Arrays& in) { return exp(in[0]); });
  EXPECT_EQ(steps_of([&](const Arrays& in) { return sin(inner(in)[0]); }, {seeded({5}, 1)}),
            "[exp sin]");

  const auto slow = [](const Arrays& in) {
    return max_pool(in[0], {.kernel = {1}, .padding = {1}});
  };
  EXPECT_TRUE(
      throws([&] { compile(slow, {.settings = {.strict = true}})({ones({1, 2, 2}, DType::i32)}); },
             "strict"));
}

TEST(Compiled, ALongChainCompiles) {
  const Compiled compiled = compile([](const Arrays& in) {
    NDArray y = in[0];
    NDArray constant = ones({100});
    for (int i = 0; i < 5000; ++i) {
      y = y + 1;
      constant = constant + 1;
    }
    return y + constant;
  });
  EXPECT_TRUE(same(compiled({zeros({100})})[0], full({100}, 10001)));
}

}  // namespace
}  // namespace tenon::testing
