// Chains of convolutions that would otherwise send large results through memory.

#include "runtime/operator/chain.hpp"

#include <cmath>

#include "backends/native/conv/direct/schedule.hpp"
#include "backends/native/conv/direct/sliding.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "core/buffer.hpp"
#include "core/shapes.hpp"
#include "ops/batch_norm.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace direct {
namespace {

/// A first convolution with more terms than a 3x3 on colours is left to Winograd.
constexpr int64_t most_window_terms = 36;

size_t aligned_bytes(int64_t floats) { return round_up(floats * sizeof(float), buffer_alignment); }

/// Input `index` of a stage, counted from its second; null if it is absent.
const float* operand(const Buffers& buffers, const std::vector<size_t>& operands, size_t index) {
  return index < operands.size() && operands[index] > 0 ? buffers.in(operands[index]) : nullptr;
}

/// Batch norm and its activation, applied to each band as a pointwise convolution reads it.
Kernel prepare_normalized(const Chain& chain, const Call& call) {
  const std::vector<Chain::StageDescs> descs = chain.describe(call.inputs);
  const BatchNorm& norm = *chain.stages()[0].op->as<BatchNorm>();
  const auto* conv = chain.stages()[1].op->as<Conv>();
  const std::optional<Bounds> bounds = bounds_of(norm.activation);
  decline_unless(descs.size() == 2 && conv != nullptr && bounds && !descs[1].inputs[3] &&
                     normalize_axis(norm.axis, call.inputs[0].rank()) == 1,
                 "has no kernel for this chain");
  Descs inputs = descs[1].inputs;
  inputs[0] = call.inputs[0];
  const Dense dense(*conv, inputs, {.may_pair = may_pair(call), .normalizes = true});
  const std::vector<size_t>& statistics = chain.stages()[0].operands;
  const std::vector<size_t>& filters = chain.stages()[1].operands;

  Kernel kernel = call.row_major_kernel("direct:norm+pointwise");
  dense.declare_pairs(kernel);
  dense.describe(kernel.inputs[0], kernel.inputs[filters[0]]);
  const int64_t y_stride = pixel_stride(kernel.outputs[0].desc = evenly_spaced(call.outputs[0]));
  const Schedule schedule(dense, threads_for(call, dense.geometry().multiply_adds()));
  const int64_t channels = dense.geometry().in_channels;
  const size_t padded_channels = aligned_bytes(channels) / sizeof(float);
  kernel.scratch_bytes = 2 * aligned_bytes(channels) + schedule.scratch_bytes();
  kernel.run = [=, epsilon = static_cast<float>(norm.epsilon)](const Buffers& buffers) {
    auto* const scale = static_cast<float*>(buffers.scratch);
    float* const shift = scale + padded_channels;
    const float* gamma = operand(buffers, statistics, 0);
    const float* beta = operand(buffers, statistics, 1);
    const float* mean = buffers.in(statistics[2]);
    const float* variance = buffers.in(statistics[3]);
    for (int64_t i = 0; i < channels; ++i)
      scale[i] = (gamma != nullptr ? gamma[i] : 1) / std::sqrt(variance[i] + epsilon);
    for (int64_t i = 0; i < channels; ++i)
      shift[i] = (beta != nullptr ? beta[i] : 0) - mean[i] * scale[i];
    schedule.run({buffers.in(0), buffers.in(filters[0]), operand(buffers, filters, 1), scale, shift,
                  *bounds},
                 {buffers.out(), y_stride}, {}, shift + (shift - scale));
  };
  return kernel;
}

/// A depthwise convolution or a max pool, with a dense convolution before it, a pointwise one after
/// it, or both. Each thread takes its output rows through all of them one at a time, and keeps only
/// the few rows under the window.
class Pipeline {
 public:
  Pipeline(const Chain& chain, const Call& call, const std::vector<Chain::StageDescs>& descs,
           size_t middle)
      : middle_(*chain.stages()[middle].op, descs[middle].inputs),
        middle_operands_(chain.stages()[middle].operands) {
    const auto dense_at = [&](size_t i) {
      const auto* conv = chain.stages()[i].op->as<Conv>();
      decline_unless(conv != nullptr, "has no kernel for this chain");
      return Dense(*conv, descs[i].inputs, {.may_pair = may_pair(call)});
    };
    size_t weight_bytes = 0;
    if (middle == 1) {
      first_ = dense_at(0);
      first_operands_ = chain.stages()[0].operands;
      weight_bytes += first_->weight_bytes();
      decline_unless(!descs[0].inputs[3] && (first_->is_pointwise() ||
                                             first_->geometry().terms() <= most_window_terms),
                     "has no kernel for this chain");
    }
    if (middle + 1 < descs.size()) {
      last_ = dense_at(middle + 1);
      last_operands_ = chain.stages()[middle + 1].operands;
      weight_bytes += last_->weight_bytes();
      decline_unless(middle + 2 == descs.size() && last_->is_pointwise() &&
                         last_->geometry().window.stride.product() == 1,
                     "has no kernel for this chain");
    }
    threads_ = threads_for(call, chain.flops(call.inputs, call.outputs) / 2);
    // All weights of a chain are used for each row, so they must stay in the second-level cache.
    decline_unless(weight_bytes <= cpu().cache_share(1) &&
                       middle_.output_rows() >= Chain::fewest_rows * threads_,
                   "this chain is faster in separate steps");
    input_row_bytes_ = first_ ? aligned_bytes(middle_.input()[1] * middle_.input()[3]) : 0;
    output_row_bytes_ = last_ ? aligned_bytes(middle_.output()[1] * middle_.output()[3]) : 0;
    thread_bytes_ = middle_.kernel_height() * input_row_bytes_ + output_row_bytes_ +
                    std::max(first_ ? first_->scratch_bytes(middle_.input()[3]) : 0,
                             last_ ? last_->scratch_bytes(middle_.output()[3]) : 0);
  }

