// The one list of operators and backends. It is explicit because a static link would drop objects
// that register themselves.

#include "ops/attention.hpp"
#include "ops/conv.hpp"
#include "ops/conv_backward.hpp"
#include "ops/deconv.hpp"
#include "ops/elementwise.hpp"
#include "ops/linear.hpp"
#include "ops/matmul.hpp"
#include "ops/reduce.hpp"
#include "ops/softmax.hpp"
#include "ops/views.hpp"
#include "runtime/copy_op.hpp"
#include "runtime/registry.hpp"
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
  registry.define<Copy, Reshape, Transpose, Slice, Broadcast>();
  define_elementwise(registry);
  registry.define<Sum, Mean, Prod, Max, Min, LogSumExp, Any, All, ArgMax, ArgMin>();
  registry.define<Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward>();
  registry.define<Conv, ConvBackwardData, ConvBackwardWeights, Deconv>();
  registry.define<Linear, Matmul, Attention, AttentionBackward>();

#if TENON_WITH_ONEDNN
  onednn::add_backend(registry);
#endif
  native::add_backend(registry);
}

}  // namespace tenon
