#include "core/blocks/formats.hpp"

#include <cstring>

#include "core/elements.hpp"
#include "core/errors.hpp"

namespace tenon {
namespace {

template <class T>
T take_field(const uint8_t*& block) {
  T field;
  std::memcpy(&field, block, sizeof field);
  block += sizeof field;
  return field;
}

/// Byte j holds codes j and j + `count`.
void spread_nibbles(const uint8_t* bytes, int count, uint8_t* codes) {
  for (int j = 0; j < count; ++j) {
    codes[j] = bytes[j] & 15;
    codes[j + count] = bytes[j] >> 4;
  }
}

template <int Bits, bool HasBase>
void read_small_block(const uint8_t* block, BlockFields& fields) {
  fields.factor = take_field<uint16_t>(block);
  if (HasBase) fields.base = take_field<uint16_t>(block);
  const uint32_t fifth_bits = Bits == 5 ? take_field<uint32_t>(block) : 0;
  spread_nibbles(block, 16, fields.codes.data());
  for (int j = 0; Bits == 5 && j < 32; ++j) fields.codes[j] |= (fifth_bits >> j & 1) << 4;
}

void read_q8_0(const uint8_t* block, BlockFields& fields) {
  fields.factor = take_field<uint16_t>(block);
  for (int j = 0; j < 32; ++j) fields.codes[j] = block[j] ^ 0x80;
}

template <int Bits>
void read_large_block(const uint8_t* block, BlockFields& fields) {
  fields.factor = take_field<uint16_t>(block);
  fields.base = take_field<uint16_t>(block);
  // Six bits each. The last four groups keep their top two in the spare bits of the first four.
  const auto packed = take_field<std::array<uint8_t, 12>>(block);
  for (int g = 0; g < 4; ++g) {
    fields.group_factors[g] = static_cast<int8_t>(packed[g] & 63);
    fields.group_bases[g] = static_cast<int8_t>(packed[g + 4] & 63);
    fields.group_factors[g + 4] = static_cast<int8_t>((packed[g + 8] & 15) | packed[g] >> 6 << 4);
    fields.group_bases[g + 4] = static_cast<int8_t>(packed[g + 8] >> 4 | packed[g + 4] >> 6 << 4);
  }
  const uint8_t* const nibbles = block + (Bits == 5 ? 32 : 0);
  for (int64_t at = 0; at < 128; at += 32) spread_nibbles(nibbles + at, 32, &fields.codes[2 * at]);
  for (int g = 0; Bits == 5 && g < 8; ++g) {
    for (int j = 0; j < 32; ++j) fields.codes[32 * g + j] |= (block[j] >> g & 1) << 4;
  }
}

void read_q6_k(const uint8_t* block, BlockFields& fields) {
  for (int64_t half = 0; half < 2; ++half) {
    uint8_t* const codes = &fields.codes[128 * half];
    spread_nibbles(block + 64 * half, 64, codes);
    const uint8_t* const high = block + 128 + 32 * half;
    for (int part = 0; part < 4; ++part) {
      for (int j = 0; j < 32; ++j) codes[32 * part + j] |= (high[j] >> 2 * part & 3) << 4;
    }
  }
  block += 192;
  fields.group_factors = take_field<std::array<int8_t, 16>>(block);
  fields.factor = take_field<uint16_t>(block);
}

constexpr float largest_f16 = 65504;

constexpr BlockTraits block_formats[] = {
    {"dense", Scaling::none, 0},
    {"q4_0", Scaling::centred, 4, 32, 32, 18, read_small_block<4, false>, write_q4_0,
     8 * largest_f16},
    {"q4_1", Scaling::shifted, 4, 32, 32, 20, read_small_block<4, true>},
    {"q5_0", Scaling::centred, 5, 32, 32, 22, read_small_block<5, false>},
    {"q5_1", Scaling::shifted, 5, 32, 32, 24, read_small_block<5, true>},
    {"q8_0", Scaling::centred, 8, 32, 32, 34, read_q8_0, write_q8_0, 127 * largest_f16},
    {"q4_k", Scaling::groups_shifted, 4, 32, 256, 144, read_large_block<4>},
    {"q5_k", Scaling::groups_shifted, 5, 32, 256, 176, read_large_block<5>},
    {"q6_k", Scaling::groups_centred, 6, 16, 256, 210, read_q6_k, write_q6_k, 2048 * largest_f16},
    {"q4_z", Scaling::zero_in_factor, 4, 32, 32, 18, read_small_block<4, false>, write_q4_z,
     7 * largest_f16},
    {"bits4", Scaling::kept_apart, 4},
    {"bits8", Scaling::kept_apart, 8},
};

}  // namespace

const BlockTraits& traits_of(BlockFormat format) {
  const auto index = static_cast<size_t>(format);
  require(index < std::size(block_formats), "there is no block format number ", index);
  return block_formats[index];
}

GroupScale scale_of(const BlockTraits& traits, const BlockFields& fields, int group) {
  float scale = f16_to_float(fields.factor);
  if (traits.has_group_factors()) scale *= static_cast<float>(fields.group_factors[group]);
  switch (traits.scaling) {
    case Scaling::shifted: return {scale, f16_to_float(fields.base)};
    case Scaling::groups_shifted:
      return {scale, -f16_to_float(fields.base) * static_cast<float>(fields.group_bases[group])};
    case Scaling::zero_in_factor:
      return {scale, scale * -0.25F * static_cast<float>(fields.factor & zero_bits_of_factor)};
    default: return {scale, scale * static_cast<float>(-traits.middle_code())};
  }
}

std::string_view to_string(BlockFormat format) { return traits_of(format).name; }

BlockSize block_size(BlockFormat format) {
  return {traits_of(format).values, traits_of(format).bytes};
}

}  // namespace tenon
