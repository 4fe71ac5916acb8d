#include "tenon/random.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/array.hpp"
#include "core/draws.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/random_bits.hpp"
#include "core/settings.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

constexpr int64_t stretch = 256;

thread_local DrawTracer* draw_tracer = nullptr;

/// Writes the values at `count` positions from `first` on, for a key that is one draw.
template <class Value>
using Fill = FunctionRef<void(uint64_t key, int64_t first, int64_t count, Value* values)>;

template <class Value>
void write_values(const RandomElements& target, Fill<Value> fill) {
  parallel_for(target.count, grain_for(32), [&](int64_t begin, int64_t end) {
    Value values[stretch];
    for (int64_t first = begin; first < end; first += stretch) {
      const int64_t count = std::min(stretch, end - first);
      fill(target.key, first, count, values);
      with_element_type(target.dtype, [&]<class T>() {
        for (int64_t i = 0; i < count; ++i)
          static_cast<T*>(target.data)[first + i] = convert<T>(values[i]);
      });
    }
  });
}

NDArray generate(const Shape& shape, DType dtype, Generator& generator,
                 FunctionRef<void(const RandomElements&)> write) {
  NDArray array = empty(shape, dtype);
  const ThreadGuard threads(active_settings().threads);
  write({generator.draw(), array.size(), dtype, elements_of(array).data});
  return array;
}

NDArray next_key(Generator& generator, bool is_always_anew) {
  NDArray traced =
      draw_tracer != nullptr ? draw_tracer->trace_key(generator, is_always_anew) : NDArray();
  if (traced.defined()) return traced;
  const uint64_t draw = generator.draw();
  return from_bytes(&draw, sizeof draw, {}, DType::i64);
}

NDArray generate_reals(const Shape& shape, DType dtype, Generator& generator, bool are_normal) {
  if (draw_tracer != nullptr) {
    NDArray traced = draw_tracer->trace_numbers(generator, are_normal, shape, dtype);
    if (traced.defined()) return traced;
  }
  return generate(shape, dtype, generator, [&](const RandomElements& target) {
    are_normal ? write_normal(target) : write_uniform(target, dtype);
  });
}

// The C library's logarithm and cosine take most of a normal number's time, and do not vectorise.
// These series have no branches, and agree with them to the rounding of a double.

/// The sum over k of `coefficient(k)` times x to the k.
template <int Terms, class Coefficient>
double series(double x, Coefficient /*coefficient*/) {
  static constexpr auto table = [] {
    std::array<double, Terms> values{};
    for (int k = 0; k < Terms; ++k) values[k] = Coefficient()(k);
    return values;
  }();
  double sum = 0;
  for (int k = Terms; k-- > 0;) sum = sum * x + table[k];
  return sum;
}

/// For x from 2^-53 to 1. It splits x into a power of two and a factor within sqrt(2) of 1.
double logarithm(double x) {
  constexpr auto one = std::bit_cast<uint64_t>(1.0);
  const auto bits = std::bit_cast<uint64_t>(x);
  const uint64_t biased = (bits + one - std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2)) >> 52;
  const auto factor = std::bit_cast<double>(bits + one - (biased << 52));
  const double power =
      std::bit_cast<double>(std::bit_cast<uint64_t>(0x1p52) | biased) - (0x1p52 + 1023);
  const double s = (factor - 1) / (factor + 1);
  return power * std::numbers::ln2 + s * series<11>(s * s, [](int k) { return 2.0 / (2 * k + 1); });
}

/// For 0 to 1 turns, as the sine of an angle within a quarter turn of 0.
double cosine_of_turns(double turns) {
  const double angle = 2 * std::numbers::pi * (std::fabs(turns - 0.5) - 0.25);
  return angle * series<11>(-angle * angle, [](int k) {
           double factorial = 1;
           for (int n = 2; n <= 2 * k + 1; ++n) factorial *= n;
           return 1 / factorial;
         });
}

/// The method of Box and Muller.
[[gnu::flatten]] void fill_normal(uint64_t key, int64_t first, int64_t count, double* values) {
  double turns[stretch];
  for (int64_t i = 0; i < count; ++i) {
    values[i] = 1 - unit_interval(random_bits(key, 2 * (first + i)));
    turns[i] = unit_interval(random_bits(key, 2 * (first + i) + 1));
  }
  for (int64_t i = 0; i < count; ++i) values[i] = std::sqrt(-2 * logarithm(values[i]));
  for (int64_t i = 0; i < count; ++i) values[i] *= cosine_of_turns(turns[i]);
}

