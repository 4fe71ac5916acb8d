#include "ops/update.hpp"

#include "backends/native/training/flat_kernel.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/training/update.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

HWY_FLATTEN void sgd_loop(const Buffers& buffers, SgdOptions options, double learning_rate,
                          Share share) {
  const bool has_velocity = buffers.in(2) != nullptr;
  const float* parameters = buffers.in(0);
  const float* gradients = buffers.in(1);
  const float* velocities = buffers.in(2);
  float* new_parameters = buffers.out(0);
  float* new_velocities = has_velocity ? buffers.out(1) : nullptr;
  const V rate = all(learning_rate);
  const V momentum = all(options.momentum);
  const V decay = all(options.weight_decay);
  for_vectors(share.end - share.begin, [&](int64_t offset, int64_t count) HWY_ATTR {
    const int64_t i = share.begin + offset;
    const V parameter = load(parameters + i, count);
    V direction = load(gradients + i, count);
    if (options.weight_decay != 0) direction = hn::MulAdd(decay, parameter, direction);
    if (has_velocity) {
      const V velocity = hn::MulAdd(momentum, load(velocities + i, count), direction);
      store(velocity, new_velocities + i, count);
      direction = options.nesterov ? hn::MulAdd(momentum, velocity, direction) : velocity;
    }
    store(hn::NegMulAdd(rate, direction, parameter), new_parameters + i, count);
  });
}

HWY_FLATTEN void adamw_loop(const Buffers& buffers, AdamWOptions options,
                            AdamWUpdate::Factors factors, Share share) {
  const float* parameters = buffers.in(0);
  const float* gradients = buffers.in(1);
  const float* firsts = buffers.in(2);
  const float* seconds = buffers.in(3);
  float* new_parameters = buffers.out(0);
  float* new_firsts = buffers.out(1);
  float* new_seconds = buffers.out(2);
  for_vectors(share.end - share.begin, [&](int64_t offset, int64_t count) HWY_ATTR {
    const int64_t i = share.begin + offset;
    const V gradient = load(gradients + i, count);
    const V first =
        hn::MulAdd(all(options.beta1), load(firsts + i, count), all(1 - options.beta1) * gradient);
    const V second = hn::MulAdd(all(options.beta2), load(seconds + i, count),
                                all(1 - options.beta2) * gradient * gradient);
    const V spread = hn::MulAdd(hn::Sqrt(second), all(factors.correction), all(options.epsilon));
    const V kept = load(parameters + i, count) * all(factors.keep);
    store(hn::NegMulAdd(all(factors.rate), first / spread, kept), new_parameters + i, count);
    store(first, new_firsts + i, count);
    store(second, new_seconds + i, count);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(sgd_loop);
HWY_EXPORT(adamw_loop);

/// The parameter and each array of state may be overwritten by their new values.
Kernel update_kernel(const Call& call, size_t learning_rate) {
  Kernel kernel = flat_kernel(call, 0, "fused_update");
  kernel.inputs[learning_rate].desc.dtype = DType::f64;
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    kernel.outputs[i].in_place = {i == 0 ? 0 : i + 1};
  }
  return kernel;
}

Kernel prepare_sgd(const SgdUpdate& op, const Call& call) {
  Kernel kernel = update_kernel(call, 3);
  kernel.run = [op, size = call.inputs[0].size()](const Buffers& buffers) {
    const double rate = *buffers.in<double>(3);
    require_learning_rate(rate);
    parallel_for(size, grain_for(2), [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(sgd_loop)(buffers, op.options, rate, {begin, end});
    });
  };
  return kernel;
}

Kernel prepare_adamw(const AdamWUpdate& op, const Call& call) {
  Kernel kernel = update_kernel(call, 4);
  kernel.inputs[5].desc.dtype = DType::i64;
  kernel.run = [op, size = call.inputs[0].size()](const Buffers& buffers) {
    const auto factors = op.factors(*buffers.in<double>(4), *buffers.in<int64_t>(5));
    parallel_for(size, grain_for(4), [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(adamw_loop)(buffers, op.options, factors, {begin, end});
    });
  };
  return kernel;
}

}  // namespace

void implement_updates(Registry& registry) {
  registry.implement<SgdUpdate>(Backend::native, prepare_sgd);
  registry.implement<AdamWUpdate>(Backend::native, prepare_adamw);
}

}  // namespace tenon::native
#endif
