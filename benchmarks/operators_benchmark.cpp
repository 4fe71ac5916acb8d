// Each operator family, as family/size/backend/cache. A small size shows what a call costs, and a
// large one what its kernel costs.

#include <array>
#include <map>

#include "agreement.hpp"

namespace tenon {
namespace {

/// The arrays that the families share, around an image x [1, C, side, side].
struct Operands {
  Operands(int64_t channels, int64_t side)
      : x(image({1, channels, side, side}, 1)),
        other(image(x.shape(), 2)),
        filters(randn({channels, channels, 3, 3}, 3)),
        depthwise(randn({channels, 1, 3, 3}, 4)),
        positive(rand({channels}, 5) + 0.5),
        rows(randn({2 * side, 4 * channels}, 6)),
        matrix(randn({4 * channels, 4 * channels}, 7)),
        picks(randint({side}, 0, 2 * side, 8)) {}

  static NDArray image(const Shape& shape, uint64_t seed) {
    return randn(shape, seed).to_layout(Layout::channels_last(shape));
  }

  NDArray x, other, filters, depthwise, positive, rows, matrix, picks;
};

struct Family {
  const char* name;
  NDArray (*run)(const Operands&);
};

using In = const Operands&;

const std::vector<Family> families = {
    {"conv", [](In o) { return conv(o.x, o.filters, {.padding = {1}}); }},
    {"depthwise", [](In o) { return conv(o.x, o.depthwise, {.groups = o.x.size(1)}); }},
    {"deconv", [](In o) { return deconv(o.x, o.filters, {.stride = {2}}); }},
    {"linear", [](In o) { return linear(o.rows, o.matrix); }},
    {"matmul", [](In o) { return matmul(o.rows, o.matrix); }},
    {"max_pool", [](In o) { return max_pool(o.x, {.kernel = {3}, .stride = {2}}); }},
    {"avg_pool", [](In o) { return avg_pool(o.x, {.kernel = {2}}); }},
    {"batch_norm",
     [](In o) { return batch_norm(o.x, o.positive, o.positive, o.positive, o.positive); }},
    {"layer_norm", [](In o) { return layer_norm(o.rows, {}, {}); }},
    {"lrn", [](In o) { return lrn(o.x); }},
    {"softmax", [](In o) { return softmax(o.rows); }},
    {"relu", [](In o) { return relu(o.x); }},
    {"gelu", [](In o) { return gelu(o.x); }},
    {"add", [](In o) { return o.x + o.other; }},
    {"add_n", [](In o) { return add_n({o.x, o.other, o.x}); }},
    {"mean", [](In o) { return mean(o.x, {.axes = {2, 3}}); }},
    {"concat", [](In o) { return concat({o.x, o.other}, 1); }},
    {"pad", [](In o) { return pad(o.x, {.padding = {1, 1}}); }},
    {"gather", [](In o) { return gather(o.rows, o.picks); }},
    {"upsample", [](In o) { return upsample(o.x, 2, Interpolation::linear); }},
    {"dropout",
     [](In o) {
       Generator generator(1);
       return dropout(o.x, 0.5, generator);
     }},
    {"reorder", [](In o) { return o.x.copy(); }},
};

struct Size {
  const char* name;
  int64_t channels;
  int64_t side;
  int threads;
};

struct Caching {
  const char* name;
  CacheLimits limits;
};

/// The reference is slow, and each case is measured many times.
const NDArray& expected_result(const Family& family, const Size& size, const Operands& operands) {
  static NamedArrays known;
  NDArray& expected = known[std::string(family.name) + "/" + size.name];
  const Scope reference({.backend = Backend::reference});
  if (!expected.defined()) expected = family.run(operands);
  return expected;
}

void measure(benchmark::State& state, const Family& family, const Size& size, Backend backend,
             const CacheLimits& limits) {
  static std::map<int64_t, Operands> made;
  const Operands& operands = made.try_emplace(size.side, size.channels, size.side).first->second;
  const Scope scope({.backend = backend, .threads = size.threads});
  const NDArray result = family.run(operands);
  const CallReport report = last_call();
  if (report.backend != backend) return state.SkipWithMessage(report.refusals.at(0).reason);
  state.SetLabel(report.implementation);

  const CacheLimits usual = cache_limits();
  set_cache_limits(limits);
  for ([[maybe_unused]] auto turn : state) family.run(operands);
  const NDArray last = family.run(operands);
  set_cache_limits(usual);

  const NDArray& expected = expected_result(family, size, operands);
  if (benchmarks::verify(state, result, expected)) benchmarks::verify(state, last, expected);
}

bool register_all() {
  const std::array<Size, 2> sizes = {{{"small", 16, 4, 1}, {"large", 64, 56, 0}}};
  const std::array<Caching, 3> cachings = {{{"cached", {}},
                                            {"uncached", {.bytes = 0}},
                                            {"both_uncached", {.bytes = 0, .onednn_entries = 0}}}};
  for (const Family& family : families) {
    for (const Size& size : sizes) {
      for (const Backend backend : {Backend::onednn, Backend::native}) {
        for (const Caching& caching : cachings) {
          const std::string name = std::string(family.name) + "/" + size.name + "/" +
                                   std::string(to_string(backend)) + "/" + caching.name;
          benchmark::RegisterBenchmark(name, measure, family, size, backend, caching.limits)
              ->UseRealTime()
              ->Unit(benchmark::kMicrosecond);
        }
      }
    }
  }
  return true;
}

const bool registered = register_all();

}  // namespace
}  // namespace tenon
