// Linear layers and matrix products in f32 that keep no packed operand. Each panel of the right one
// is packed just before its use, while the tiles of the previous panel have fetched it from memory.

#include <algorithm>

#include "backends/native/matmul/panels.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/shapes.hpp"
#include "ops/linear.hpp"
#include "ops/matmul.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// A batch of products, cut into blocks of the result. A block takes its terms a stretch at a time,
/// so that its part of the left operand stays in the second cache for all its panels, and that of
/// the next stretch can arrive beside it.
class PanelSchedule {
 public:
  PanelSchedule(const MatmulOperands& operands, const Call& call)
      : batch_(operands.batch),
        a_(operands.matrices[0]),
        b_(operands.matrices[1]),
        y_(operands.matrices[2]),
        threads_(threads_for(call, 1.0 * call.outputs[0].size() * a_.columns)),
        stretch_(round_up(ceil_div(a_.columns, ceil_div(a_.columns, most_terms)), 16)) {
    decline_unless(a_.columns <= 1 << 18, "would drift in a sum of ", a_.columns, " terms");
    const int64_t most_rows =
        cpu().cache_share(0.5) / (std::max<int64_t>(stretch_, 128) * int64_t{sizeof(float)});
    row_blocks_ = ceil_div(y_.rows, std::max(most_rows, 8 * panel_tile_rows));
    column_blocks_ = ceil_div(y_.columns, most_columns);
    while (tasks() < 4 * threads_ && tasks() % threads_ != 0 && cut_further()) continue;
    // The terms of a tile would all fall into a few sets of the caches.
    packs_left_ = a_.column_stride != 1 && a_.column_stride % 512 == 0 && y_.columns > width_;
  }

  size_t scratch_bytes() const { return threads_ * thread_floats() * sizeof(float); }

  /// With an activation, the buffers are those of a layer.
  void run(const Buffers& buffers, const Activation* activation) const {
    Tasks all(tasks(), threads_);
    parallel(threads_, [&](int thread, int /*team*/) {
      float* const scratch = static_cast<float*>(buffers.scratch) + thread * thread_floats();
      while (const std::optional<int64_t> task = all.next(thread)) {
        const int64_t next = std::clamp<int64_t>(all.after(*task, thread), 0, tasks() - 1);
        run_block(buffers, activation, block_of(buffers, *task), block_of(buffers, next), scratch);
      }
    });
  }

 private:
  /// With these a tile's start and end cost a few percent, and so does reading the left operand.
  static constexpr int64_t most_terms = 256;
  static constexpr int64_t most_columns = 512;

  int64_t tasks() const { return batch_.product() * row_blocks_ * column_blocks_; }
  int64_t tiles() const { return ceil_div(y_.rows, panel_tile_rows); }
  int64_t panels() const { return ceil_div(y_.columns, width_); }
  /// An odd number of cache lines.
  int64_t left_stride() const { return stretch_ | 16; }
  int64_t thread_floats() const {
    const int64_t rows = ceil_div(tiles(), row_blocks_) * panel_tile_rows;
    return panels_size(stretch_, width_) + (packs_left_ ? rows * left_stride() : 0);
  }

  /// Columns are cut sooner than rows, since each block of rows packs the same panels.
  bool cut_further() {
    const bool are_wide = 4 * y_.columns / column_blocks_ > y_.rows / row_blocks_;
    const bool cuts_rows = row_blocks_ < tiles();
    if (column_blocks_ < panels() && (!cuts_rows || (are_wide && 2 * column_blocks_ < panels())))
      ++column_blocks_;
    else if (cuts_rows)
      ++row_blocks_;
    else
      return false;
    return true;
  }

  static Share part_of(int64_t size, int64_t unit, int64_t part, int64_t parts) {
    const int64_t units = ceil_div(size, unit);
    return {units * part / parts * unit, std::min(size, units * (part + 1) / parts * unit)};
  }

  struct Block {
    Share rows;
    Share columns;
    // Each from the block's first row and column on.
    Operand<float> a;
    Operand<float> b;
    float* y;
  };

  Block block_of(const Buffers& buffers, int64_t task) const {
    const Dims item = index_at(task / column_blocks_ / row_blocks_, batch_);
    const Share rows =
        part_of(y_.rows, panel_tile_rows, task / column_blocks_ % row_blocks_, row_blocks_);
    const Share columns = part_of(y_.columns, width_, task % column_blocks_, column_blocks_);
    const auto operand = [&](size_t input, const Matrices& matrices) {
      return Operand<float>{buffers.in(input) + offset_of(item, matrices.batch_strides),
                            matrices.row_stride, matrices.column_stride};
    };
    float* const y = buffers.out() + offset_of(item, y_.batch_strides);
    return {rows, columns, operand(0, a_).from(rows.begin, 0),
            operand(1, b_).from(0, columns.begin), y + rows.begin * y_.row_stride + columns.begin};
  }

