#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "core/parallel.hpp"
#include "ops/conv_backward.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/dispatch/selection.hpp"
#include "runtime/tuning/choices.hpp"
#include "tenon/compile.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/pool.hpp"
#include "tenon/ops/softmax.hpp"
#include "tuning/layer.hpp"

namespace tenon::testing {
namespace {

std::atomic<int> runs = 0;

/// A kernel that doubles its input, or is meant to.
struct Doubler {
  const char* name;
  Backend backend = Backend::native;
  /// It pauses if it has at least this many threads, for so long that no noise can hide it.
  int slow_from = INT32_MAX;
  float factor = 2;
  bool needs_finite = false;

  Kernel operator()(const Op& /*op*/, const Call& call) const {
    Kernel kernel = call.row_major_kernel(name);
    kernel.inputs[0].needs_finite = needs_finite;
    kernel.run = [*this, size = call.inputs[0].size()](const Buffers& buffers) {
      ++runs;
      if (available_threads() >= slow_from)
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      for (int64_t i = 0; i < size; ++i) buffers.out()[i] = factor * buffers.in(0)[i];
    };
    return kernel;
  }
};

class Tuning : public WithLayer {
 protected:
  /// Defines an operator for this test, whose default is the first of `kernels`.
  void define(const std::vector<Doubler>& kernels) {
    static int defined = 0;
    op_ = "twice_" + std::to_string(defined++);
    register_operator({.name = op_,
                       .inputs = {"x"},
                       .outputs = {"y"},
                       .infer = [](const auto& inputs, const auto&) { return inputs; },
                       .kernel = [](const Arrays&, Arrays&, const Attributes&) { ++runs; }});
    auto& offers = const_cast<Registry::Entry&>(Registry::instance().find(op_)).offers;
    if (!kernels.empty()) offers.clear();
    const Offer::Preference always = [](const Op&, const Call&) { return true; };
    for (const Doubler& kernel : kernels)
      offers.push_back({kernel.backend, kernel, offers.empty() ? always : nullptr});
  }

  std::string kernel_for(const NDArray& x) const {
    call(op_, {x});
    return last_call().implementation;
  }

