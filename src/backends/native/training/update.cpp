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

template <class T>
HWY_INLINE VecOf<T> gradient_scale(const T* given) {
  return all<T>(given != nullptr ? *given : 1);
}

template <class T>
HWY_FLATTEN void sgd_loop(const Buffers& buffers, SgdOptions options, double learning_rate,
                          Share share) {
  const bool has_velocity = buffers.in<T>(2) != nullptr;
  const T* parameters = buffers.in<T>(0);
  const T* gradients = buffers.in<T>(1);
  const T* velocities = buffers.in<T>(2);
  T* new_parameters = buffers.out<T>(0);
  T* new_velocities = has_velocity ? buffers.out<T>(1) : nullptr;
  const VecOf<T> scale = gradient_scale(buffers.in<T>(4));
  const VecOf<T> rate = all<T>(learning_rate);
  const VecOf<T> momentum = all<T>(options.momentum);
  const VecOf<T> decay = all<T>(options.weight_decay);
  for_vectors<T>(share.end - share.begin, [&](int64_t offset, int64_t count) HWY_ATTR {
    const int64_t i = share.begin + offset;
    const VecOf<T> parameter = load(parameters + i, count);
    VecOf<T> direction = load(gradients + i, count) * scale;
    if (options.weight_decay != 0) direction = hn::MulAdd(decay, parameter, direction);
    if (has_velocity) {
      const VecOf<T> velocity = hn::MulAdd(momentum, load(velocities + i, count), direction);
      store(velocity, new_velocities + i, count);
      direction = options.nesterov ? hn::MulAdd(momentum, velocity, direction) : velocity;
    }
    store(hn::NegMulAdd(rate, direction, parameter), new_parameters + i, count);
  });
}

template <class T>
HWY_FLATTEN void adamw_loop(const Buffers& buffers, AdamWOptions options,
                            AdamWUpdate::Factors factors, Share share) {
  const T* parameters = buffers.in<T>(0);
  const T* gradients = buffers.in<T>(1);
  const T* firsts = buffers.in<T>(2);
  const T* seconds = buffers.in<T>(3);
  T* new_parameters = buffers.out<T>(0);
  T* new_firsts = buffers.out<T>(1);
  T* new_seconds = buffers.out<T>(2);
  const VecOf<T> scale = gradient_scale(buffers.in<T>(6));
  for_vectors<T>(share.end - share.begin, [&](int64_t offset, int64_t count) HWY_ATTR {
    const int64_t i = share.begin + offset;
    const VecOf<T> gradient = load(gradients + i, count) * scale;
    const VecOf<T> first = hn::MulAdd(all<T>(options.beta1), load(firsts + i, count),
                                      all<T>(1 - options.beta1) * gradient);
    const VecOf<T> second = hn::MulAdd(all<T>(options.beta2), load(seconds + i, count),
                                       all<T>(1 - options.beta2) * gradient * gradient);
    const VecOf<T> spread =
        hn::MulAdd(hn::Sqrt(second), all<T>(factors.correction), all<T>(options.epsilon));
    const VecOf<T> kept = load(parameters + i, count) * all<T>(factors.keep);
    store(hn::NegMulAdd(all<T>(factors.rate), first / spread, kept), new_parameters + i, count);
    store(first, new_firsts + i, count);
    store(second, new_seconds + i, count);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

template <class T>
auto* sgd_loop_for() {
  HWY_EXPORT_T(loops, sgd_loop<T>);
  return HWY_DYNAMIC_POINTER_T(loops);
}

template <class T>
auto* adamw_loop_for() {
  HWY_EXPORT_T(loops, adamw_loop<T>);
  return HWY_DYNAMIC_POINTER_T(loops);
}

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
  const auto loop =
      with_real_type(call.inputs[0].dtype, []<class T>() { return sgd_loop_for<T>(); });
  kernel.run = [op, loop, size = call.inputs[0].size()](const Buffers& buffers) {
    const double rate = *buffers.in<double>(3);
    require_learning_rate(rate);
    parallel_for(size, grain_for(2), [&](int64_t begin, int64_t end) {
      loop(buffers, op.options, rate, {begin, end});
    });
  };
  return kernel;
}

Kernel prepare_adamw(const AdamWUpdate& op, const Call& call) {
  Kernel kernel = update_kernel(call, 4);
  kernel.inputs[5].desc.dtype = DType::i64;
  const auto loop =
      with_real_type(call.inputs[0].dtype, []<class T>() { return adamw_loop_for<T>(); });
  kernel.run = [op, loop, size = call.inputs[0].size()](const Buffers& buffers) {
    const auto factors = op.factors(*buffers.in<double>(4), *buffers.in<int64_t>(5));
    parallel_for(size, grain_for(4), [&](int64_t begin, int64_t end) {
      loop(buffers, op.options, factors, {begin, end});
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