#if defined(__x86_64__)
/// Twice as fast, and with the same bits, since it does not fuse products.
[[gnu::flatten, gnu::target("avx2")]] void fill_normal_avx2(uint64_t key, int64_t first,
                                                            int64_t count, double* values) {
  fill_normal(key, first, count, values);
}
#endif

uint64_t below(uint64_t bound, uint64_t bits) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(bits) * bound) >> 64);
}

bool holds(DType dtype, int64_t value) {
  return with_element_type(
      dtype, [&]<class T>() { return convert<AnyInteger>(convert<T>(value)) == value; });
}

}  // namespace

void write_normal(const RandomElements& target) {
  write_values<double>(target, [](auto... given) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return fill_normal_avx2(given...);
#endif
    fill_normal(given...);
  });
}

void write_uniform(const RandomElements& target, DType coarsest) {
  // Multiples of this step are exact in the dtype, so none rounds up to 1.
  const double step = epsilon_of(coarsest) / 2;
  const int dropped_bits = 64 + std::ilogb(step);
  write_values<double>(target, [=](uint64_t key, int64_t first, int64_t count, double* values) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = step * static_cast<int64_t>(random_bits(key, first + i) >> dropped_bits);
  });
}

DrawTracer::DrawTracer() : previous_(std::exchange(draw_tracer, this)) {}

DrawTracer::~DrawTracer() { draw_tracer = previous_; }

uint64_t Generator::draw() {
  if (draw_tracer != nullptr) draw_tracer->note_draw(*this);
  return random_bits(random_bits(seed_, 0), draws_++);
}

NDArray draw_key(Generator& generator) { return next_key(generator, true); }

NDArray with_draw(Generator& generator, FunctionRef<NDArray(const NDArray& key)> call) {
  const Generator before = generator;
  try {
    return call(next_key(generator, false));
  } catch (...) {
    generator = before;
    throw;
  }
}

NDArray randn(const Shape& shape, Generator& generator, DType dtype) {
  require(is_floating(dtype), "randn: needs a floating dtype, not ", dtype);
  return generate_reals(shape, dtype, generator, true);
}

NDArray randn(const Shape& shape, uint64_t seed, DType dtype) {
  Generator generator(seed);
  return randn(shape, generator, dtype);
}

NDArray rand(const Shape& shape, Generator& generator, DType dtype) {
  require(is_floating(dtype), "rand: needs a floating dtype, not ", dtype);
  return generate_reals(shape, dtype, generator, false);
}

NDArray rand(const Shape& shape, uint64_t seed, DType dtype) {
  Generator generator(seed);
  return rand(shape, generator, dtype);
}

NDArray randint(const Shape& shape, int64_t low, int64_t high, Generator& generator, DType dtype) {
  require(low < high, "randint: low ", low, " must be less than high ", high);
  require(holds(dtype, low) && holds(dtype, high - 1), "randint: ", dtype, " cannot hold [", low,
          ", ", high, ")");
  const uint64_t choices = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const auto fill = [=](uint64_t key, int64_t first, int64_t count, int64_t* values) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<int64_t>(low + below(choices, random_bits(key, first + i)));
  };
  return generate(shape, dtype, generator,
                  [&](const RandomElements& target) { write_values<int64_t>(target, fill); });
}

NDArray randint(const Shape& shape, int64_t low, int64_t high, uint64_t seed, DType dtype) {
  Generator generator(seed);
  return randint(shape, low, high, generator, dtype);
}

NDArray randperm(int64_t count, Generator& generator) {
  NDArray array = empty({count}, DType::i64);
  auto* const values = static_cast<int64_t*>(elements_of(array).data);
  std::iota(values, values + count, int64_t{0});
  const uint64_t key = generator.draw();
  for (int64_t i = count - 1; i > 0; --i) {
    std::swap(values[i], values[below(i + 1, random_bits(key, i))]);
  }
  return array;
}

NDArray randperm(int64_t count, uint64_t seed) {
  Generator generator(seed);
  return randperm(count, generator);
}

}  // namespace tenon
