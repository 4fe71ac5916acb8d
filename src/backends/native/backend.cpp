#include "backends/native/matmul/cblas.hpp"
#include "backends/native/simd/finite.hpp"
#include "backends/native/simd/simd.hpp"
#include "runtime/dispatch/registry.hpp"
#include "tenon/system.hpp"

namespace tenon::native {

void implement_attention(Registry& registry);
void implement_direct_conv(Registry& registry);
void implement_chains(Registry& registry);
void implement_conv(Registry& registry);
void implement_direct_linear(Registry& registry);
void implement_matmul(Registry& registry);
void implement_panel_products(Registry& registry);
void implement_thin_products(Registry& registry);
void implement_copy(Registry& registry);
void implement_concat(Registry& registry);
void implement_pad(Registry& registry);
void implement_indexing(Registry& registry);
void implement_positions(Registry& registry);
void implement_rearrange(Registry& registry);
void implement_cumsum(Registry& registry);
void implement_dft(Registry& registry);
void implement_top_k(Registry& registry);
void implement_search_sorted(Registry& registry);
void implement_linalg(Registry& registry);
void implement_suppression(Registry& registry);
void implement_grid_sample(Registry& registry);
void implement_roi_align(Registry& registry);
void implement_recurrent(Registry& registry);
void implement_recurrent_backward(Registry& registry);
void implement_pool(Registry& registry);
void implement_batch_norm(Registry& registry);
void implement_layer_norm(Registry& registry);
void implement_lrn(Registry& registry);
void implement_l2_normalize(Registry& registry);
void implement_resize(Registry& registry);
void implement_dropout(Registry& registry);
void implement_random(Registry& registry);
void implement_cross_entropy(Registry& registry);
void implement_squares(Registry& registry);
void implement_nll_loss(Registry& registry);
void implement_ctc_loss(Registry& registry);
void implement_updates(Registry& registry);
void implement_elementwise(Registry& registry);
void implement_fused_elementwise(Registry& registry);
void implement_reductions(Registry& registry);
void implement_quantize(Registry& registry);
void implement_quantized_layers(Registry& registry);
void implement_byte_pool(Registry& registry);
void implement_softmax(Registry& registry);
void implement_winograd(Registry& registry);
void implement_signal_winograd(Registry& registry);
void implement_block_layers(Registry& registry);
void implement_quantize_blocks(Registry& registry);
void implement_rotary(Registry& registry);
void implement_cached_attention(Registry& registry);
void implement_write_to_cache(Registry& registry);
void implement_sample(Registry& registry);

void add_backend(Registry& registry) {
  choose_simd_target();
  registry.hooks.largest = largest_of_run;
  registry.hooks.examine_cpu.push_back(examine_cpu);
  registry.hooks.describe.push_back([](SystemInfo& info) { info.blas = blas_description(); });

  implement_attention(registry);
  implement_winograd(registry);
  implement_signal_winograd(registry);
  implement_direct_conv(registry);
  implement_chains(registry);
  implement_conv(registry);
  implement_direct_linear(registry);
  implement_matmul(registry);
  implement_panel_products(registry);
  implement_thin_products(registry);
  implement_copy(registry);
  implement_concat(registry);
  implement_pad(registry);
  implement_indexing(registry);
  implement_positions(registry);
  implement_rearrange(registry);
  implement_cumsum(registry);
  implement_dft(registry);
  implement_top_k(registry);
  implement_search_sorted(registry);
  implement_linalg(registry);
  implement_suppression(registry);
  implement_grid_sample(registry);
  implement_roi_align(registry);
  implement_recurrent(registry);
  implement_recurrent_backward(registry);
  implement_pool(registry);
  implement_batch_norm(registry);
  implement_layer_norm(registry);
  implement_lrn(registry);
  implement_l2_normalize(registry);
  implement_resize(registry);
  implement_dropout(registry);
  implement_random(registry);
  implement_cross_entropy(registry);
  implement_squares(registry);
  implement_nll_loss(registry);
  implement_ctc_loss(registry);
  implement_updates(registry);
  implement_elementwise(registry);
  implement_fused_elementwise(registry);
  implement_reductions(registry);
  implement_quantize(registry);
  implement_quantized_layers(registry);
  implement_byte_pool(registry);
  implement_softmax(registry);
  implement_block_layers(registry);
  implement_quantize_blocks(registry);
  implement_rotary(registry);
  implement_cached_attention(registry);
  implement_write_to_cache(registry);
  implement_sample(registry);
}

}  // namespace tenon::native
