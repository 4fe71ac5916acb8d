#include "ops/pool.hpp"

#include <algorithm>

#include "backends/native/pool/long_averages.hpp"
#include "backends/native/pool/pool_loops.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "core/elements.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// More floats than a few cores' second-level caches hold.
int64_t beyond_own_cache() { return cpu().cache_share(4) / int64_t{sizeof(float)}; }

/// Whether one window holds the whole input, which can then count as a single row.
bool is_global(const PoolGeometry& geometry) {
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const PoolSpan span = geometry.span(axis, 0);
    const bool covers = span.count == geometry.input[axis] && span.divisor == span.count;
    if (geometry.output[axis] != 1 || !covers) return false;
  }
  return true;
}

PoolPlan make_pool_plan(const PoolGeometry& geometry, bool channels_last) {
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

/// Finds the windows that `PoolPlan::even` describes, around the one in the middle.
void find_even_windows(PoolPlan& plan) {
  constexpr int64_t widest_step = 4;
  const std::vector<PoolSpan>& spans = plan.spans[2];
  const int64_t middle = std::ssize(spans) / 2;
  if (plan.channels > 1 || middle < 2) return;
  const PoolSpan& model = spans[middle];
  const int64_t step = model.first - spans[middle - 1].first;
  const auto fits = [&](int64_t i) {
    return i >= 0 && i < std::ssize(spans) && spans[i].count == model.count &&
           spans[i].divisor == model.divisor && spans[i].first == model.first + (i - middle) * step;
  };
  if (model.count == 0 || step < 1 || step > widest_step) return;
  plan.even = {middle, middle};
  while (fits(plan.even.begin - 1)) --plan.even.begin;
  while (fits(plan.even.end)) ++plan.even.end;
  plan.even_step = step;
}

template <class T>
void run_pass(const PoolPlan& plan, PoolPass pass, const Buffers& at, void* scratch, Share tasks) {
  PoolArrays<T> arrays{.rows = static_cast<T*>(scratch)};
  if (pass == PoolPass::max_backward || pass == PoolPass::average_backward) {
    arrays.dy = at.in<T>(0);
    arrays.dx = at.out<T>();
    if (pass == PoolPass::max_backward) arrays.x = at.in<T>(1);
  } else {
    arrays.x = at.in<T>(0);
    arrays.y = at.out<T>();
    if (pass == PoolPass::max_with_indices) arrays.indices = at.out<int64_t>(1);
  }
  pool_tasks(plan, pass, arrays, tasks);
}

Kernel pool_kernel(const PoolGeometry& geometry, PoolPass pass, const Call& call) {
  const bool is_backward = pass == PoolPass::max_backward || pass == PoolPass::average_backward;
  const bool numbers_pixels = pass == PoolPass::max_backward || pass == PoolPass::max_with_indices;
  decline_unless(!numbers_pixels || geometry.input.product() <= INT32_MAX,
                 "a channel has 2^31 elements or more");
  const bool follows_output = pass == PoolPass::average_backward && call.given[0];
  // The gradient of a single window tells no layout, and few channels would not fill a vector.
  const bool prefers_planes = pass == PoolPass::average_backward && !call.given[0] &&
                              geometry.output.product() == 1 && geometry.channels < 8;
  const bool channels_last =
      !prefers_planes &&
      has_channels_innermost(follows_output ? call.outputs[0] : call.inputs.back());
  const bool in_bands = is_backward && channels_last && call.inputs[0].dtype == DType::bf16;
  const bool is_whole = !is_floating(call.inputs[0].dtype);
  const DType dtype = is_whole ? DType::i64 : in_bands ? DType::f32 : call.require_reals();

  Kernel kernel = call.row_major_kernel(channels_last ? "pool:channels_last" : "pool:row_major");
  if (channels_last) {
    for (KernelInput& input : kernel.inputs)
      input.desc.layout = Layout::channels_last(input.desc.shape);
    for (KernelOutput& output : kernel.outputs)
      output.desc.layout = Layout::channels_last(output.desc.shape);
  }

  if (is_whole) kernel.inputs[0].desc.dtype = kernel.outputs[0].desc.dtype = dtype;

  PoolPlan plan = make_pool_plan(geometry, channels_last);
  find_even_windows(plan);
  for (const auto& spans : plan.spans) {
    decline_unless(!is_whole || std::ranges::count(spans, 0, &PoolSpan::count) == 0,
                   "has no integer for a window of padding alone");
  }
  const int threads = threads_for(call, per_element * call.largest_size());
  const int64_t whole_tasks = plan.images * (is_backward ? 1 : plan.output_rows());
  if (whole_tasks < 2 * threads) {
    // Threads that write neighbouring cache lines over and over slow each other down.
    const int64_t least = is_backward ? 64 : 16;
    plan.chunk = std::min(plan.channels, round_up(ceil_div(plan.channels, threads), least));
  }
  if (plan.channels > 1 && plan.output_rows() > 1 && pass != PoolPass::average_backward &&
      !in_bands && call.largest_size() >= beyond_own_cache()) {
    plan.prefetch_step = ceil_div(plan.input_pixels() * plan.channels, plan.output_pixels());
  }
  const int64_t tasks = whole_tasks * plan.chunks();
  const bool folds_rows = plan.channels == 1 && !is_backward && !is_global(geometry);
  const int64_t room = in_bands     ? plan_bands(plan)
                       : folds_rows ? round_up(2 * plan.input[2], 16)
                                    : 0;
  kernel.scratch_bytes = threads * room * size_of(dtype);
  kernel.held_bytes = plan.first_needed.size() * sizeof(int64_t);
  for (const auto& spans : plan.spans) kernel.held_bytes += spans.size() * sizeof(PoolSpan);

  const bool is_long = pass == PoolPass::average && has_long_windows(plan);
  const auto run = is_whole              ? run_pass<int64_t>
                   : dtype == DType::f64 ? run_pass<double>
                                         : run_pass<float>;
  kernel.run = [=, plan = std::move(plan)](const Buffers& buffers) {
    share_out(threads, tasks, [&](int thread, Share share) {
      void* const scratch = advanced(buffers.scratch, thread * room, dtype);
      if (in_bands) {
        const BFloat16* const x =
            pass == PoolPass::max_backward ? buffers.in<BFloat16>(1) : nullptr;
        return pool_backward_in_bf16(
            plan,
            {x, buffers.in<BFloat16>(0), buffers.out<BFloat16>(), static_cast<float*>(scratch)},
            share);
      }
      if (is_long)
        return average_long_windows(plan, dtype, buffers.inputs[0], buffers.outputs[0], share);
      run(plan, pass, buffers, scratch, share);
    });
  };
  return kernel;
}

template <class T, PoolPass Pass>
Kernel prepare_pool(const T& op, const Call& call) {
  return pool_kernel(op.geometry(call.inputs), Pass, call);
}

template <class T, PoolPass Pass>
void offer_pool(Registry& registry) {
  registry.implement<T>(Backend::native, prepare_pool<T, Pass>);
}

}  // namespace

void implement_pool(Registry& registry) {
  offer_pool<MaxPool, PoolPass::max>(registry);
  offer_pool<MaxPoolWithIndices, PoolPass::max_with_indices>(registry);
  offer_pool<MaxPoolBackward, PoolPass::max_backward>(registry);
  offer_pool<AvgPool, PoolPass::average>(registry);
  offer_pool<AvgPoolBackward, PoolPass::average_backward>(registry);
  offer_pool<AdaptiveMaxPool, PoolPass::max>(registry);
  offer_pool<AdaptiveMaxPoolBackward, PoolPass::max_backward>(registry);
  offer_pool<AdaptiveAvgPool, PoolPass::average>(registry);
  offer_pool<AdaptiveAvgPoolBackward, PoolPass::average_backward>(registry);
}

}  // namespace tenon::native
