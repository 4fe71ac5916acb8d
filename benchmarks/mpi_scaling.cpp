// Compares the samples a second of all ranks with those of one, at the same batch per rank:
//
//   mpirun -np 2 benchmark_mpi_scaling
//
// Rank 0 alone, while the others sleep, takes turns with all of them, so that both meet the same
// noise. Ranks that train side by side with no exchange show what the machine allows. From its
// times it also estimates the efficiency on many machines.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <tenon/mpi.hpp>
#include <thread>

#include "fashion_net.hpp"
#include "gpt.hpp"
#include "resnet.hpp"

namespace {

using tenon::NamedArrays;
using tenon::NDArray;
using tenon::mpi::Group;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// A network with a seeded batch.
struct Workload {
  std::string title;
  int64_t samples;
  NamedArrays parameters;
  NamedArrays statistics;
  std::function<NDArray()> loss;
};

Workload make_workload(const std::string& name, uint64_t seed) {
  const auto generator = std::make_shared<tenon::Generator>(seed);
  if (name == "gpt") {
    const examples::Gpt network({.layers = 4, .width = 256, .context = 128}, *generator);
    const NDArray passages = tenon::randint({8, 129}, 0, 256, *generator);
    return {"GPT of 4 layers, width 256, 8 x 128 tokens", 8, network.weights(), {}, [=] {
              return network.loss(passages, generator.get());
            }};
  }
  if (name == "fashion") {
    const examples::FashionNet network(*generator);
    const NDArray pixels = tenon::randint({64, 28, 28}, 0, 256, *generator, tenon::DType::u8);
    const NDArray labels = tenon::randint({64}, 0, 10, *generator);
    return {"Fashion-MNIST's network, batch 64", 64, network.parameters(), network.statistics(),
            [=] { return cross_entropy(network(pixels, generator.get()), labels); }};
  }
  const NamedArrays weights = examples::ResNet::seeded_weights(18, seed);
  const examples::ResNet network(weights);
  const NamedArrays parameters = network.parameters();
  NamedArrays statistics;
  for (const auto& [key, array] : weights) {
    if (!parameters.contains(key)) statistics[key] = array;
  }
  const NDArray images = tenon::randn({16, 3, 224, 224}, *generator);
  const NDArray labels = tenon::randint({16}, 0, 1000, *generator);
  return {"ResNet-18, batch 16", 16, parameters, statistics,
          [=] { return cross_entropy(network(images, examples::Mode::training), labels); }};
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Seconds per step.
struct Turn {
  double step = 0;
  double backward = 0;
};

Turn take_steps(int steps, const Workload& workload, tenon::Optimizer& optimizer,
                const std::function<NamedArrays(const NDArray& loss)>& differentiate) {
  const Clock::time_point start = Clock::now();
  Seconds backward{};
  for (int step = 0; step < steps; ++step) {
    const NDArray loss = workload.loss();
    const Clock::time_point turned = Clock::now();
    const NamedArrays gradients = differentiate(loss);
    backward += Clock::now() - turned;
    optimizer.step(gradients);
  }
  return {Seconds(Clock::now() - start).count() / steps, backward.count() / steps};
}

struct Measured {
  std::string title;
  double alone;
  double backward;
  double together;
  tenon::mpi::Traffic traffic;
};

Measured measure(const Group& group, const std::string& name, int rounds, double turn_seconds) {
  const Workload single = make_workload(name, 1), shared = make_workload(name, 1 + group.rank());
  tenon::AdamW single_optimizer(single.parameters, 1e-4), shared_optimizer(shared.parameters, 1e-4);
  tenon::mpi::DataParallel parallel(group, shared.parameters, {.statistics = shared.statistics});
  const auto alone = [&](int steps) {
    return take_steps(steps, single, single_optimizer,
                      [&](const NDArray& loss) { return grad(loss, single.parameters); });
  };
  const auto together = [&](int steps) {
    group.any(false);
    return take_steps(steps, shared, shared_optimizer,
                      [&](const NDArray& loss) { return parallel.grad(loss, shared.samples); });
  };
  together(2);
  alone(2);
  const double guess = group.sum(together(1).step) / group.size();
  const auto steps = static_cast<int>(std::ceil(turn_seconds / guess));

  std::vector<double> singles, backwards, shareds, ratios, ceilings;
  for (int round = 0; round < rounds; ++round) {
    const Turn all = together(steps);
    const double apart = group.sum(1 / alone(steps).step);
    // A rank that waited inside MPI would keep its core busy.
    if (group.rank() != 0) std::this_thread::sleep_for(Seconds(all.step * steps));
    const Turn one = group.rank() == 0 ? alone(steps) : all;
    singles.push_back(one.step);
    backwards.push_back(one.backward);
    shareds.push_back(all.step);
    ratios.push_back(group.size() * one.step / all.step);
    ceilings.push_back(one.step * apart);
  }
  Measured result{single.title, median(singles), median(backwards), median(shareds),
                  parallel.traffic()};
  if (group.rank() == 0) {
    std::printf("| %s | %.1f | %.1f | %.1f | %.2f | %.2fx | %.2f-%.2f | %.2fx |\n",
                single.title.c_str(), 1e3 * result.alone, 1e3 * result.backward,
                1e3 * result.together, static_cast<double>(result.traffic.bytes) / 1e6,
                median(ratios), std::ranges::min(ratios), std::ranges::max(ratios),
                median(ceilings));
    std::fflush(stdout);
  }
  return result;
}

constexpr double usable_bandwidth = 0.8;
constexpr double latency_seconds = 30e-6;

/// The samples a second of `machines`, as a share of that many times one's. A sum by halving and
/// doubling sends all bytes nearly twice, in 2 log2(machines) rounds.
double estimate(const Measured& measured, int machines, double gigabits, bool overlaps) {
  const auto buckets = static_cast<double>(measured.traffic.buckets);
  const double bits = 2.0 * (machines - 1) / machines * 8 * measured.traffic.bytes;
  const double round_trip = 2 * std::log2(machines) * latency_seconds;
  const double sums = bits / (usable_bandwidth * gigabits * 1e9) + buckets * round_trip;
  // The last bucket cannot set off before the walk ends, nor the first when it begins.
  const double hidden = std::min(sums, measured.backward) * (buckets - 1) / buckets;
  const double closing_roll_call = round_trip;
  return measured.alone / (std::max(measured.together, measured.alone) + sums + closing_roll_call -
                           (overlaps ? hidden : 0));
}

void print_estimates(const std::vector<Measured>& all) {
  std::printf(
      "\nAn estimate, not a measurement: the efficiency of machines that each take such a step,\n"
      "from no overlap of sums with the backward walk to full overlap. It assumes %.0f%% of the\n"
      "link's rate, %.0f microseconds a message, and no machine slower than these ranks.\n\n"
      "| Step | 8 at 10 Gbit/s | 8 at 100 Gbit/s | 64 at 10 Gbit/s | 64 at 100 Gbit/s |\n"
      "|---|--:|--:|--:|--:|\n",
      100 * usable_bandwidth, 1e6 * latency_seconds);
  for (const Measured& measured : all) {
    std::printf("| %s |", measured.title.c_str());
    for (const int machines : {8, 64}) {
      for (const double gigabits : {10, 100}) {
        std::printf(" %.0f-%.0f%% |", 100 * estimate(measured, machines, gigabits, false),
                    100 * estimate(measured, machines, gigabits, true));
      }
    }
    std::puts("");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> known = {"resnet", "gpt", "fashion"};
  std::vector<std::string> names = known;
  int rounds = 9, threads = 1;
  double turn_seconds = 0.4;
  CLI::App app("Compares the samples a second of all ranks with those of one.");
  app.option_defaults()->always_capture_default();
  app.add_option("networks", names)->check(CLI::IsMember(known));
  app.add_option("--rounds", rounds)->check(CLI::PositiveNumber);
  app.add_option("--seconds", turn_seconds, "The least for one turn")->check(CLI::PositiveNumber);
  app.add_option("--threads", threads, "Of each rank")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const Group group;
  if (group.size() == 1) throw tenon::InvalidArgument("start it with mpirun -np 2, or more");
  tenon::set_num_threads(threads);
  if (group.rank() == 0) {
    std::printf(
        "| Step | One rank, ms | Its backward walk, ms | %d ranks, ms | MB summed "
        "| Samples a second against one rank | Range | The same with no exchange |\n"
        "|---|--:|--:|--:|--:|--:|--:|--:|\n",
        group.size());
  }
  std::vector<Measured> all;
  all.reserve(names.size());
  for (const std::string& name : names) all.push_back(measure(group, name, rounds, turn_seconds));
  if (group.rank() == 0) print_estimates(all);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "benchmark_mpi_scaling: %s\n", error.what());
  return 1;
}
