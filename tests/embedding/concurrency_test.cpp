// Tenon among the threads, regions, forks and destructors of a program that is not its own.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "core/parallel.hpp"
#include "embedding/host.hpp"

namespace tenon::testing {
namespace {

constexpr int workers = 8;

/// Starts `work` on all workers at once, and repeats `meddle` on this thread until they are done.
void race(const std::function<void(int)>& work, const std::function<void(int)>& meddle = {}) {
  std::latch start(workers);
  std::atomic<int> working = workers;
  std::vector<std::jthread> threads;
  threads.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) {
    threads.emplace_back([&, worker] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(worker));
      --working;
    });
  }
  for (int turn = 0; meddle && working > 0; ++turn) {
    meddle(turn);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

/// Puts the process's defaults back when it goes.
struct Defaults {
  ~Defaults() { configure(before); }

  Settings before = current_settings();
};

void upset(int turn) {
  const std::vector<Backend> backends = fast_backends();
  configure({.backend = backends[turn % backends.size()],
             .threads = 1 + turn % 3,
             .winograd = turn % 5 < 3});
  set_cache_limits({.entries = turn % 7});
  if (turn % 4 == 0) clear_cache();
  if (turn % 16 == 1) release_memory();
}

TEST(Concurrency, ThreadsShareFunctionsAndWeightsWhileAnotherUpsetsEverything) {
  const Network network;
  const Arrays inputs = {Network::input(), Network::input(5, 9), Network::input(8, 3)};
  Arrays expected;
  for (const NDArray& x : inputs) expected.push_back(Network()(x));
  const Compiled compiled = network.compiled({.max_programs = 2});
  const Defaults defaults;
  const FreshCache cache({.entries = 3});
  race(
      [&](int worker) {
        for (int turn = 0; turn < 12; ++turn) {
          const size_t i = (worker + turn) % inputs.size();
          const NDArray y = turn % 2 == 0 ? network(inputs[i]) : compiled({inputs[i]})[0];
          EXPECT_TRUE(near(y, expected[i]));
        }
      },
      upset);
}

TEST(Concurrency, TheSameSettingsGiveTheSameBits) {
  const Network network;
  const NDArray x = Network::input();
  const Defaults defaults;
  const FreshCache cache;
  for (const Backend backend : fast_backends()) {
    const Settings settings{.backend = backend, .threads = 2, .winograd = true};
    const auto results = [&](const Compiled& compiled) {
      const Scope scope(settings);
      Network trained = network;
      trained.filters = network.filters.detach().set_requires_grad(true);
      return Arrays{network(x), compiled({x})[0], grad(max(trained(x)), {trained.filters})[0]};
    };
    const Arrays expected = results(network.compiled());
    const Compiled shared = network.compiled();
    race(
        [&](int /*worker*/) {
          const Arrays actual = results(shared);
          for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same(actual[i], expected[i])) << i;
        },
        upset);
  }
}

TEST(Concurrency, AProgramKeepsTheSettingsOfTheCallThatBuiltIt) {
  const Defaults defaults;
  const Network network;
  const NDArray x = Network::input();
  const NDArray expected = network.compiled()({x})[0];
  const Compiled compiled = compile([&](const Arrays& in) {
    std::jthread([] { configure({.threads = 5, .precision = Precision::bf16}); }).join();
    return network(in[0]);
  });
  EXPECT_TRUE(same(compiled({x})[0], expected));
}

TEST(Concurrency, FirstCallsBuildEachKernelAndProgramOnce) {
  const NDArray x = Network::input();
  const auto misses_of = [](const std::function<void()>& action) {
    const FreshCache cache;
    const uint64_t before = cache_stats().misses;
    action();
    return cache_stats().misses - before;
  };
  const Network network;
  const uint64_t alone = misses_of([&] { Network()(x); });
  EXPECT_EQ(misses_of([&] { race([&](int /*worker*/) { network(x); }); }), alone);

  std::atomic<int> traces = 0;
  const Compiled compiled = compile([&](const Arrays& in) {
    ++traces;
    return network(in[0]);
  });
  race([&](int /*worker*/) { compiled({x}); });
  EXPECT_EQ(traces, 1);
}

