// Rounds floats to the block formats that Tenon writes.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/blocks/formats.hpp"
#include "core/elements.hpp"

namespace tenon {
namespace {

/// The nearest integer to a number below 2^22, in a form that compilers vectorise.
float nearest_whole(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

/// Clips to [0, top] without a branch, for the same reason.
float nearest_code(float steps, float top) {
  const float whole = nearest_whole(steps);
  return (std::fabs(whole) - std::fabs(whole - top) + top) / 2;
}

/// 0 for a scale too small to invert, whose values all round to zero.
float inverse_of(float scale) { return std::fabs(scale) > 0x1p-126F ? 1 / scale : 0; }

/// The first of the values that is farthest from zero.
float extreme_of(const float* values, int count) {
  return *std::max_element(values, values + count,
                           [](float a, float b) { return std::fabs(a) < std::fabs(b); });
}

void put_factor(uint16_t factor, uint8_t* to) { std::memcpy(to, &factor, sizeof factor); }

template <class Code>
void put_nibbles(const float* values, const Code& code, uint8_t* to) {
  for (int j = 0; j < 16; ++j) to[j] = code(values[j]) | code(values[j + 16]) << 4;
}

}  // namespace

// These two round as GGUF's own writers do, so that the bytes are the same.

void write_q8_0(const float* values, uint8_t* block) {
  const float scale = std::fabs(extreme_of(values, 32)) / 127;
  const float inverse = inverse_of(scale);
  put_factor(float_to_f16(scale), block);
  for (int j = 0; j < 32; ++j) {
    const float steps = values[j] * inverse;
    // Just under a half, so that only a half or more carries.
    block[2 + j] = static_cast<int>(steps + std::copysign(0x1.fffffep-2F, steps));
  }
}

void write_q4_0(const float* values, uint8_t* block) {
  const float scale = extreme_of(values, 32) / -8;
  const float inverse = inverse_of(scale);
  put_factor(float_to_f16(scale), block);
  const auto code = [&](float value) {
    return std::min(static_cast<int>(value * inverse + 8.5F), 15);
  };
  put_nibbles(values, code, block + 2);
}

// The zero point lies in the lower half of the codes, and a negative factor mirrors it. It tries
// the factors and zero points around those that span the values, and keeps the least squared error.
void write_q4_z(const float* values, uint8_t* block) {
  constexpr int factors = 6;
  constexpr int zeros = 8;
  constexpr int trials = factors * zeros;
  const auto [least, most] = std::minmax_element(values, values + 32);
  const float low = std::min(*least, 0.0F);
  const float high = std::max(*most, 0.0F);
  const uint16_t sign = -low > high ? 0x8000 : 0;
  const float middle = std::fabs(low + high) / 2;
  const int spanning = float_to_f16((high - low) / 15) / 32;

  std::array<uint16_t, trials> factor{};
  std::array<float, trials> scale{};
  std::array<float, trials> inverse{};
  std::array<float, trials> zero{};
  for (int f = 0; f < factors; ++f) {
    const int upper = std::clamp(spanning + f - 4, 0, 0x7BFF / 32) * 32;
    const float centring = 7.5F - middle * inverse_of(f16_to_float(upper + 16));
    const int first = static_cast<int>(nearest_code(4 * centring - 3.5F, 32 - zeros));
    for (int z = 0; z < zeros; ++z) {
      const int trial = f * zeros + z;
      factor[trial] = sign | upper | (first + z);
      scale[trial] = f16_to_float(factor[trial]);
      inverse[trial] = inverse_of(scale[trial]);
      zero[trial] = static_cast<float>(first + z) / 4;
    }
  }
  std::array<float, trials> error{};
  for (int j = 0; j < 32; ++j) {
    for (int t = 0; t < trials; ++t) {
      const float code = nearest_code(values[j] * inverse[t] + zero[t], 15);
      const float miss = (code - zero[t]) * scale[t] - values[j];
      error[t] += miss * miss;
    }
  }
  const auto best = std::ranges::min_element(error) - error.begin();
  put_factor(factor[best], block);
  const auto code = [&](float value) {
    return static_cast<int>(nearest_code(value * inverse[best] + zero[best], 15));
  };
  put_nibbles(values, code, block + 2);
}

void write_q6_k(const float* values, uint8_t* block) {
  std::array<float, 16> scales{};
  for (int64_t g = 0; g < 16; ++g) scales[g] = extreme_of(values + 16 * g, 16) / -32;
  const float least = std::fabs(extreme_of(scales.data(), 16)) / 127;
  // Rounded up, since it is often a denormal with few digits.
  uint16_t factor = float_to_f16(least);
  if (f16_to_float(factor) < least) ++factor;
  const float unit = f16_to_float(factor);
  std::fill_n(block, 192, 0);
  put_factor(factor, block + 208);
  for (int g = 0; g < 16; ++g) {
    // Rounded away from zero, so that the group's extreme stays within its codes.
    const float multiple = std::copysign(
        std::min(std::ceil(std::fabs(scales[g]) * inverse_of(unit)), 127.0F), scales[g]);
    block[192 + g] = static_cast<int>(multiple);
    const float inverse = inverse_of(unit * multiple);
    for (int j = 16 * g; j < 16 * g + 16; ++j) {
      const auto code = static_cast<int>(nearest_code(values[j] * inverse + 32, 63));
      const int half = j / 128;
      block[64 * half + j % 64] |= (code & 15) << j % 128 / 64 * 4;
      block[128 + 32 * half + j % 32] |= code >> 4 << j % 128 / 32 * 2;
    }
  }
}

}  // namespace tenon
