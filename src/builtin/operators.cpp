// The one list of operators and backends. It is explicit because a static link would drop objects
// that register themselves.

#include "builtin/first_operators.hpp"
#include "builtin/preferences.hpp"
#include "functions/by_name.hpp"
#include "ops/attention.hpp"
#include "ops/batch_norm.hpp"
#include "ops/bitcast.hpp"
#include "ops/blocks.hpp"
#include "ops/cached_attention.hpp"
#include "ops/concat.hpp"
#include "ops/conv.hpp"
#include "ops/conv_backward.hpp"
#include "ops/ctc_loss.hpp"
#include "ops/cumsum.hpp"
#include "ops/deconv.hpp"
#include "ops/dft.hpp"
#include "ops/dropout.hpp"
#include "ops/elementwise.hpp"
#include "ops/fused_elementwise.hpp"
#include "ops/gather.hpp"
#include "ops/grid_sample.hpp"
#include "ops/l2_normalize.hpp"
#include "ops/layer_norm.hpp"
#include "ops/linalg.hpp"
#include "ops/linear.hpp"
#include "ops/loss.hpp"
#include "ops/lrn.hpp"
#include "ops/matmul.hpp"
#include "ops/nll_loss.hpp"
#include "ops/pad.hpp"
#include "ops/pool.hpp"
#include "ops/positions.hpp"
#include "ops/quantized_layers.hpp"
#include "ops/random.hpp"
#include "ops/rearrange.hpp"
#include "ops/recurrent.hpp"
#include "ops/reduce.hpp"
#include "ops/resize.hpp"
#include "ops/roi_align.hpp"
#include "ops/rotary.hpp"
#include "ops/sample.hpp"
#include "ops/scatter.hpp"
#include "ops/search_sorted.hpp"
#include "ops/softmax.hpp"
#include "ops/suppression.hpp"
#include "ops/top_k.hpp"
#include "ops/update.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/chain.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/system.hpp"

namespace tenon {

namespace onednn {
void add_backend(Registry& registry);
}
namespace native {
void add_backend(Registry& registry);
}

std::string_view version() { return TENON_VERSION; }

void register_builtins(Registry& registry) {
  registry.add({std::make_shared<Chain>(), {}});
  registry.add({std::make_shared<FusedElementwise>(), {}});
  registry.define<Copy, Reshape, Transpose, Slice, Broadcast>();
  registry.define<Concat, Pad, Flip, DepthToSpace, SpaceToDepth, Triangle, Bitcast, TopK>();
  registry.define<Cumsum, Cumprod, LogCumSumExp, Dft, SearchSorted>();
  registry.define<Solve, Det, Slogdet, Cholesky, Qr, Eigh, Svd>();
  registry.define<Gather, GatherBackward, GatherElements, GatherNd, ScatterElements, ScatterNd>();
  registry.define<OneHot, NonZero, NonMaxSuppression, Lstm, BlockLstm, Gru>();
  registry.define<InTraining<Lstm>, InTraining<Gru>, RecurrentBackward>();
  registry.define<GridSample, GridSampleBackward, RoiAlign, RoiAlignBackward>();
  registry.define<MaxPool, MaxPoolWithIndices, MaxPoolBackward, AvgPool, AvgPoolBackward>();
  registry.define<AdaptiveMaxPool, AdaptiveMaxPoolBackward>();
  registry.define<AdaptiveAvgPool, AdaptiveAvgPoolBackward>();
  registry.define<BatchNorm, BatchNormTraining, BatchNormBackward, GroupNorm, GroupNormBackward>();
  registry.define<LayerNorm, LayerNormBackward, RmsNorm, RmsNormBackward, Lrn, LrnBackward>();
  registry.define<L2Normalize>();
  registry.define<Resize, ResizeBackward, Dropout, Random>();
  registry.define<CrossEntropy, CrossEntropyBackward, MseLoss, MseLossBackward, SquaredNorm>();
  registry.define<NllLoss, NllLossBackward, CtcLoss, CtcLossBackward>();
  registry.define<SgdUpdate, AdamWUpdate>();
  registry.define<QuantizeAffine, DequantizeAffine, DynamicQuantize, QuantizedAdd>();
  registry.define<QuantizedConv, QuantizedLinear, QuantizedMatmul, QuantizedAvgPool>();
  define_elementwise(registry);
  registry.define<Sum, Mean, Prod, Max, Min, LogSumExp, L1Norm, L2Norm, Any, All, ArgMax, ArgMin>();
  registry.define<Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward>();
  registry.define<Conv, ConvBackwardData, ConvBackwardWeights, Deconv>();
  registry.define<Linear, Matmul, Attention, MaskedAttention>();
  registry.define<AttentionBackward, MaskedAttentionBackward>();
  registry.define<BlockLinear, BlockLinearBackward, BlockGather, QuantizeBlocks>();
  registry.define<RotaryEmbedding, CachedAttention, WriteToCache, SampleLogits>();
  registry.reserved_names = first_operators;
  registry.functions = composed_function_table;

#if TENON_WITH_ONEDNN
  onednn::add_backend(registry);
#endif
  native::add_backend(registry);
  apply_preferences(registry);
}

}  // namespace tenon