/// Expects the reference's answer from eager and compiled calls on each fast backend.
void expect_network_works(int threads) {
  const Network network;
  const NDArray x = Network::input();
  const NDArray expected = network.compiled({{.backend = Backend::reference}})({x})[0];
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .threads = threads});
    EXPECT_TRUE(near(network(x), expected)) << to_string(backend);
    EXPECT_TRUE(near(network.compiled()({x})[0], expected)) << to_string(backend);
    // oneDNN's threads wait for each other in this one.
    const Scope checked({.check = true});
    conv_backward(x, x, network.filters, {.padding = {1}});
  }
}

TEST(Concurrency, TheVeryFirstCallsMayRace) {
  expect_in_new_process([] { race([](int /*worker*/) { Network()(Network::input(4, 4)); }); });
}

TEST(Concurrency, WhatWasPreparedForManyThreadsRunsInsideTheHostsRegion) {
  const Network network;
  const NDArray x = Network::input();
  for (const Backend backend : fast_backends()) {
    const Settings settings{.backend = backend, .threads = 4};
    const Scope scope(settings);
    const Compiled compiled = network.compiled({settings});
    const NDArray expected = compiled({x})[0];
    network(x);
    const ThreadGuard host(3);
    // Threads that make different numbers of calls would hang at any barrier of the host's.
    parallel(3, [&](int thread, int /*team*/) {
      const Scope own(settings);
      for (int turn = 0; turn < thread; ++turn) {
        EXPECT_TRUE(near(network(x), expected));
        EXPECT_TRUE(near(compiled({x})[0], expected));
      }
    });
  }
}

TEST(Concurrency, OpenMpMayGrantFewerThreads) {
  expect_in_new_process([] { expect_network_works(4); }, "OMP_THREAD_LIMIT", "2");
}

TEST(Concurrency, OpenMpMayGrantNoThreads) {
  expect_in_new_process([] { expect_network_works(4); }, "OMP_MAX_ACTIVE_LEVELS", "0");
}

TEST(Concurrency, OpenMpMayAdjustItsTeams) {
  expect_in_new_process([] { expect_network_works(7); }, "OMP_DYNAMIC", "true");
}

TEST(Concurrency, AChildOfABusyProcessComputes) {
  // A sanitizer's own locks may be held at the fork.
  if (is_sanitized) GTEST_SKIP();
  const Network network;
  const NDArray x = Network::input(6, 6);
  const Compiled compiled = network.compiled({.max_programs = 1});
  const NDArray expected = compiled({x})[0];
  const FreshCache cache({.entries = 3});
  std::atomic<int> forks = 0;
  race(
      [&](int worker) {
        const NDArray own = Network::input(3 + worker, 6);
        while (forks < 8) worker % 2 == 0 ? network(own) : compiled({own})[0];
      },
      [&](int /*turn*/) {
        if (forks >= 8) return;
        const pid_t child = fork();
        if (child == 0) {
          alarm(120);
          _exit(near(network(x), expected) && near(compiled({x})[0], expected) ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
        ++forks;
      });
}

TEST(Concurrency, CallsWorkDuringStaticDestruction) {
  expect_in_new_process([] {
    // Registered before Tenon starts, so it runs after all of Tenon's and oneDNN's destructors.
    static const Compiled* kept = nullptr;
    std::atexit([] {
      const Network network;
      const NDArray x = Network::input(9, 7);
      const NDArray expected = (*kept)({x})[0];
      for (const Backend backend : {Backend::onednn, Backend::native}) {
        release_memory();
        const Scope scope({.backend = backend, .check = true});
        if (!near(network(x), expected)) std::_Exit(2);
      }
      delete kept;
    });
    kept = new Compiled(Network().compiled());
    (*kept)({Network::input()});
    Network()(Network::input());
  });
}

}  // namespace
}  // namespace tenon::testing
