#pragma once

#include <array>
#include <cstdint>

#include "tenon/block_formats.hpp"

// The table of block formats. In all of them a value is `scale * code + offset`, where the code is
// a small unsigned integer, and a *group* of 16 or 32 values shares the other two.

namespace tenon {

/// One block, with its fields taken apart. A format fills those that it has.
struct BlockFields {
  uint16_t factor;  ///< f16
  uint16_t base;    ///< f16
  std::array<int8_t, 16> group_factors;
  std::array<int8_t, 16> group_bases;
  std::array<uint8_t, 256> codes;
};

/// How a group's scale and offset follow from those fields.
enum class Scaling : uint8_t {
  none,            ///< The weight is dense.
  centred,         ///< factor * (code - the middle code)
  shifted,         ///< factor * code + base
  zero_in_factor,  ///< factor * (code - zero), where the factor's last five bits are 4 * zero
  groups_centred,  ///< factor * group_factor * (code - the middle code)
  groups_shifted,  ///< factor * group_factor * code - base * group_base
  kept_apart,      ///< scale * (code - zero point), from arrays of their own
};

inline constexpr uint16_t zero_bits_of_factor = 31;

struct BlockTraits {
  bool has_base() const {
    return scaling == Scaling::shifted || scaling == Scaling::groups_shifted;
  }
  bool has_group_factors() const { return values > 32; }
  bool has_group_bases() const { return scaling == Scaling::groups_shifted; }
  int middle_code() const { return 1 << (bits - 1); }

  std::string_view name;
  Scaling scaling;
  int bits;  ///< Of a code.
  int group = 0;
  int values = 0;  ///< Of a block; 0 where the arrays' shapes tell.
  int bytes = 0;
  void (*read)(const uint8_t* block, BlockFields& fields) = nullptr;
  /// Rounds finite values of at most `largest`. Null if Tenon only reads the format.
  void (*write)(const float* values, uint8_t* block) = nullptr;
  float largest = 0;
};

const BlockTraits& traits_of(BlockFormat format);

struct GroupScale {
  float scale;
  float offset;
};

GroupScale scale_of(const BlockTraits& traits, const BlockFields& fields, int group);

// The writers, in rounding.cpp.
void write_q4_0(const float* values, uint8_t* block);
void write_q4_z(const float* values, uint8_t* block);
void write_q6_k(const float* values, uint8_t* block);
void write_q8_0(const float* values, uint8_t* block);

}  // namespace tenon
