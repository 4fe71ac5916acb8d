#include "tenon/random.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/array.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/random_bits.hpp"
#include "core/settings.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

/// An array whose element i is `value(key, i)`, where the key is one draw.
template <class Value>
NDArray generate(const Shape& shape, DType dtype, Generator& generator,
                 FunctionRef<Value(uint64_t key, int64_t position)> value) {
  NDArray array = empty(shape, dtype);
  void* const data = elements_of(array).data;
  const uint64_t key = generator.draw();
  const ThreadGuard threads(active_settings().threads);
  parallel_for(array.size(), grain_for(32), [&](int64_t begin, int64_t end) {
    with_element_type(dtype, [&]<class T>() {
      for (int64_t i = begin; i < end; ++i) static_cast<T*>(data)[i] = convert<T>(value(key, i));
    });
  });
  return array;
}

uint64_t below(uint64_t bound, uint64_t bits) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(bits) * bound) >> 64);
}

bool holds(DType dtype, int64_t value) {
  return with_element_type(dtype,
                           [&]<class T>() { return convert<int64_t>(convert<T>(value)) == value; });
}

}  // namespace

uint64_t Generator::draw() { return random_bits(random_bits(seed_, 0), draws_++); }

NDArray randn(const Shape& shape, Generator& generator, DType dtype) {
  require(is_floating(dtype), "randn: needs a floating dtype, not ", dtype);
  return generate<double>(shape, dtype, generator, [](uint64_t key, int64_t i) {
    const double radius = std::sqrt(-2 * std::log(1 - unit_interval(random_bits(key, 2 * i))));
    return radius * std::cos(2 * std::numbers::pi * unit_interval(random_bits(key, 2 * i + 1)));
  });
}

NDArray randn(const Shape& shape, uint64_t seed, DType dtype) {
  Generator generator(seed);
  return randn(shape, generator, dtype);
}

NDArray rand(const Shape& shape, Generator& generator, DType dtype) {
  require(is_floating(dtype), "rand: needs a floating dtype, not ", dtype);
  // Multiples of this step are exact in the dtype, so none rounds up to 1.
  const double step = epsilon_of(dtype) / 2;
  return generate<double>(shape, dtype, generator, [=](uint64_t key, int64_t i) {
    return std::floor(unit_interval(random_bits(key, i)) / step) * step;
  });
}

NDArray rand(const Shape& shape, uint64_t seed, DType dtype) {
  Generator generator(seed);
  return rand(shape, generator, dtype);
}

NDArray randint(const Shape& shape, int64_t low, int64_t high, Generator& generator, DType dtype) {
  require(low < high, "randint: low ", low, " must be less than high ", high);
  require(holds(dtype, low) && holds(dtype, high - 1), "randint: ", dtype, " cannot hold [", low,
          ", ", high, ")");
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return generate<int64_t>(shape, dtype, generator, [=](uint64_t key, int64_t i) {
    return static_cast<int64_t>(low + below(count, random_bits(key, i)));
  });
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