  Kernel kernel(const Call& call) {
    Kernel kernel = call.row_major_kernel(text("direct:", first_ ? "conv+" : "",
                                               middle_.has_weight() ? "depthwise" : "max_pool",
                                               last_ ? "+pointwise" : ""));
    if (first_) first_->declare_pairs(kernel);
    if (last_) last_->declare_pairs(kernel);
    x_stride_ = pixel_stride(kernel.inputs[0].desc = evenly_spaced(call.inputs[0]));
    y_stride_ = pixel_stride(kernel.outputs[0].desc = evenly_spaced(call.outputs[0]));
    if (first_) first_->describe(kernel.inputs[0], kernel.inputs[first_operands_[0]]);
    if (middle_.has_weight()) Sliding::describe_weight(kernel.inputs[middle_operands_[0]]);
    if (last_) last_->describe_weight(kernel.inputs[last_operands_[0]]);
    if (const size_t residual = last_ ? last_operands_[2] : 0) {
      residual_stride_ =
          pixel_stride(kernel.inputs[residual].desc = evenly_spaced(call.inputs[residual]));
      kernel.outputs[0].in_place = {residual};
    }
    kernel.scratch_bytes = threads_ * thread_bytes_;
    kernel.run = [pipeline = *this](const Buffers& buffers) {
      parallel(pipeline.threads_, [&](int thread, int team) {
        pipeline.run(buffers, share_of(pipeline.middle_.output_rows(), thread, team),
                     static_cast<std::byte*>(buffers.scratch) + thread * pipeline.thread_bytes_);
      });
    };
    return kernel;
  }

 private:
  void run(const Buffers& buffers, Share rows, std::byte* ring) const {
    const int64_t channels = middle_.input()[1];
    const int64_t in_width = middle_.input()[3];
    const int64_t out_width = middle_.output()[3];
    std::byte* const between = ring + middle_.kernel_height() * input_row_bytes_;
    std::byte* const scratch = between + output_row_bytes_;

    int64_t newest = -1;
    const auto input_row = [&](int64_t row) -> Pixels<const float> {
      if (!first_) return Pixels<const float>{buffers.in(0), x_stride_} + row * in_width;
      auto* const slot =
          reinterpret_cast<float*>(ring + row % middle_.kernel_height() * input_row_bytes_);
      if (row > newest) {
        const Dense::Operands operands{buffers.in(0), buffers.in(first_operands_[0]),
                                       operand(buffers, first_operands_, 1)};
        first_->stage(operands, {row * in_width, (row + 1) * in_width}, scratch);
        first_->multiply(operands, {in_width, {slot, channels}}, newest < 0, scratch);
        newest = row;
      }
      return {slot, channels};
    };

    const Pixels<float> y{buffers.out(), y_stride_};
    const Pixels<const float> residual{operand(buffers, last_operands_, 2), residual_stride_};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Share pixels{row * out_width, (row + 1) * out_width};
      const Pixels<float> slid =
          last_ ? Pixels<float>{reinterpret_cast<float*>(between), channels} : y + pixels.begin;
      middle_.run(row, input_row, operand(buffers, middle_operands_, 0),
                  operand(buffers, middle_operands_, 1), slid);
      if (!last_) continue;
      last_->stage({slid.data, channels}, out_width, scratch);
      last_->multiply({nullptr, buffers.in(last_operands_[0]), operand(buffers, last_operands_, 1)},
                      {out_width, y + pixels.begin, residual + pixels.begin}, row == rows.begin,
                      scratch);
    }
  }

  std::optional<Dense> first_;
  Sliding middle_;
  std::optional<Dense> last_;
  std::vector<size_t> first_operands_;
  std::vector<size_t> middle_operands_;
  std::vector<size_t> last_operands_;
  int threads_;
  size_t input_row_bytes_;
  size_t output_row_bytes_;
  size_t thread_bytes_;
  int64_t x_stride_ = 0;
  int64_t y_stride_ = 0;
  int64_t residual_stride_ = 0;
};

Kernel prepare_chain(const Op& op, const Call& call) {
  call.require_floats();
  const Chain& chain = *Chain::from(op);
  const Op& head = *chain.stages()[0].op;
  if (head.as<BatchNorm>() != nullptr) return prepare_normalized(chain, call);
  const bool starts_dense = head.as<Conv>() != nullptr && head.as<Conv>()->options.groups == 1;
  return Pipeline(chain, call, chain.describe(call.inputs), starts_dense ? 1 : 0).kernel(call);
}

}  // namespace
}  // namespace direct

void implement_chains(Registry& registry) {
  registry.implement(Chain::chain_names.op, {Backend::native, direct::prepare_chain});
}

}  // namespace tenon::native
