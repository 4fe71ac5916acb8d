#pragma once

#include "core/blocks/formats.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

constexpr NameList names_of(BlockFormat /*unused*/) {
  return "dense q4_0 q4_1 q5_0 q5_1 q8_0 q4_k q5_k q6_k q4_z bits4 bits8";
}

/// The arrays of a weight in blocks, row-major. Scales, and zero points that are floats, are f32.
struct BlockArrays {
  const uint8_t* data;
  const float* scales;
  const void* zero_points;
};

/// The sizes of such a weight.
struct BlockGeometry {
  enum class ZeroPoints : uint8_t { none, packed, floats };

  /// Makes every check of the three arrays.
  BlockGeometry(BlockFormat how, const Desc& data, const Desc& scales, const Desc& zeros);

  bool is_dense() const { return format == BlockFormat::dense; }
  bool has_scales_apart() const { return traits->scaling == Scaling::kept_apart; }
  int64_t blocks() const { return terms / block; }

  /// For bits4 and bits8: value `index` of those that are packed from `bytes` on.
  uint8_t packed_code(const uint8_t* bytes, int64_t index) const {
    return traits->bits == 8 ? bytes[index] : bytes[index / 2] >> index % 2 * 4 & 15;
  }
  float zero_point(const void* zeros, int64_t row, int64_t index) const;

  /// Writes the `terms` values of a row, unless the weight is dense.
  void read_row(const BlockArrays& arrays, int64_t row, float* values) const;

  BlockFormat format;
  const BlockTraits* traits;
  DType dtype;
  int64_t rows;
  int64_t terms;      ///< Of a row, up to the end of its last block.
  int64_t block = 1;  ///< In values.
  int64_t row_bytes;
  ZeroPoints zero_points = ZeroPoints::none;
};

/// For reference kernels: the rows of a weight in any format.
class WeightRows {
 public:
  WeightRows(BlockFormat format, const Values& data, const Values& scales, const Values& zeros);

  const BlockGeometry& geometry() const { return geometry_; }
  std::vector<float> operator[](int64_t row) const;

 private:
  BlockGeometry geometry_;
  const Values& data_;
  std::vector<uint8_t> bytes_;
  std::vector<float> scales_;
  std::vector<uint8_t> packed_zeros_;
  std::vector<float> zeros_;
};

}  // namespace tenon
