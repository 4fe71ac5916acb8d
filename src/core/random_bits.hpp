#pragma once

#include <cstdint>

#include "tenon/dtype.hpp"

namespace tenon {

/// The 64 random bits at `index` of the stream `key`, which is a Generator's draw (SplitMix64).
constexpr uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Maps random bits to [0, 1).
constexpr double unit_interval(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

/// Where the numbers of one draw go.
struct RandomElements {
  uint64_t key;
  int64_t count;
  DType dtype;
  void* data;
};

/// These two use the available threads. Uniform numbers are below 1 even once rounded to
/// `coarsest`.
void write_normal(const RandomElements& target);
void write_uniform(const RandomElements& target, DType coarsest);

}  // namespace tenon
