// The products that a BLAS lacks or is slow to start: those of integers, of a vector and a matrix
// of halves, and of few terms. The right operand is read as it lies, with no packing.

#include <algorithm>

#include "backends/native/matmul/gemm.hpp"
#include "core/strided_loop.hpp"
#include "ops/matmul.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/matmul/thin.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// y = a times b, of elements T. Integers are unsigned, so that they wrap.
template <class T>
struct ThinProduct {
  /// Of the sums.
  using Lane = std::conditional_t<sizeof(T) == 1, uint16_t, hn::TFromD<TagOf<T>>>;
  static constexpr int64_t width = lanes_of<Lane>;

  static HWY_INLINE VecOf<Lane> repeated(T value) {
    if constexpr (std::is_same_v<T, Float16>) {
      T copies[width];
      std::fill_n(copies, width, value);
      return load(copies);
    } else {
      return all<Lane>(convert<Lane>(value));
    }
  }

  /// For a b whose rows are consecutive. It reads a few of them side by side, each in order.
  template <int Rows>
  HWY_INLINE void by_rows(int64_t row) const {
    constexpr int64_t room = 1024;
    constexpr int64_t depth = Rows == 1 ? 8 : 16;
    Lane kept[Rows][room];
    for (int64_t column = 0; column < size.columns; column += room) {
      for (int64_t first = 0; first < size.terms; first += depth) {
        const int64_t end = std::min(first + depth, size.terms);
        const auto add = [&]<class B>(int64_t at, B block) HWY_ATTR {
          RegisterTile<Rows, B::vectors, Lane> tile([&](int i, int v) HWY_ATTR {
            return first == 0 ? all<Lane>(0) : load(kept[i] + at + v * width);
          });
          for (int64_t k = first; k < end; ++k) {
            tile.add([&](int i) HWY_ATTR { return repeated(*a.from(row + i, k).data); },
                     [&](int v) HWY_ATTR {
                       return block.load(b.data + k * b.row_stride + column + at, v);
                     });
          }
          tile.each([&](int i, int v, auto sum) HWY_ATTR {
            if (end < size.terms)
              store(sum, kept[i] + at + v * width);
            else
              block.store(sum, y + (row + i) * y_stride + column + at, v);
          });
        };
        for_vectors<Lane, Rows == 1 ? 4 : 2>(std::min(room, size.columns - column), add);
      }
    }
  }

  /// For consecutive terms in both operands. The lanes hold terms, and are added up last.
  HWY_INLINE void four_dots(int64_t row, int64_t column) const {
    RegisterTile<1, 4, Lane> tile;
    for_vectors<Lane>(size.terms, [&](int64_t k, auto block) HWY_ATTR {
      tile.add([&](int) HWY_ATTR { return block.load(a.data + row * a.row_stride + k); },
               [&](int i)
                   HWY_ATTR { return block.load(b.data + (column + i) * b.column_stride + k); });
    });
    tile.each([&](int, int i, auto sum) HWY_ATTR {
      y[row * y_stride + column + i] = convert<T>(hn::ReduceSum(TagOf<Lane>(), sum));
    });
  }

  /// Floats are added in stretches, and those in f64, so that a long sum does not drift.
  HWY_INLINE void one_dot(int64_t row, int64_t column) const {
    constexpr int64_t stretch = 4096;
    std::conditional_t<std::is_integral_v<T>, Lane, double> total = 0;
    for (int64_t first = 0; first < size.terms; first += stretch) {
      const T* const left = a.data + row * a.row_stride + first;
      const T* const right = b.data + column * b.column_stride + first;
      LaneSums<Lane> sums;
      for_vectors<Lane, 4>(
          std::min(stretch, size.terms - first), [&](int64_t k, auto block) HWY_ATTR {
            for (int v = 0; v < block.vectors; ++v)
              sums.add_product(v, block.load(left + k, v), block.load(right + k, v));
          });
      total += sums.total();
    }
    y[row * y_stride + column] = convert<T>(total);
  }

  HWY_INLINE void compute(bool has_dots) const {
    int64_t row = 0;
    for (; !has_dots && row + 4 <= size.rows; row += 4) by_rows<4>(row);
    for (; !has_dots && row < size.rows; ++row) by_rows<1>(row);
    for (; row < size.rows; ++row) {
      int64_t column = 0;
      for (; column + 4 <= size.columns; column += 4) four_dots(row, column);
      for (; column < size.columns; ++column) one_dot(row, column);
    }
  }

  GemmSize size;
  Operand<T> a;
  Operand<T> b;
  T* y;
  int64_t y_stride;
};

