// Attention as two of oneDNN's products for each block of queries, for the sake of AMX. The scores
// between them are f32, and the native backend turns them into weights.
//
// Rounding those to bf16 would cost a result that cancels all of its digits. So each weight is the
// sum of two bf16 numbers, and the second product has a row for either part.

#include "ops/attention.hpp"

#include <bit>

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/sums.hpp"
#include "core/buffer.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon::onednn {
namespace {

constexpr int64_t block_queries = 64;

std::shared_ptr<const Primitive> plain_product(const Desc& a, const Desc& b, const Desc& y) {
  const dnnl::matmul::primitive_desc descriptor(engine(), describe(a), describe(b), describe(y),
                                                default_attributes());
  return std::make_shared<const Primitive>(
      descriptor, std::vector<Primitive::Argument>{{DNNL_ARG_SRC, descriptor.src_desc()},
                                                   {DNNL_ARG_WEIGHTS, descriptor.weights_desc()},
                                                   {DNNL_ARG_DST, descriptor.dst_desc()}});
}

int64_t parts_of_weight(DType dtype) { return dtype == DType::f32 ? 1 : 2; }

/// Moves what bf16 cannot hold to `rests`. Both arrays are padded to whole cache lines.
void split_weights(float* __restrict weights, float* __restrict rests, int64_t count) {
  constexpr int64_t line = buffer_alignment / sizeof(float);
  for (int64_t first = 0; first < count; first += line) {
    for (int64_t i = 0; i < line; ++i) {
      const float whole = weights[first + i];
      const auto most = std::bit_cast<float>((std::bit_cast<uint32_t>(whole) + 0x8000) >> 16 << 16);
      weights[first + i] = most;
      rests[first + i] = whole - most;
    }
  }
}

/// The products for blocks of some number of queries.
struct QueryBlock {
  QueryBlock(const AttentionGeometry& sizes, int64_t rows, DType dtype) {
    const Shape keys{sizes.key_size, sizes.keys};
    scores =
        plain_product({{rows, sizes.key_size}, dtype}, {keys, dtype, Layout::ordered(keys, {1, 0})},
                      {{rows, sizes.keys}, DType::f32});
    const int64_t parts = rows * parts_of_weight(dtype);
    results = plain_product({{parts, sizes.keys}, dtype}, {{sizes.keys, sizes.value_size}, dtype},
                            {{parts, sizes.value_size}, DType::f32});
  }

  std::shared_ptr<const Primitive> scores;
  std::shared_ptr<const Primitive> results;
};

Conversion narrowing(int64_t count, DType dtype, const ActiveSettings& settings) {
  return plan_conversion({{count}, DType::f32}, {{count}, dtype}, settings);
}

/// On row-major arrays. Each thread runs primitives of one thread.
class BlockedAttention {
 public:
  BlockedAttention(const ScoreRule& rule, DType dtype, const ActiveSettings& settings)
      : rule_(rule),
        dtype_(dtype),
        rows_(std::min(block_queries, rule.sizes.queries)),
        blocks_(ceil_div(rule.sizes.queries, rows_)),
        whole_(rule.sizes, rows_, dtype),
        last_(rule.sizes, rule.sizes.queries - (blocks_ - 1) * rows_, dtype),
        narrow_weights_(narrowing(rule.sizes.keys, dtype, settings)),
        narrow_result_(narrowing(rule.sizes.value_size, dtype, settings)),
        row_bytes_(round_up(rule.sizes.keys * sizeof(float), buffer_alignment)),
        sum_bytes_(round_up(2 * rows_ * rule.sizes.value_size * sizeof(float), buffer_alignment)) {
    for (const auto& primitive : {whole_.scores, whole_.results, last_.scores, last_.results}) {
      primitive_bytes_ = std::max(primitive_bytes_, primitive->scratch_bytes());
      held_bytes += primitive->held_bytes();
    }
  }

  const std::string& name() const { return whole_.scores->name(); }
  int64_t tasks() const { return rule_.sizes.batch * rule_.sizes.heads * blocks_; }
  /// For one thread.
  size_t scratch_bytes() const {
    return (2 * rows_ + 2) * row_bytes_ + sum_bytes_ + round_up(primitive_bytes_, buffer_alignment);
  }