  const Doubler slow_{.name = "slow", .slow_from = 1};
  std::string op_;
};

TEST_F(Tuning, ReplacesASlowDefaultEvenInTheCacheAndTimesItOnce) {
  define({slow_, {"quick"}});
  EXPECT_EQ(kernel_for(x_), "slow");
  EXPECT_FALSE(last_call().tuned);
  const Tuner tuner(briefly);
  Profiler profiler;  // NOLINT(misc-const-correctness): the calls write to it.
  EXPECT_TRUE(holds(call(op_, {array_of({1, 2})})[0], {2, 4}));
  EXPECT_TRUE(kernel_for(x_).starts_with("quick"));
  EXPECT_TRUE(mentions(to_string(last_call()), ", tuned"));
  EXPECT_TRUE(mentions(profiler.table(), ", tuned"));
  EXPECT_EQ(profiler.calls().size(), 2);

  ASSERT_EQ(tuning_choices().size(), 2);
  EXPECT_EQ(tuning_choices()[0].default_implementation, "slow");
  clear_cache();
  runs = 0;
  EXPECT_TRUE(kernel_for(x_).starts_with("quick"));
  EXPECT_EQ(runs, 1);
}

TEST_F(Tuning, ChoicesOutliveTheTunerButTimingDoesNot) {
  define({slow_, {"quick"}});
  const Compiled function = compile([&](const Arrays& in) { return call(op_, in); });
  const auto is_tuned = [&] { return function({x_}), last_call().tuned; };
  EXPECT_FALSE(is_tuned());
  {
    const Tuner tuner(briefly);
    EXPECT_TRUE(is_tuned());
  }
  EXPECT_TRUE(is_tuned());
  EXPECT_EQ(function.programs(), 1);
  EXPECT_EQ(kernel_for(array_of({1})), "slow");
  clear_tuning();
  EXPECT_FALSE(is_tuned());
}

TEST_F(Tuning, ChoosesAThreadCount) {
  define({{.name = "crowded", .slow_from = 2}, {.name = "wrong", .factor = 3}});
  const Tuner tuner(briefly);
  EXPECT_EQ(kernel_for(x_), "crowded (1 thread)");
  EXPECT_EQ(tuning_choices().at(0).threads, 1);
}

TEST_F(Tuning, KeepsTheDefaultBelowTheSpeedup) {
  define({slow_, {"quick"}});
  const Tuner tuner({.seconds_per_call = 0, .min_speedup = 1e9});
  EXPECT_EQ(kernel_for(x_), "slow");
  EXPECT_FALSE(tuning_choices().at(0).replaces_default);
}

TEST_F(Tuning, PassesOverKernelsThatTheCallForbids) {
  define({slow_, {.name = "quick", .backend = Backend::onednn, .needs_finite = true}});
  const Tuner tuner(briefly);
  EXPECT_TRUE(kernel_for(array_of({1, 2})).starts_with("quick"));
  EXPECT_TRUE(kernel_for(array_of({1, NAN})).starts_with("slow"));
  const Scope named({.backend = Backend::native});
  EXPECT_TRUE(kernel_for(array_of({1, 2})).starts_with("slow"));
}

TEST_F(Tuning, NeverRunsAUsersOperatorOnMadeUpData) {
  define({});
  const Tuner tuner(briefly);
  runs = 0;
  kernel_for(x_);
  EXPECT_EQ(runs, 1);
  EXPECT_TRUE(tuning_choices().empty());
}

TEST_F(Tuning, RefusesBadOptionsAndASecondTuner) {
  EXPECT_TRUE(throws([] { Tuner({.seconds_per_call = -1}); }, "seconds_per_call"));
  EXPECT_TRUE(throws([] { Tuner({.min_speedup = NAN}); }, "min_speedup"));
  const Tuner tuner;
  EXPECT_TRUE(throws([] { const Tuner second; }, "another one"));
}

TEST_F(Tuning, RealOperatorsKeepTheirResults) {
  const Scope checked({.check = true});
  const Tuner tuner(briefly);
  for (const Arrangement arrangement : arrangements) {
    const NDArray x = arranged(x_, arrangement);
    EXPECT_TRUE(near(layer(x), expected(x))) << name_of(arrangement);
  }
  conv_backward(x_, x_, weight_, {.padding = {1}});
  conv(x_.astype(DType::bf16), weight_.astype(DType::bf16));
  softmax(linear(max_pool(x_, {.kernel = {2}}), seeded({5, 3}, 3)));
  layer(seeded({0, 8, 6, 6}, 4));
  const Compiled residual = compile([&](const Arrays& in) { return layer(layer(in[0])) + in[0]; });
  EXPECT_TRUE(near(residual({x_})[0], expected(expected(x_)) + x_));
  EXPECT_GE(tuning_choices().size(), 12);
}

TEST_F(Tuning, OtherThreadsMayRunWhileChoicesChange) {
  const NDArray right = expected(x_);
  const Compiled function = compile([&](const Arrays& in) { return layer(in[0]); });
  std::atomic<bool> done = false;
  std::thread caller([&] {
    const Scope alone({.threads = 1});
    while (!done) EXPECT_TRUE(near(function({x_})[0], right));
  });
  for (int round = 0; round < 4; ++round) {
    const Tuner tuner(briefly);
    EXPECT_TRUE(near(layer(x_), right));
    clear_tuning();
  }
  done = true;
  caller.join();
}

/// The names of the kernels that the tuner would try for a 3x3 convolution.
std::set<std::string> candidates(Backend backend, int64_t channels, bool winograd = true) {
  const Desc image({1, channels, 12, 12}, DType::f32);
  const Desc weight({channels, channels, 3, 3}, DType::f32);
  const Desc* const inputs[] = {&image, &weight};
  const Scope scope({.winograd = winograd});
  const PlanPointer plan =
      make_plan({.op = OpOf(Conv{}), .inputs = inputs, .settings = active_settings()});
  std::set<std::string> names;
  for (Call call = plan->call; call.variant <= tuning::max_variant; ++call.variant) {
    for_each_kernel(*plan->op, call, false, backend,
                    [&](const Kernel& kernel) { return names.insert(kernel.name), true; });
  }
  return names;
}

TEST_F(Tuning, CandidatesAreEachAccurateTileAndOnednnsOtherImplementations) {
  const auto tiles = [](const std::set<std::string>& names) {
    return std::ranges::count_if(names, [](const auto& name) { return name.starts_with("wino"); });
  };
  EXPECT_EQ(tiles(candidates(Backend::native, 16)), 3);
  EXPECT_EQ(tiles(candidates(Backend::native, 256)), 2);
  EXPECT_EQ(tiles(candidates(Backend::native, 16, false)), 0);
  if (has_onednn() && !candidates(Backend::onednn, 16).empty()) {
    EXPECT_GE(candidates(Backend::onednn, 16).size(), 2);
  }
}

}  // namespace
}  // namespace tenon::testing
