#include "backends/native/cblas.hpp"
#include "backends/native/simd.hpp"
#include "runtime/registry.hpp"
#include "tenon/system.hpp"

namespace tenon::native {

bool all_finite(const void* data, int64_t count, DType dtype);

void implement_attention(Registry& registry);
void implement_conv(Registry& registry);
void implement_matmul(Registry& registry);
void implement_copy(Registry& registry);
void implement_elementwise(Registry& registry);
void implement_reductions(Registry& registry);
void implement_softmax(Registry& registry);
void implement_winograd(Registry& registry);

void add_backend(Registry& registry) {
  choose_simd_target();
  registry.hooks.all_finite = all_finite;
  registry.hooks.describe.push_back([](SystemInfo& info) {
    info.blas = blas_description();
    info.simd = choose_simd_target();
  });

  implement_attention(registry);
  implement_winograd(registry);  // before the convolution that takes every case
  implement_conv(registry);
  implement_matmul(registry);
  implement_copy(registry);
  implement_elementwise(registry);
  implement_reductions(registry);
  implement_softmax(registry);
}

}  // namespace tenon::native