  void operator()(const Buffers& buffers, int64_t task, std::byte* scratch) const {
    const AttentionGeometry& sizes = rule_.sizes;
    const int64_t head = task / blocks_;
    const int64_t first = task % blocks_ * rows_;
    const int64_t query = head * sizes.queries + first;
    const int64_t key = head / sizes.group() * sizes.keys;
    const QueryBlock& block = task % blocks_ + 1 < blocks_ ? whole_ : last_;
    auto* const row = reinterpret_cast<float*>(scratch);
    auto* const rests = reinterpret_cast<float*>(scratch + row_bytes_);
    auto* const products = reinterpret_cast<float*>(scratch + 2 * row_bytes_);
    void* const weights = scratch + (rows_ + 2) * row_bytes_;
    auto* const sums = reinterpret_cast<float*>(scratch + (2 * rows_ + 2) * row_bytes_);
    void* const own = scratch + (2 * rows_ + 2) * row_bytes_ + sum_bytes_;
    const int64_t rows = std::min(rows_, sizes.queries - first);
    const int64_t parts = parts_of_weight(dtype_);

    const void* const scoring[] = {advanced(buffers.inputs[0], query * sizes.key_size, dtype_),
                                   advanced(buffers.inputs[1], key * sizes.key_size, dtype_),
                                   products};
    block.scores->run(scoring, own);
    for (int64_t i = 0; i < rows; ++i) {
      weigh_(rule_, buffers.inputs[3], {head / sizes.heads, head % sizes.heads, first + i},
             products + i * sizes.keys, row);
      if (parts == 2) {
        split_weights(row, rests, sizes.keys);
        narrow_weights_(rests, advanced(weights, (2 * i + 1) * sizes.keys, dtype_));
      }
      narrow_weights_(row, advanced(weights, parts * i * sizes.keys, dtype_));
    }
    const int64_t width = sizes.value_size;
    void* const results = advanced(buffers.outputs[0], query * width, dtype_);
    const void* const summing[] = {weights, advanced(buffers.inputs[2], key * width, dtype_),
                                   parts == 2 ? sums : results};
    block.results->run(summing, own);
    for (int64_t i = 0; parts == 2 && i < rows; ++i) {
      float* const sum = sums + 2 * i * width;
      for (int64_t k = 0; k < width; ++k) sum[k] += sum[width + k];
      narrow_result_(sum, advanced(results, i * width, dtype_));
    }
  }

  size_t held_bytes = 0;

 private:
  ScoreRule rule_;
  DType dtype_;
  int64_t rows_;
  int64_t blocks_;
  QueryBlock whole_;
  QueryBlock last_;
  Conversion narrow_weights_;
  Conversion narrow_result_;
  int64_t row_bytes_;
  int64_t sum_bytes_;
  size_t primitive_bytes_ = 0;
  decltype(BackendHooks::weigh_scores) weigh_ = Registry::instance().hooks.weigh_scores;
};

Kernel prepare_attention(const Attention& op, const Call& call) {
  const DType dtype = call.inputs[0].dtype;
  decline_unless(dtype == DType::f32 || (dtype == DType::bf16 && cpu().amx),
                 "takes f32, and bf16 with AMX");
  decline_unless(op.dropout == 0, "has no dropout");
  const AttentionGeometry sizes = op.geometry(call.inputs);
  require_short_sums(sizes.keys, dtype, {1 << 15, 1 << 17});
  Kernel kernel = call.row_major_kernel({});
  Desc& mask = kernel.inputs[3].desc;
  if (mask && is_floating(mask.dtype)) mask.dtype = DType::f32;
  // The two parts of a weight would make NaN of an infinite value.
  kernel.inputs[2].needs_finite = parts_of_weight(dtype) > 1 && !call.relaxed_nan;
  const int threads = one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 2);

  ActiveSettings alone = call.settings;
  alone.backend = Backend::native;
  alone.threads = 1;
  const ThreadGuard one_thread(1);
  const BlockedAttention attend({sizes, {&mask, 1}}, dtype, alone);
  kernel.name = text("blocks of ", attend.name());
  kernel.held_bytes = attend.held_bytes;
  kernel.scratch_bytes = threads * attend.scratch_bytes();
  kernel.run = [attend, threads](const Buffers& buffers) {
    parallel(threads, [&](int thread, int team) {
      const ThreadGuard serial(1);
      auto* const scratch =
          static_cast<std::byte*>(buffers.scratch) + thread * attend.scratch_bytes();
      const Share tasks = share_of(attend.tasks(), thread, team);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) attend(buffers, task, scratch);
    });
  };
  return kernel;
}

}  // namespace

void implement_attention(Registry& registry) { implement<Attention, prepare_attention>(registry); }

}  // namespace tenon::onednn
