// The gradients of attention. A task packs one head's keys and values, and takes a block of queries
// at a time: it computes their weights again, for the keys that they see, and from those all three
// gradients. Those of key and value add up in the task's own memory, so no two threads share a sum.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/native/attention/problem.hpp"
#include "backends/native/matmul/long_gemm.hpp"
#include "backends/native/matmul/panels.hpp"
#include "backends/native/simd/finite.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/attention/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Turns the gradients of a query's weights into `scale` times those of its scores, and applies the
/// `factors` of dropout, if given, to the weights. Gives whether all of them are finite.
template <class T>
HWY_FLATTEN bool differentiate_row(int64_t keys, T scale, const T* factors, T* weights,
                                   T* gradients) {
  VecOf<T> products = all<T>(0);
  for_vectors<T>(keys, [&](int64_t j, int64_t count) HWY_ATTR {
    VecOf<T> gradient = load(gradients + j, count);
    if (factors != nullptr) gradient = gradient * load(factors + j, count);
    store(gradient, gradients + j);
    products = hn::MulAdd(load(weights + j), gradient, products);
  });
  const VecOf<T> mean = hn::SumOfLanes(TagOf<T>(), products);
  for (int64_t j = 0; j < keys; j += lanes_of<T>) {
    const VecOf<T> weight = load(weights + j);
    store(weight * (load(gradients + j) - mean) * all<T>(scale), gradients + j);
    if (factors != nullptr) store(weight * load(factors + j), weights + j);
  }
  return std::isfinite(hn::GetLane(mean));
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace backward {
namespace {

/// Whole tiles as rows of a product, and whole vectors as the keys that the causal rule leaves.
constexpr int64_t block_queries = 48;

template <class T>
auto* row_loop() {
  HWY_EXPORT_T(loops, differentiate_row<T>);
  return HWY_DYNAMIC_POINTER_T(loops);
}

/// The right side of several products: packed for the tile if it has `panels`, else for the BLAS.
template <class T>
struct Factor {
  Factor(Operand<T> given, int64_t rows, int64_t columns, T* room)
      : matrix(given), terms(rows), width(columns), panels(room) {
    if constexpr (std::is_same_v<T, float>) {
      if (panels != nullptr) pack_panels(matrix, terms, width, panels);
    }
  }

  /// It may say no of one that is not packed.
  bool is_finite() const {
    const int64_t count = terms * round_up(width, panel_columns());
    return panels != nullptr && std::isfinite(largest_of_run(panels, count, DType::f32));
  }

  /// y = or += a times its first terms and columns.
  void multiply(const GemmSize& size, Operand<T> a, T* y, int64_t stride,
                Into into = Into::overwrite) const {
    if constexpr (std::is_same_v<T, float>) {
      const float* const addend = into == Into::add ? y : nullptr;
      if (panels != nullptr) {
        multiply_panels({size, a, panels, terms, y, stride, addend, stride});
        return;
      }
    }
    if (into == Into::add) return gemm(size, a, matrix, y, stride, into);
    long_gemm(size, a, matrix, y, size.rows > 1 ? stride : size.columns);
  }

  Operand<T> matrix;
  int64_t terms;
  int64_t width;
  T* panels;
};

/// What is known of a call before it runs. Scratch is counted in elements.
struct Schedule : AttentionProblem {
  Schedule(const AttentionGeometry& geometry, const Call& call, Kernel& kernel)
      : AttentionProblem(geometry, call, kernel, 4),
        // Beyond that the sum over keys needs `long_gemm`.
        on_tile(dtype == DType::f32 && sizes.keys <= 1 << 18),
        writes_scores(call.outputs.size() > 3 && call.wanted[3]),
        rows(std::min(block_queries, sizes.queries)),
        blocks(ceil_div(sizes.queries, rows)),
        // An odd number of cache lines spreads the rows over all of the cache's sets.
        stride(round_up(sizes.keys, 16) | 16),
        sums_size(round_up(sizes.keys * (sizes.key_size + sizes.value_size), 16)) {
    for (size_t i = 0; i < kernel.outputs.size(); ++i) kernel.outputs[i].skipped = !call.wanted[i];
    for (size_t i = 0; i < results.size(); ++i) {
      // A gradient lies as its array does, so that the way back to a projection is a view.
      Desc& desc = kernel.outputs[i].desc;
      const Desc dense = desc.with(kernel.inputs[i + 1].desc.dense_layout());
      if (call.given[i] && has_rows(call.outputs[i]))
        desc = call.outputs[i];
      else if (has_rows(dense))
        desc = dense;
      results[i] = {desc, desc.shape};
    }
    if (!on_tile) {
      require_blas_sizes({stride, sizes.key_size, sizes.value_size, query.row, key.row, value.row,
                          y.row, results[0].row});
    }
    if (heads() < 4 * threads) {
      parts = std::min({threads / std::gcd<int64_t>(heads(), threads),
                        ceil_div(4 * threads, heads()), sizes.group() * blocks});
    }
    threads = static_cast<int>(std::min<int64_t>(threads, heads() * parts));
    const auto reserve = [&](int64_t size) {
      return std::exchange(thread_size, thread_size + size);
    };
    const auto reserve_panels = [&](int64_t terms, int64_t columns) {
      return reserve(on_tile ? panels_size(terms, columns) : 0);
    };
    at = {.key_columns = reserve_panels(sizes.key_size, sizes.keys),
          .value_columns = reserve_panels(sizes.value_size, sizes.keys),
          .key_rows = reserve_panels(sizes.keys, sizes.key_size),
          .query_rows = reserve_panels(rows, sizes.key_size),
          .dy_rows = reserve_panels(rows, sizes.value_size),
          .weights = reserve(rows * stride),
          .gradients = reserve(rows * stride),
          .slopes = reserve(stride),
          .ones = reserve(stride),
          .factors = reserve(stride)};
  }

  /// Those of key and value, in all of the batch.
  int64_t heads() const { return sizes.batch * sizes.key_heads; }
  int64_t scratch_size() const {
    return threads * thread_size + (parts > 1 ? heads() * parts : threads) * sums_size;
  }

  bool on_tile;
  bool writes_scores;
  int64_t rows;
  int64_t blocks;
  int64_t stride;     ///< Of a block's scores.
  int64_t sums_size;  ///< The gradients of one head's keys, and then of its values.
  /// With few heads, the blocks of each are dealt out to this many tasks.
  int64_t parts = 1;
  int64_t thread_size = 0;
  std::array<HeadStrides, 3> results;
  struct {
    int64_t key_columns, value_columns, key_rows, query_rows, dy_rows;
    int64_t weights, gradients, slopes, ones, factors;
  } at{};
};

/// One head of key and value, on one thread.
template <class T>
class Head {
 public:
  Head(const Schedule& plan, const Buffers& buffers, int64_t number, T* scratch, T* sums)
      : plan_(plan),
        buffers_(buffers),
        scratch_(scratch),
        sums_(sums),
        batch_(number / sizes_.key_heads),
        head_(number % sizes_.key_heads) {
    std::fill_n(sums, plan.sums_size, T{0});
    if (sizes_.dropout > 0) std::fill_n(scratch + plan.at.ones, plan.stride, T{1});
  }

  /// `block` counts through the query heads that share this one.
  void add_block(int64_t block) const {
    const int64_t head = head_ * sizes_.group() + block / plan_.blocks;
    const int64_t first = block % plan_.blocks * plan_.rows;
    const int64_t rows = std::min(plan_.rows, sizes_.queries - first);
    const Factor<T> query(input(1, plan_.query, head, first), rows, sizes_.key_size,
                          room(plan_.at.query_rows));
    const Factor<T> dy(input(0, plan_.y, head, first), rows, sizes_.value_size,
                       room(plan_.at.dy_rows));
    T* const weights = scratch_ + plan_.at.weights;
    T* const gradients = scratch_ + plan_.at.gradients;
    const int64_t stride = plan_.stride;

    int64_t keys = std::max<int64_t>(sizes_.visible_keys(first + rows - 1), 1);
    if (keys < sizes_.keys && !(may_skip_ && query.is_finite() && dy.is_finite()))
      keys = sizes_.keys;
    for (;; keys = sizes_.keys) {
      key_columns_.multiply({rows, keys, sizes_.key_size}, query.matrix, weights, stride);
      value_columns_.multiply({rows, keys, sizes_.value_size}, dy.matrix, gradients, stride);
      bool is_finite = true;
      Dims index{batch_, head, first};
      for (int64_t row = 0; row < rows; ++row, ++index[2])
        is_finite &= differentiate(index, keys, weights + row * stride, gradients + row * stride);
      if (is_finite || keys == sizes_.keys) break;
    }

    if (T* const to = buffers_.out<T>(0)) {
      key_rows_.multiply({rows, sizes_.key_size, keys}, {gradients, stride},
                         to + plan_.results[0].offset(batch_, head, first), plan_.results[0].row);
    }
    if (buffers_.out<T>(1) != nullptr) {
      query.multiply({keys, sizes_.key_size, rows}, {gradients, 1, stride}, sums_, sizes_.key_size,
                     Into::add);
    }
    if (buffers_.out<T>(2) != nullptr) {
      dy.multiply({keys, sizes_.value_size, rows}, {weights, 1, stride},
                  sums_ + sizes_.keys * sizes_.key_size, sizes_.value_size, Into::add);
    }
  }

 private:
  T* room(int64_t at) const { return plan_.on_tile ? scratch_ + at : nullptr; }

  Operand<T> input(size_t index, const HeadStrides& strides, int64_t head, int64_t row = 0) const {
    return {buffers_.in<T>(index) + strides.offset(batch_, head, row), strides.row};
  }

  /// From one query's dot products and the gradients of its weights, to the weights that met the
  /// values and the gradients of the dot products. Gives whether they are finite.
  bool differentiate(const Dims& index, int64_t keys, T* weights, T* gradients) const {
    T* const slopes = scratch_ + plan_.at.slopes;
    weigh_products<T>(plan_, buffers_.inputs + 4, index, keys, weights, weights, slopes);
    const int64_t position = sizes_.first_score(index[0], index[1], index[2]);
    T* const factors = sizes_.dropout > 0 ? scratch_ + plan_.at.factors : nullptr;
    if (factors != nullptr) drop_(kept_, scratch_ + plan_.at.ones, factors, keys, position, 1);
    const auto scale = static_cast<T>(sizes_.scale);
    const bool is_finite =
        differentiate_row_(keys, plan_.writes_scores ? T{1} : scale, factors, weights, gradients);
    T* of_scores = plan_.writes_scores ? buffers_.out<T>(3) + position : nullptr;
    for (size_t i = plan_.mask_count; i-- > 0;) {
      const auto& [strides, is_bool] = plan_.masks[i];
      if (!is_bool && of_scores != nullptr)
        std::copy_n(gradients, keys, std::exchange(of_scores, nullptr));
      // A score of minus infinity has a weight of zero, and so no gradient anyway.
      if (!is_bool || !std::isfinite(sizes_.hidden_score)) continue;
      const uint8_t* const shown =
          buffers_.in<uint8_t>(4 + i) + strides.offset(index[0], index[1], index[2]);
      for (int64_t j = 0; j < keys; ++j)
        gradients[j] = shown[j * strides.column] ? gradients[j] : 0;
    }
    for (int64_t j = 0; plan_.writes_scores && j < keys; ++j) gradients[j] *= scale;
    for (int64_t j = 0; sizes_.soft_cap > 0 && j < keys; ++j) gradients[j] *= slopes[j];
    return is_finite;
  }

  const Schedule& plan_;
  const AttentionGeometry& sizes_ = plan_.sizes;
  const Buffers& buffers_;
  T* scratch_;
  T* sums_;
  int64_t batch_;
  int64_t head_;
  Factor<T> key_columns_{input(2, plan_.key, head_).transposed(), sizes_.key_size, sizes_.keys,
                         room(plan_.at.key_columns)};
  Factor<T> value_columns_{input(3, plan_.value, head_).transposed(), sizes_.value_size,
                           sizes_.keys, room(plan_.at.value_columns)};
  Factor<T> key_rows_{input(2, plan_.key, head_), sizes_.keys, sizes_.key_size,
                      room(plan_.at.key_rows)};
  /// Keys that the causal rule hides from a whole block are left out, unless a NaN or an infinity
  /// would get past their weights of zero.
  bool may_skip_ = sizes_.visible_keys(0) < sizes_.keys && !plan_.writes_scores &&
                   key_rows_.is_finite() && value_columns_.is_finite();
  DropoutMask kept_ = plan_.dropout_mask(buffers_);
  DropoutLoop<T> drop_ = dropout_loop<T>();
  decltype(row_loop<T>()) differentiate_row_ = row_loop<T>();
};

/// Adds up the parts of one head in their order, and writes its gradients of key and value.
template <class T>
void write_sums(const Schedule& plan, const Buffers& buffers, int64_t head, T* sums) {
  for (int64_t part = 1; part < plan.parts; ++part) {
    const T* const own = sums + part * plan.sums_size;
    for (int64_t i = 0; i < plan.sums_size; ++i) sums[i] += own[i];
  }
  const AttentionGeometry& sizes = plan.sizes;
  for (const size_t output : {1, 2}) {
    const int64_t size = output == 1 ? sizes.key_size : sizes.value_size;
    const HeadStrides& strides = plan.results[output];
    const int64_t first = strides.offset(head / sizes.key_heads, head % sizes.key_heads);
    for (int64_t key = 0; buffers.out<T>(output) != nullptr && key < sizes.keys; ++key)
      std::copy_n(sums + key * size, size, buffers.out<T>(output) + first + key * strides.row);
    sums += sizes.keys * size;
  }
}

template <class T>
void run(const Schedule& plan, const Buffers& buffers) {
  T* const scratch = static_cast<T*>(buffers.scratch);
  T* const all_sums = scratch + plan.threads * plan.thread_size;
  Tasks tasks(plan.heads() * plan.parts, plan.threads);
  parallel(plan.threads, [&](int thread, int /*team*/) {
    while (const std::optional<int64_t> task = tasks.next(thread)) {
      T* const sums = all_sums + (plan.parts > 1 ? *task : thread) * plan.sums_size;
      const Head<T> head(plan, buffers, *task / plan.parts, scratch + thread * plan.thread_size,
                         sums);
      const int64_t blocks = plan.sizes.group() * plan.blocks;
      for (int64_t block = *task % plan.parts; block < blocks; block += plan.parts)
        head.add_block(block);
      if (plan.parts == 1) write_sums(plan, buffers, *task, sums);
    }
  });
  if (plan.parts == 1) return;
  share_out(plan.threads, plan.heads(), [&](int /*thread*/, Share share) {
    for (int64_t head = share.begin; head < share.end; ++head)
      write_sums(plan, buffers, head, all_sums + head * plan.parts * plan.sums_size);
  });
}

Kernel prepare(const AttentionGeometry& geometry, const Call& call) {
  const DType dtype = call.require_reals();
  Kernel kernel = call.row_major_kernel({});
  const Schedule plan(geometry, call, kernel);
  kernel.name = plan.on_tile ? "tiled_attention" : "blocked_gemm";
  kernel.scratch_bytes = plan.scratch_size() * size_of(dtype);
  kernel.run = [plan, loop = dtype == DType::f64 ? run<double> : run<float>](
                   const Buffers& buffers) { loop(plan, buffers); };
  return kernel;
}

template <class T>
Kernel prepare_for(const T& op, const Call& call) {
  return prepare(op.forward.geometry(DescSpan(call.inputs).subspan(1)), call);
}

}  // namespace
}  // namespace backward

void implement_attention_backward(Registry& registry) {
  registry.implement(Backend::native, backward::prepare_for<AttentionBackward>);
  registry.implement(Backend::native, backward::prepare_for<MaskedAttentionBackward>);
}

}  // namespace tenon::native
#endif
