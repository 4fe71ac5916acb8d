// Attention as two of oneDNN's products for each block of queries, for the sake of AMX. The scores
// between them are f32, and the native backend turns them into weights.

#include "ops/attention.hpp"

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

/// The products for blocks of some number of queries.
struct QueryBlock {
  QueryBlock(const AttentionGeometry& sizes, int64_t rows, DType dtype) {
    const Shape keys{sizes.key_size, sizes.keys};
    scores =
        plain_product({{rows, sizes.key_size}, dtype}, {keys, dtype, Layout::ordered(keys, {1, 0})},
                      {{rows, sizes.keys}, DType::f32});
    results = plain_product({{rows, sizes.keys}, dtype}, {{sizes.keys, sizes.value_size}, dtype},
                            {{rows, sizes.value_size}, dtype});
  }

  std::shared_ptr<const Primitive> scores;
  std::shared_ptr<const Primitive> results;
};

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
        narrow_(
            plan_conversion({{rule.sizes.keys}, DType::f32}, {{rule.sizes.keys}, dtype}, settings)),
        row_bytes_(round_up(rule.sizes.keys * sizeof(float), buffer_alignment)) {
    for (const auto& primitive : {whole_.scores, whole_.results, last_.scores, last_.results}) {
      primitive_bytes_ = std::max(primitive_bytes_, primitive->scratch_bytes());
      held_bytes += primitive->held_bytes();
    }
  }

  const std::string& name() const { return whole_.scores->name(); }
  int64_t tasks() const { return rule_.sizes.batch * rule_.sizes.heads * blocks_; }
  /// For one thread.
  size_t scratch_bytes() const {
    return (2 * rows_ + 1) * row_bytes_ + round_up(primitive_bytes_, buffer_alignment);
  }

  void operator()(const Buffers& buffers, int64_t task, std::byte* scratch) const {
    const AttentionGeometry& sizes = rule_.sizes;
    const int64_t head = task / blocks_;
    const int64_t first = task % blocks_ * rows_;
    const int64_t query = head * sizes.queries + first;
    const int64_t key = head / sizes.group() * sizes.keys;
    const QueryBlock& block = task % blocks_ + 1 < blocks_ ? whole_ : last_;
    auto* const row = reinterpret_cast<float*>(scratch);
    auto* const products = reinterpret_cast<float*>(scratch + row_bytes_);
    void* const weights = scratch + (rows_ + 1) * row_bytes_;
    void* const own = scratch + (2 * rows_ + 1) * row_bytes_;

    const void* const scoring[] = {advanced(buffers.inputs[0], query * sizes.key_size, dtype_),
                                   advanced(buffers.inputs[1], key * sizes.key_size, dtype_),
                                   products};
    block.scores->run(scoring, own);
    for (int64_t i = 0; i < std::min(rows_, sizes.queries - first); ++i) {
      weigh_(rule_, buffers.inputs[3], {head / sizes.heads, head % sizes.heads, first + i},
             products + i * sizes.keys, row);
      narrow_(row, advanced(weights, i * sizes.keys, dtype_));
    }
    const void* const summing[] = {weights,
                                   advanced(buffers.inputs[2], key * sizes.value_size, dtype_),
                                   advanced(buffers.outputs[0], query * sizes.value_size, dtype_)};
    block.results->run(summing, own);
  }

  size_t held_bytes = 0;

 private:
  ScoreRule rule_;
  DType dtype_;
  int64_t rows_;
  int64_t blocks_;
  QueryBlock whole_;
  QueryBlock last_;
  Conversion narrow_;
  int64_t row_bytes_;
  size_t primitive_bytes_ = 0;
  decltype(BackendHooks::weigh_scores) weigh_ = Registry::instance().hooks.weigh_scores;
};

Kernel prepare_attention(const Attention& op, const Call& call) {
  const DType dtype = call.inputs[0].dtype;
  decline_unless(dtype == DType::f32 || (dtype == DType::bf16 && cpu().amx),
                 "takes f32, and bf16 with AMX");
  const AttentionGeometry sizes = op.geometry(call.inputs);
  require_short_sums(sizes.keys, dtype, {1 << 15, 1 << 17});
  Kernel kernel = call.row_major_kernel({});
  Desc& mask = kernel.inputs[3].desc;
  if (mask && is_floating(mask.dtype)) mask.dtype = DType::f32;
  const int threads = one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 2);

  ActiveSettings alone = call.settings;
  alone.backend = Backend::native;
  alone.threads = 1;
  const ThreadGuard one_thread(1);
  const BlockedAttention attend({sizes, mask}, dtype, alone);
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