  int64_t terms_from(int64_t term) const { return std::min(stretch_, a_.columns - term); }
  int64_t columns_from(const Block& block, int64_t column) const {
    return std::min(width_, length(block.columns) - column);
  }
  Lookahead panel_at(const Block& block, int64_t term, int64_t column) const {
    return {block.b.from(term, column), terms_from(term), columns_from(block, column)};
  }

  void run_block(const Buffers& buffers, const Activation* activation, const Block& block,
                 const Block& next_block, float* scratch) const {
    const int64_t rows = length(block.rows);
    const float* const bias = activation != nullptr ? buffers.in(2) : nullptr;
    for (int64_t term = 0; term < a_.columns; term += stretch_) {
      const int64_t terms = terms_from(term);
      Operand<float> left = block.a.from(0, term);
      if (packs_left_) {
        float* const packed = scratch + panels_size(stretch_, width_);
        pack_rows(left, rows, terms, packed, left_stride());
        left = {packed, left_stride()};
      }
      const int64_t next_term = term + terms < a_.columns ? term + terms : 0;
      const Block& next = next_term > 0 ? block : next_block;
      Lookahead next_left(next.a.from(0, next_term), length(next.rows), terms_from(next_term));
      for (int64_t column = 0; column < length(block.columns); column += width_) {
        const GemmSize size{rows, columns_from(block, column), terms};
        pack_panels(block.b.from(term, column), terms, size.columns, scratch);
        PanelProduct product{size, left, scratch, terms, block.y + column, y_.row_stride};
        if (term > 0) {
          product.addend = product.y;
          product.addend_stride = product.y_stride;
        } else if (bias != nullptr) {
          product.addend = bias + block.columns.begin + column;
        }
        const bool is_last = column + width_ >= length(block.columns);
        product.ahead = {
            is_last ? panel_at(next, next_term, 0) : panel_at(block, term, column + width_),
            next_left};
        next_left = multiply_panels(product);
      }
    }
    if (activation == nullptr) return;
    const void* const without_bias[] = {nullptr, nullptr, nullptr, buffers.inputs[3]};
    finish_layer({without_bias, buffers.outputs, nullptr}, *activation, y_.columns, block.rows,
                 block.columns);
  }

  Shape batch_;
  Matrices a_;
  Matrices b_;
  Matrices y_;
  int threads_;
  int64_t stretch_;
  int64_t width_ = panel_columns();
  int64_t row_blocks_;
  int64_t column_blocks_;
  bool packs_left_;
};

Kernel panel_kernel(const MatmulOperands& operands, const Call& call,
                    std::optional<Activation> activation) {
  const PanelSchedule schedule(operands, call);
  Kernel kernel = call.row_major_kernel("panel_product");
  kernel.scratch_bytes = schedule.scratch_bytes();
  kernel.run = [=](const Buffers& buffers) {
    schedule.run(buffers, activation ? &*activation : nullptr);
  };
  return kernel;
}

Kernel prepare_panel_matmul(const Matmul& op, const Call& call) {
  call.require_floats();
  const MatmulOperands operands = op.geometry(call.inputs).operands(call.inputs, call.outputs[0]);
  Kernel kernel = panel_kernel(operands, call, std::nullopt);
  kernel.inputs[0].desc = operands.descs[0];
  kernel.inputs[1].desc = operands.descs[1];
  kernel.outputs[0].desc = operands.descs[2];
  return kernel;
}

Kernel prepare_panel_linear(const Linear& op, const Call& call) {
  call.require_floats();
  const Desc& given = call.inputs[1];
  const bool as_given = !given.layout.is_blocked() && matrix_of(given).suits_gemm();
  const Desc weight = as_given ? given : Desc(given.shape, given.dtype);
  const Matrices right = matrix_of(weight).transposed();
  const int64_t rows = call.outputs[0].size() / right.columns;
  const Matrices left{rows, right.rows, right.rows, 1, {}};
  const Matrices result{rows, right.columns, right.columns, 1, {}};
  Kernel kernel = panel_kernel({.matrices = {left, right, result}}, call, op.activation);
  kernel.inputs[1].desc = weight;
  return kernel;
}

}  // namespace

void implement_panel_products(Registry& registry) {
  registry.implement(Backend::native, prepare_panel_linear, "panels");
  registry.implement(Backend::native, prepare_panel_matmul, "panels");
}

}  // namespace tenon::native
