#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

namespace detail {
struct GeneratorAccess;
}  // namespace detail

/// A stream of random numbers that depends on its seed alone, not on threads or backends.
///
/// Each random array or operator call takes one draw. The seed and the number of draws are the
/// whole state.
class TENON_API Generator {
 public:
  explicit Generator(uint64_t seed = 0, uint64_t draws = 0) : seed_(seed), draws_(draws) {}
  Generator(const Generator& other) : Generator(other.seed_, other.draws_) {}
  Generator& operator=(const Generator& other) {
    if (this == &other) return *this;
    seed_ = other.seed_;
    draws_ = other.draws_;
    return *this;
  }
  ~Generator() = default;

  uint64_t seed() const { return seed_; }
  uint64_t draws() const { return draws_; }

  /// The next 64 random bits.
  uint64_t draw();

 private:
  friend struct detail::GeneratorAccess;

  uint64_t seed_;
  uint64_t draws_;
  /// Tells a compiled step that draws from this very object whether it still lives.
  std::shared_ptr<Generator*> identity_;
};

/// The next draw as an i64 of rank 0, which is the input `draw` of operators such as "dropout". A
/// compiled function takes another in each run.
TENON_API NDArray draw_key(Generator& generator);

/// An array of `shape` from the standard normal distribution.
TENON_API NDArray randn(const Shape& shape, Generator& generator, DType dtype = DType::f32);
TENON_API NDArray randn(const Shape& shape, uint64_t seed, DType dtype = DType::f32);

/// An array of `shape`, uniform in [0, 1).
TENON_API NDArray rand(const Shape& shape, Generator& generator, DType dtype = DType::f32);
TENON_API NDArray rand(const Shape& shape, uint64_t seed, DType dtype = DType::f32);

/// An array of `shape` with integers uniform in [low, high).
TENON_API NDArray randint(const Shape& shape, int64_t low, int64_t high, Generator& generator,
                          DType dtype = DType::i64);
TENON_API NDArray randint(const Shape& shape, int64_t low, int64_t high, uint64_t seed,
                          DType dtype = DType::i64);

/// The i64 vector 0 ... count - 1 in random order.
TENON_API NDArray randperm(int64_t count, Generator& generator);
TENON_API NDArray randperm(int64_t count, uint64_t seed);

}  // namespace tenon