/// One block of each of some products. The batch's operands are y, a and b.
template <class T>
HWY_FLATTEN void multiply_thin(const std::array<Matrices, 3>& matrices, const StridedLoop& batch,
                               Share items, const GemmBlock& block, const void* const* in,
                               void* out) {
  const auto& [a, b, y] = matrices;
  const bool has_dots = (b.columns > 1 && b.column_stride != 1) ||
                        (block.size.terms > 1 && b.row_stride == 1 && a.column_stride == 1);
  const ThinProduct<T> first{
      block.size,
      Operand<T>{static_cast<const T*>(in[0]), a.row_stride, a.column_stride}.from(block.row, 0),
      Operand<T>{static_cast<const T*>(in[1]), b.row_stride, b.column_stride}.from(0, block.column),
      static_cast<T*>(out) + block.row * y.row_stride + block.column, y.row_stride};
  const StridedLoop::Offsets steps = batch.steps();
  batch.for_runs(items.begin, items.end,
                 [&](const StridedLoop::Offsets& at, int64_t count) HWY_ATTR {
                   ThinProduct<T> product = first;
                   for (int64_t i = 0; i < count; ++i) {
                     product.y = first.y + at[0] + i * steps[0];
                     product.a.data = first.a.data + at[1] + i * steps[1];
                     product.b.data = first.b.data + at[2] + i * steps[2];
                     product.compute(has_dots);
                   }
                 });
}

auto* thin_loop(DType dtype) {
  switch (dtype) {
    case DType::f32: return multiply_thin<float>;
    case DType::f64: return multiply_thin<double>;
    case DType::bf16: return multiply_thin<BFloat16>;
    case DType::f16: return multiply_thin<Float16>;
    case DType::i32:
    case DType::u32: return multiply_thin<uint32_t>;
    case DType::i64:
    case DType::u64: return multiply_thin<uint64_t>;
    default: return multiply_thin<uint8_t>;
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(thin_loop);

Kernel prepare_thin(const Matmul& /*op*/, const Call& call) {
  const MatmulGeometry sizes = Matmul::geometry(call.inputs);
  // Partial vectors of narrow elements are slow to load, so those of tiny products are widened.
  const bool is_tiny = 1.0 * sizes.rows * sizes.terms * sizes.columns <= tiny_product;
  const DType given = call.inputs[0].dtype;
  const DType dtype = size_of(given) >= 4 ? given
                      : !is_tiny          ? loop_dtype(given)
                      : is_half(given)    ? DType::f32
                                          : DType::i32;
  Descs in = call.inputs;
  for (Desc& input : in) {
    if (dtype != given) input = Desc(input.shape, dtype);
  }
  const Desc y(call.outputs[0].shape, dtype);
  MatmulOperands operands = sizes.operands(in, y);
  auto& [a, b, product] = operands.matrices;
  decline_unless(!is_half(dtype) || product.rows == 1 || product.columns == 1,
                 "multiplies halves only by a vector");

  // A column is computed as the row that its transpose is, so the vector is always on the left.
  const bool swaps = product.columns == 1 && product.rows > 1;
  const bool lacks_terms = swaps ? b.row_stride != 1 : a.column_stride != 1;
  const bool needs_dots = swaps ? a.row_stride != 1 : b.columns > 1 && b.column_stride != 1;
  const bool is_one_dot = product.rows * product.columns == 1 && b.row_stride == 1 && !lacks_terms;
  decline_unless(!is_floating(dtype) || is_one_dot || sizes.terms <= 1 << 14,
                 "its sums would drift");
  if (needs_dots && lacks_terms) {
    in[swaps ? 1 : 0] = Desc(in[swaps ? 1 : 0].shape, dtype);
    operands = sizes.operands(in, y);
  }
  if (swaps) operands.matrices = {b.transposed(), a.transposed(), product.transposed()};

  Kernel kernel = call.row_major_kernel("thin_product");
  for (size_t i = 0; i < 2; ++i) kernel.inputs[i].desc = operands.descs[i];
  kernel.outputs[0].desc = y;
  const StridedLoop batch(operands.batch,
                          {product.batch_strides, a.batch_strides, b.batch_strides});
  const GemmSize size{product.rows, product.columns, sizes.terms};
  constexpr double per_product = 64;
  const int threads = threads_for(call, batch.size() * (size.multiply_adds() + per_product));
  kernel.run = [=, matrices = operands.matrices,
                loop = HWY_DYNAMIC_DISPATCH(thin_loop)(dtype)](const Buffers& buffers) {
    const void* const inputs[] = {buffers.inputs[swaps ? 1 : 0], buffers.inputs[swaps ? 0 : 1]};
    const bool splits_batch = batch.size() >= 4 * threads;
    for_each_part(threads, [&](int part) {
      loop(matrices, batch,
           splits_batch ? share_of(batch.size(), part, threads) : Share{0, batch.size()},
           splits_batch ? GemmBlock{0, 0, size} : block_of(size, part, threads), inputs,
           buffers.outputs[0]);
    });
  };
  return kernel;
}

}  // namespace

void implement_thin_products(Registry& registry) {
  registry.implement(Backend::native, prepare_thin, "thin");
}

}  // namespace tenon::native
#endif
