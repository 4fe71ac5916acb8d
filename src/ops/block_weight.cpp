#include "ops/block_weight.hpp"

#include <algorithm>
#include <bit>

#include "ops/checks.hpp"

namespace tenon {
namespace {

Desc desc_of_values(const Values& values) {
  return values ? Desc(values.shape, values.dtype) : Desc();
}

/// The elements if they are of T's kind, floating or not; else none.
template <class T>
std::vector<T> narrowed_elements(const Values& values) {
  if (!values || values.is_real() != std::is_floating_point_v<T>) return {};
  std::vector<T> elements(values.size);
  for (int64_t i = 0; i < values.size; ++i) elements[i] = static_cast<T>(values.number(i));
  return elements;
}

}  // namespace

BlockGeometry::BlockGeometry(BlockFormat how, const Desc& data, const Desc& scales,
                             const Desc& zeros)
    : format(how), traits(&traits_of(how)), dtype(data.dtype) {
  const size_t rank = has_scales_apart() ? 3 : 2;
  require_rank(data, "the weight", rank, rank);
  rows = data.shape[0];
  terms = data.shape[1];
  row_bytes = data.shape.slice(1).product() * static_cast<int64_t>(size_of(dtype));
  require(has_scales_apart() || (!scales && !zeros), "a weight in ", traits->name,
          " takes no scales or zero_points");
  if (is_dense()) {
    require_narrow_float(data, "a dense weight");
    return;
  }
  require(dtype == DType::u8, "a weight in ", traits->name, " must be u8, but is ", dtype);
  if (!has_scales_apart()) {
    require(row_bytes % traits->bytes == 0, "a block of ", traits->name, " has ", traits->bytes,
            " bytes, but a row of the weight ", data.shape, " is no multiple of that");
    block = traits->values;
    terms = row_bytes / traits->bytes * block;
    return;
  }
  block = checked_multiply(data.shape[2], 8 / traits->bits);
  require(block >= 16 && std::has_single_bit(static_cast<uint64_t>(block)),
          "a block must have 16, 32, 64 ... values, but those of the weight ", data.shape, " have ",
          block);
  terms = checked_multiply(data.shape[1], block);
  require(static_cast<bool>(scales), "a weight in ", traits->name, " needs scales");
  require_narrow_float(scales, "scales");
  require_shape(scales, "scales", {rows, blocks()});
  if (!zeros) return;
  zero_points = zeros.dtype == DType::u8 ? ZeroPoints::packed : ZeroPoints::floats;
  if (zero_points == ZeroPoints::floats) require_narrow_float(zeros, "zero_points that are not u8");
  const int64_t per_element = zero_points == ZeroPoints::packed ? 8 / traits->bits : 1;
  require_shape(zeros, "zero_points", {rows, ceil_div(blocks(), per_element)});
}

float BlockGeometry::zero_point(const void* zeros, int64_t row, int64_t index) const {
  if (zero_points == ZeroPoints::none) return static_cast<float>(traits->middle_code());
  if (zero_points == ZeroPoints::floats)
    return static_cast<const float*>(zeros)[row * blocks() + index];
  const int64_t stride = ceil_div(blocks(), 8 / traits->bits);
  return packed_code(static_cast<const uint8_t*>(zeros) + row * stride, index);
}

void BlockGeometry::read_row(const BlockArrays& arrays, int64_t row, float* values) const {
  const uint8_t* const bytes = arrays.data + row * row_bytes;
  BlockFields fields{};
  for (int64_t index = 0; index < blocks(); ++index, values += block) {
    if (has_scales_apart()) {
      const float scale = arrays.scales[row * blocks() + index];
      const float zero = zero_point(arrays.zero_points, row, index);
      for (int64_t j = 0; j < block; ++j)
        values[j] = scale * (static_cast<float>(packed_code(bytes, index * block + j)) - zero);
      continue;
    }
    traits->read(bytes + index * traits->bytes, fields);
    for (int first = 0; first < block; first += traits->group) {
      const auto [scale, offset] = scale_of(*traits, fields, first / traits->group);
      for (int j = first; j < first + traits->group; ++j)
        values[j] = static_cast<float>(double{scale} * fields.codes[j] + offset);
    }
  }
}

WeightRows::WeightRows(BlockFormat format, const Values& data, const Values& scales,
                       const Values& zeros)
    : geometry_(format, desc_of_values(data), desc_of_values(scales), desc_of_values(zeros)),
      data_(data),
      bytes_(narrowed_elements<uint8_t>(data)),
      scales_(narrowed_elements<float>(scales)),
      packed_zeros_(narrowed_elements<uint8_t>(zeros)),
      zeros_(narrowed_elements<float>(zeros)) {}

std::vector<float> WeightRows::operator[](int64_t row) const {
  std::vector<float> values(geometry_.terms);
  if (geometry_.is_dense()) {
    std::copy_n(data_.as<double>() + row * geometry_.terms, geometry_.terms, values.begin());
  } else {
    const void* zeros = zeros_.empty() ? static_cast<const void*>(packed_zeros_.data())
                                       : static_cast<const void*>(zeros_.data());
    geometry_.read_row({bytes_.data(), scales_.data(), zeros}, row, values.data());
  }
  return values;
}

Shape shape_of(const BlockWeight& weight) {
  const auto desc = [](const NDArray& array) {
    return array.defined() ? Desc(array.shape(), array.dtype()) : Desc();
  };
  require(weight.data.defined(), "shape_of: the weight has no data");
  const BlockGeometry geometry(weight.format, desc(weight.data), desc(weight.scales),
                               desc(weight.zero_points));
  return {geometry.rows, geometry.terms};
}

}  // namespace tenon
