#pragma once

#include <string_view>

namespace tenon {

/// The operators of the first release. A program may have given any other name to one of its own
/// before Tenon took it too, so this list never grows.
inline constexpr std::string_view first_operators =
    " chain masked_attention "
    "abs acos acosh adamw_update adaptive_avg_pool adaptive_avg_pool_backward adaptive_max_pool "
    "adaptive_max_pool_backward add add_n all any argmax argmin asin asinh atan atanh attention "
    "attention_backward avg_pool avg_pool_backward batch_norm batch_norm_backward "
    "batch_norm_training bitwise_and bitwise_not bitwise_or bitwise_xor broadcast_to ceil celu "
    "celu_backward clip clip_backward concat conv conv_backward_data conv_backward_weights copy "
    "cos cosh cross_entropy cross_entropy_backward cumsum deconv depth_to_space "
    "dequantize_affine divide dropout dynamic_quantize elu elu_backward equal erf exp flip "
    "floor fmod gather gather_backward gather_elements gather_nd gelu gelu_backward gelu_tanh "
    "gelu_tanh_backward greater greater_equal grid_sample grid_sample_backward group_norm "
    "group_norm_backward gru hard_sigmoid hard_sigmoid_backward hard_swish hard_swish_backward "
    "is_inf is_nan l2_normalize layer_norm layer_norm_backward leaky_relu leaky_relu_backward "
    "less less_equal linear log log_softmax log_softmax_backward logical_and logical_not "
    "logical_or logical_xor logsumexp lrn lrn_backward lstm matmul max max_pool "
    "max_pool_backward max_pool_with_indices maximum mean min minimum mish mish_backward "
    "mse_loss mse_loss_backward multiply negative non_max_suppression nonzero not_equal one_hot "
    "pad pow prelu prod quantize_affine quantized_add quantized_avg_pool quantized_conv "
    "quantized_linear quantized_matmul reciprocal relu relu_backward remainder reshape resize "
    "resize_backward rms_norm rms_norm_backward roi_align roi_align_backward round "
    "scatter_elements scatter_nd selu selu_backward sgd_update shift_left shift_right sigmoid "
    "sigmoid_backward sign silu silu_backward sin sinh slice softmax softmax_backward softplus "
    "softplus_backward softsign softsign_backward space_to_depth sqrt squared_norm subtract sum "
    "tan tanh tanh_backward top_k transpose triangle where ";

}  // namespace tenon
