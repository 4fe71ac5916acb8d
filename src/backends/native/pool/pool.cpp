#include "ops/pool.hpp"

#include <algorithm>

#include "backends/native/pool/long_averages.hpp"
#include "backends/native/pool/pool_loops.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// More floats than a few cores' second-level caches hold.
constexpr int64_t beyond_own_cache = int64_t{1} << 19;

/// Whether one window holds the whole input, which can then count as a single row.
bool is_global(const PoolGeometry& geometry) {
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const PoolSpan span = geometry.span(axis, 0);
    const bool covers = span.count == geometry.input[axis] && span.divisor == span.count;
    if (geometry.output[axis] != 1 || !covers) return false;
  }
  return true;
}

PoolPlan make_plan(const PoolGeometry& geometry, bool channels_last) {
  const int64_t channels = channels_last ? geometry.channels : 1;
  PoolPlan plan{
      geometry.batch * geometry.channels / channels, channels, channels, {1, 1, 1}, {1, 1, 1}};
  plan.spans.fill({{0, 1, 1}});
  if (is_global(geometry)) {
    plan.input[2] = geometry.input.product();
    plan.spans[2] = {{0, plan.input[2], plan.input[2]}};
    return plan;
  }
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const size_t place = 3 - geometry.rank() + axis;
    plan.input[place] = geometry.input[axis];
    plan.dilation[place] = geometry.dilation(axis);
    plan.spans[place].resize(geometry.output[axis]);
    for (int64_t at = 0; at < geometry.output[axis]; ++at)
      plan.spans[place][at] = geometry.span(axis, at);
  }
  return plan;
}

PoolArrays arrays_of(PoolPass pass, const Buffers& buffers) {
  switch (pass) {
    case PoolPass::max_with_indices: return {buffers.in(0), buffers.out(), buffers.out<int64_t>(1)};
    case PoolPass::max_backward:
      return {.x = buffers.in(1), .dy = buffers.in(0), .dx = buffers.out()};
    case PoolPass::average_backward: return {.dy = buffers.in(0), .dx = buffers.out()};
    default: return {buffers.in(0), buffers.out()};
  }
}

Kernel pool_kernel(const PoolGeometry& geometry, PoolPass pass, const Call& call) {
  const bool is_backward = pass == PoolPass::max_backward || pass == PoolPass::average_backward;
  const bool numbers_pixels = pass == PoolPass::max_backward || pass == PoolPass::max_with_indices;
  decline_unless(!numbers_pixels || geometry.input.product() <= INT32_MAX,
                 "a channel has 2^31 elements or more");
  const bool follows_output = pass == PoolPass::average_backward && call.given[0];
  const bool channels_last =
      has_channels_innermost(follows_output ? call.outputs[0] : call.inputs.back());
  const bool in_bands = is_backward && channels_last && call.inputs[0].dtype == DType::bf16;
  call.require_floats(in_bands ? DType::bf16 : DType::f32);

  Kernel kernel = call.row_major_kernel(channels_last ? "pool:channels_last" : "pool:row_major");
  if (channels_last) {
    for (KernelInput& input : kernel.inputs)
      input.desc.layout = Layout::channels_last(input.desc.shape);
    for (KernelOutput& output : kernel.outputs)
      output.desc.layout = Layout::channels_last(output.desc.shape);
  }

  PoolPlan plan = make_plan(geometry, channels_last);
  const int threads = team_for(call.settings.threads, call.largest_size());
  const int64_t whole_tasks = plan.images * (is_backward ? 1 : plan.output_rows());
  if (whole_tasks < 2 * threads) {
    // Threads that write neighbouring cache lines over and over slow each other down.
    const int64_t least = is_backward ? 64 : 16;
    plan.chunk = std::min(plan.channels, round_up(ceil_div(plan.channels, threads), least));
  }
  if (plan.channels > 1 && plan.output_rows() > 1 && pass != PoolPass::average_backward &&
      !in_bands && call.largest_size() >= beyond_own_cache) {
    plan.prefetch_step = ceil_div(plan.input_pixels() * plan.channels, plan.output_pixels());
  }
  const int64_t tasks = whole_tasks * plan.chunks();
  const bool folds_rows = plan.channels == 1 && !is_backward && !is_global(geometry);
  const int64_t floats = in_bands ? plan_bands(plan) : folds_rows ? round_up(plan.input[2], 16) : 0;
  kernel.scratch_bytes = threads * floats * sizeof(float);
  kernel.held_bytes = plan.first_needed.size() * sizeof(int64_t);
  for (const auto& spans : plan.spans) kernel.held_bytes += spans.size() * sizeof(PoolSpan);

  const bool is_long = pass == PoolPass::average && has_long_windows(plan);
  kernel.run = [=, plan = std::move(plan), loop = pool_loop()](const Buffers& buffers) {
    share_out(threads, tasks, [&](int thread, Share share) {
      float* const scratch = static_cast<float*>(buffers.scratch) + thread * floats;
      if (in_bands) {
        const BFloat16* const x =
            pass == PoolPass::max_backward ? buffers.in<BFloat16>(1) : nullptr;
        return pool_backward_in_bf16(
            plan, {x, buffers.in<BFloat16>(0), buffers.out<BFloat16>(), scratch}, share);
      }
      PoolArrays arrays = arrays_of(pass, buffers);
      if (is_long) return average_long_windows(plan, arrays, share);
      arrays.row = scratch;
      loop(plan, pass, arrays, share);
    });
  };
  return kernel;
}

template <class T, PoolPass Pass>
Kernel prepare(const T& op, const Call& call) {
  return pool_kernel(op.geometry(call.inputs), Pass, call);
}

template <class T, PoolPass Pass>
void offer(Registry& registry) {
  registry.implement<T>(Backend::native, prepare<T, Pass>);
}

}  // namespace

void implement_pool(Registry& registry) {
  offer<MaxPool, PoolPass::max>(registry);
  offer<MaxPoolWithIndices, PoolPass::max_with_indices>(registry);
  offer<MaxPoolBackward, PoolPass::max_backward>(registry);
  offer<AvgPool, PoolPass::average>(registry);
  offer<AvgPoolBackward, PoolPass::average_backward>(registry);
  offer<AdaptiveMaxPool, PoolPass::max>(registry);
  offer<AdaptiveMaxPoolBackward, PoolPass::max_backward>(registry);
  offer<AdaptiveAvgPool, PoolPass::average>(registry);
  offer<AdaptiveAvgPoolBackward, PoolPass::average_backward>(registry);
}

}  // namespace tenon::native
