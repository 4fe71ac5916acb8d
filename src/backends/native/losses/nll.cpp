#include <cstring>

#include "backends/native/losses/any_real.hpp"
#include "core/function_ref.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/nll_loss.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// Log-probabilities or their gradient, row-major or channels-last, beside labels and weights.
struct Picks {
  /// `scores` is the kernel's own description, which takes the layout of `given` if it can.
  Picks(const NllLossOptions& chosen, const Call& call, const Desc& given, Desc& scores)
      : options(chosen),
        split(split_at(given.shape, class_axis(given.shape))),
        is_f64(call.require_reals() == DType::f64) {
    if (given.rank() <= 2 || !given.is_channels_last()) return;
    scores = given;
    split = {split.outer * split.inner, split.size, 1};
  }

  int64_t items() const { return split.outer * split.inner; }

  /// Checks the labels, and gives what the reduction divides by.
  double divisor(const Buffers& buffers) const {
    require_labels({buffers.in<int64_t>(1), static_cast<size_t>(items())}, split.size,
                   options.ignore_index);
    if (options.reduction != LossReduction::mean) return 1;
    double total = 0;
    for_each(buffers, [&](int64_t, int64_t, double weight) { total += weight; });
    return total;
  }

  /// Calls `visit(item, position, weight)` for each label that counts.
  template <class Visit>
  void for_each(const Buffers& buffers, const Visit& visit) const {
    const void* const weights = buffers.inputs[2];
    for (int64_t outer = 0, item = 0; outer < split.outer; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner, ++item) {
        const int64_t label = buffers.in<int64_t>(1)[item];
        if (label == options.ignore_index) continue;
        visit(item, (outer * split.size + label) * split.inner + inner,
              weights == nullptr ? 1 : read_real(weights, is_f64, label));
      }
    }
  }

  void clear(void* reals, int64_t count) const {
    const int64_t bytes = count * (is_f64 ? 8 : 4);
    parallel_for(bytes, 16 * grain_for(1), [&](int64_t begin, int64_t end) {
      std::memset(static_cast<std::byte*>(reals) + begin, 0, end - begin);
    });
  }

  NllLossOptions options;
  AxisSplit split;
  bool is_f64;
};

Kernel prepare_nll(const NllLoss& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("pick_labels");
  kernel.inputs[1].desc.dtype = DType::i64;
  const Picks picks(op.options, call, call.inputs[0], kernel.inputs[0].desc);
  kernel.run = [picks](const Buffers& buffers) {
    const double divisor = picks.divisor(buffers);
    const bool reduces = picks.options.reduction != LossReduction::none;
    if (!reduces) picks.clear(buffers.outputs[0], picks.items());
    double total = 0;
    picks.for_each(buffers, [&](int64_t item, int64_t position, double weight) {
      const double loss = -weight * read_real(buffers.inputs[0], picks.is_f64, position);
      total += loss;
      if (!reduces) write_real(buffers.outputs[0], picks.is_f64, item, loss);
    });
    if (reduces) write_real(buffers.outputs[0], picks.is_f64, 0, total / divisor);
  };
  return kernel;
}

Kernel prepare_nll_backward(const NllLossBackward& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("pick_labels");
  kernel.inputs[1].desc.dtype = DType::i64;
  const Picks picks(op.options, call, call.outputs[0], kernel.outputs[0].desc);
  kernel.run = [picks](const Buffers& buffers) {
    const double divisor = picks.divisor(buffers);
    const bool reduces = picks.options.reduction != LossReduction::none;
    picks.clear(buffers.outputs[0], picks.items() * picks.split.size);
    picks.for_each(buffers, [&](int64_t item, int64_t position, double weight) {
      const double dy = read_real(buffers.inputs[0], picks.is_f64, reduces ? 0 : item);
      write_real(buffers.outputs[0], picks.is_f64, position, -weight * dy / divisor);
    });
  };
  return kernel;
}

}  // namespace

void implement_nll_loss(Registry& registry) {
  registry.implement(Backend::native, prepare_nll);
  registry.implement(Backend::native, prepare_nll_backward);
}

}  // namespace tenon::native
