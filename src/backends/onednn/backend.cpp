#include <oneapi/dnnl/dnnl_debug.h>

#include "backends/onednn/mapping.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "tenon/system.hpp"

namespace tenon::onednn {
namespace {

void describe_library(SystemInfo& info) {
  const dnnl::version_t& version = *dnnl::version();
  std::string_view isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  if (isa.starts_with("cpu_isa_")) isa.remove_prefix(8);
  info.onednn = text(version.major, ".", version.minor, ".", version.patch, " (", isa, ")");
}

void examine_cpu(Cpu& found) {
  // oneDNN numbers each instruction set with the bits of all that it includes.
  const auto has = [all = static_cast<unsigned>(dnnl::get_effective_cpu_isa())](dnnl::cpu_isa isa) {
    return (all & static_cast<unsigned>(isa)) == static_cast<unsigned>(isa);
  };
  found.vnni = has(dnnl::cpu_isa::avx512_core_vnni) || has(dnnl::cpu_isa::avx2_vnni);
  found.bf16 = has(dnnl::cpu_isa::avx512_core_bf16);
  found.f16 = has(dnnl::cpu_isa::avx512_core_fp16);
  found.amx = has(dnnl::cpu_isa::avx512_core_amx);
  found.amx_f16 = has(dnnl::cpu_isa::avx512_core_amx_fp16);
}

}  // namespace

void implement_copy(Registry& registry);
void implement_concat(Registry& registry);
void implement_recurrent(Registry& registry);
void implement_pool(Registry& registry);
void implement_norm(Registry& registry);
void implement_lrn(Registry& registry);
void implement_resize(Registry& registry);
void implement_elementwise(Registry& registry);
void implement_reductions(Registry& registry);
void implement_softmax(Registry& registry);
void implement_conv(Registry& registry);
void implement_matmul(Registry& registry);
void implement_attention(Registry& registry);
void implement_quantized(Registry& registry);

void add_backend(Registry& registry) {
  registry.hooks.examine_cpu.push_back(examine_cpu);
  registry.hooks.describe.push_back(describe_library);
  registry.hooks.resize_own_cache = [](size_t entries) {
    dnnl::set_primitive_cache_capacity(static_cast<int>(std::min<size_t>(entries, INT32_MAX)));
  };

  implement_copy(registry);
  implement_concat(registry);
  implement_recurrent(registry);
  implement_pool(registry);
  implement_norm(registry);
  implement_lrn(registry);
  implement_resize(registry);
  implement_elementwise(registry);
  implement_reductions(registry);
  implement_softmax(registry);
  implement_conv(registry);
  implement_matmul(registry);
  implement_attention(registry);
  implement_quantized(registry);
}

}  // namespace tenon::onednn
