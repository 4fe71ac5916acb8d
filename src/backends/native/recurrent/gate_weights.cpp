#include "backends/native/recurrent/gate_weights.hpp"

#include <algorithm>

#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// The rows that meet each panel before the next is read; a multiple of every tile's height.
constexpr int64_t band_rows = 96;

}  // namespace

GateWeights::GateWeights(const Desc& weight, int64_t first_width, Way way)
    : shape_(weight.shape), way_(way) {
  require_blas_sizes({2 * shape_[1], shape_[2]});
  for (const Share rows : {Share{0, first_width}, Share{first_width, shape_[1]}}) {
    if (length(rows) == 0) continue;
    Group group{rows.begin, length(rows), shape_[2], packed_per_pass_, {}};
    if (way == Way::from_gates) std::swap(group.columns, group.terms);
    if (weight.dtype == DType::f32) {
      const Shape pixel{1, group.terms, 1, 1};
      const Descs as_images = {{pixel, DType::f32, Layout::channels_last(pixel)},
                               {{group.columns, group.terms, 1, 1}, DType::f32}};
      packed_per_pass_ += group.dense.emplace(Conv{}, as_images).weight_bytes() / sizeof(float);
    }
    groups_.push_back(std::move(group));
  }
}

void GateWeights::describe(KernelInput& weight) const {
  weight.is_weight = true;
  if (packed_per_pass_ == 0) return;
  struct Part {
    int64_t from;
    int64_t to;
    std::shared_ptr<const Packing> packing;
  };
  std::vector<Part> parts;
  Packing packing{Form::of<GateWeights>(way_), shape_[0] * packed_per_pass_ * sizeof(float)};
  for (const Group& group : groups_) {
    KernelInput matrix{{{group.columns, group.terms}, DType::f32}};
    group.dense->describe_weight(matrix, way_ == Way::from_gates);
    packing.form = Form::of<GateWeights>(packing.form, matrix.desc, matrix.packing->form);
    for (int64_t pass = 0; pass < shape_[0]; ++pass) {
      parts.push_back({(pass * shape_[1] + group.first_row) * shape_[2],
                       pass * packed_per_pass_ + group.first_packed, matrix.packing});
    }
  }
  packing.pack = [parts = std::move(parts)](const void* from, void* to) {
    for (const Part& part : parts) {
      part.packing->pack(static_cast<const float*>(from) + part.from,
                         static_cast<float*>(to) + part.to);
    }
  };
  weight.packing = std::make_shared<const Packing>(std::move(packing));
}

void GateWeights::multiply(const Product<float>& product, int part, int parts) const {
  const Group& group = groups_[product.group];
  const direct::Dense& dense = *group.dense;
  const direct::Dense::Operands operands{
      nullptr, product.weight + product.pass * packed_per_pass_ + group.first_packed, product.bias};
  // With few rows, reading the weight takes the time, so each thread reads a part of it.
  const bool by_rows = product.rows >= band_rows / 4 * parts || dense.panels() < parts;
  const Share rows = by_rows ? share_of(product.rows, part, parts) : Share{0, product.rows};
  const Share panels = by_rows ? Share{0, dense.panels()} : share_of(dense.panels(), part, parts);

  const float* pointers[band_rows];
  auto* const staged = reinterpret_cast<std::byte*>(pointers);
  for (int64_t row = rows.begin; row < rows.end; row += band_rows) {
    direct::Dense::Band band{std::min(band_rows, rows.end - row), product.y + row};
    if (product.into == Into::add) band.residual = {band.y.data, band.y.stride};
    dense.stage(product.x + row, band.pixels, staged);
    const int64_t together = direct::panels_together(band.pixels);
    const int64_t turns = ceil_div(length(panels), together);
    const auto panel_at = [&](int64_t turn) {
      return panels.begin + (product.last_panel_first ? turns - 1 - turn : turn) * together;
    };
    for (int64_t turn = 0; turn < turns; ++turn) {
      const int64_t panel = panel_at(turn);
      if (together > 1) {
        dense.multiply_together(operands, band, {panel, std::min(panel + together, panels.end)},
                                staged);
      } else {
        const direct::Upcoming next =
            turn + 1 < turns ? dense.weights_of(operands, panel_at(turn + 1)) : direct::Upcoming{};
        dense.multiply(operands, band, panel, next, staged);
      }
    }
  }
}

void GateWeights::multiply(const Product<double>& product, int part, int parts) const {
  const Group& group = groups_[product.group];
  const Operand<double> rows{
      product.weight + (product.pass * shape_[1] + group.first_row) * shape_[2], shape_[2]};
  const GemmBlock block = block_of({product.rows, group.columns, group.terms}, part, parts);
  double* const y = (product.y + block.row).data + block.column;
  gemm<double>(block.size, {(product.x + block.row).data, product.x.stride},
               (way_ == Way::to_gates ? rows.transposed() : rows).from(0, block.column), y,
               product.y.stride, product.into);
  for (int64_t row = 0; row < block.size.rows && product.bias != nullptr; ++row) {
    for (int64_t i = 0; i < block.size.columns; ++i)
      y[row * product.y.stride + i] += product.bias[block.column + i];
  }
}

}  // namespace tenon::native
