#include "harness.hpp"

using namespace tenon;

PART(products) {
  const NDArray x = wave({1, 2, 4, 4}), w = wave({2, 2, 3, 3}, 1), b = wave({2}, 2);
  const NDArray rows = wave({3, 4}), m = wave({2, 4}, 1);
  AS_RELEASED(conv(x, w));
  AS_RELEASED(conv(x, w, {}));
  AS_RELEASED(conv(x, w, b));
  AS_RELEASED(conv(x, w, b, {}));
  AS_RELEASED(conv(x, w, {}, {.padding = {1}}));
  AS_RELEASED(conv(x, w, b, {{2}, {1}, {2}, {1, 2}, 1}));
  AS_RELEASED(conv(x, slice(w, 1, 0, 1), {.stride = {2, 1}, .padding = {1}, .groups = 2}));
  AS_RELEASED(deconv(x, w));
  AS_RELEASED(deconv(x, w, b));
  AS_RELEASED(deconv(x, w, b, {{2}, {1}, {2}, {1}, {1}, 1}));
  const auto [dx, dw, db] = conv_backward(x, x, w, {.padding = {1}});
  AS_RELEASED(dx);
  AS_RELEASED(dw);
  AS_RELEASED(db);
  AS_RELEASED(deconv_backward(x, x, w, {.padding = {1}}, {.x = Request::skip}).weight);
  AS_RELEASED(linear(rows, m));
  AS_RELEASED(linear(rows, m, b));
  AS_RELEASED(
      linear_backward(wave({3, 2}), rows, m, {{}, {ones({2, 4}), Request::add}, Request::skip})
          .weight);
  AS_RELEASED(matmul(rows, transpose(m)));
  AS_RELEASED(einsum("ik,jk->ji", {rows, m}));
  AS_RELEASED(attention(x, x, x));
  AS_RELEASED(attention(x, x, x, wave({4, 4})));
  AS_RELEASED(
      attention(x, x, x, {}, {.causal = true, .scale = 2, .soft_cap = 3, .causal_offset = 1}));
  const auto [dq, dk, dv] = attention_backward(x, x, x, x, {});
  AS_RELEASED(concat({dq, dk, dv}));
}

PART(norms) {
  const NDArray x = wave({2, 4, 2}), dy = wave({2, 4, 2}, 1);
  const NDArray scale = wave({4}, 2), bias = wave({4}, 3), variance = scale + 1;
  AS_RELEASED(batch_norm(x, scale, bias, bias, variance));
  AS_RELEASED(batch_norm_backward(dy, x, scale, bias, variance, {.axis = 1, .epsilon = 0.1}).scale);
  const NDArray running = zeros({4});
  const auto [y, centre, spread] =
      batch_norm_training(x, scale, bias, running, ones({4}), {1, 0.1, 0.5});
  AS_RELEASED(y);
  AS_RELEASED(running);
  const auto [dx, dscale, dbias] = batch_norm_training_backward(dy, x, scale, centre, spread);
  AS_RELEASED(dx);
  AS_RELEASED(concat({dscale, dbias}));
  AS_RELEASED(layer_norm(x, {}, {}, {.axis = 1, .epsilon = 0.1}));
  AS_RELEASED(
      layer_norm_backward(dy, x, {}, {1}, {.scale = Request::skip, .bias = Request::skip}).x);
  AS_RELEASED(rms_norm(x, wave({2})));
  AS_RELEASED(rms_norm_backward(dy, x, wave({2})).scale);
  AS_RELEASED(group_norm(x, scale, bias, {.groups = 2, .epsilon = 0.1}));
  AS_RELEASED(group_norm_backward(dy, x, scale, {2}).x);
  AS_RELEASED(instance_norm(x, scale, bias, {.epsilon = 0.1}));
  AS_RELEASED(lrn(x));
  AS_RELEASED(lrn_backward(dy, x, {.size = 3, .alpha = 0.5, .beta = 0.5, .k = 2}));
}

PART(images) {
  const NDArray x = wave({1, 1, 4, 4}), small = wave({1, 1, 2, 2}, 1);
  AS_RELEASED(max_pool(x, {{2}}));
  AS_RELEASED(max_pool(
      x, {.kernel = {2}, .stride = {1}, .padding = {1}, .padding_end = {0}, .dilation = {2}}));
  AS_RELEASED(avg_pool(
      x,
      {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true, .count_padding = false}));
  const auto [largest, places] = max_pool_with_indices(x, {{2}});
  AS_RELEASED(largest);
  AS_RELEASED(places);
  AS_RELEASED(global_max_pool(x));
  AS_RELEASED(global_avg_pool(x));
  AS_RELEASED(adaptive_max_pool(x, {3}));
  AS_RELEASED(adaptive_avg_pool(x, {3, 2}));
  AS_RELEASED(max_pool_backward(small, x, {{2}}));
  AS_RELEASED(avg_pool_backward(small, x.shape(), {{2}}));
  AS_RELEASED(adaptive_max_pool_backward(small, x));
  AS_RELEASED(adaptive_avg_pool_backward(small, x.shape()));
  AS_RELEASED(upsample(small, 2));
  AS_RELEASED(upsample(small, 2, Interpolation::linear));
  AS_RELEASED(resize(
      x, {.size = {2}, .mode = Interpolation::linear, .antialias = true, .exclude_outside = true}));
  AS_RELEASED(resize(
      x, {.scale = {2}, .mode = Interpolation::cubic, .axes = {3}, .cubic_coefficient = -0.5}));
  AS_RELEASED(
      resize(x, {{7}, {}, Interpolation::nearest, Coordinates::half_pixel, NearestRounding::ceil}));
  AS_RELEASED(resize(x, {{7}, {}, Interpolation::linear, Coordinates::align_corners}));
  AS_RELEASED(resize(x, {.size = {3},
                         .mode = Interpolation::linear,
                         .coordinates = Coordinates::crop,
                         .crop = {{0.1, 0.2}, {0.9, 1.3}, 5}}));
  AS_RELEASED(resize_backward(x, small.shape(), {.scale = {2}}));
  AS_RELEASED(grid_sample(x, wave({1, 2, 2, 2})));
  AS_RELEASED(
      grid_sample(x, wave({1, 2, 2, 2}) * 2, {Interpolation::cubic, GridPadding::border, true}));
  const NDArray boxes = from_vector<float>({0, 0, 2, 2, 0, 0, 2, 3, 2, 2, 3, 3}, {3, 4});
  AS_RELEASED(
      roi_align(x, boxes, zeros({3}, DType::i64), {{2, 2}, 0.9, 2, false, RoiPooling::average}));
  AS_RELEASED(non_max_suppression(unsqueeze(boxes, {0}), wave({1, 1, 3})));
  AS_RELEASED(non_max_suppression(unsqueeze(boxes, {0}), wave({1, 1, 3}), {0.9, -0.7, 2, true}));
}

PART(recurrent) {
  const NDArray x = wave({3, 1, 2}), state = wave({1, 1, 2}, 4);
  const RecurrentWeights four{wave({1, 8, 2}, 1), wave({1, 8, 2}, 2), wave({1, 16}), wave({1, 6})};
  const auto [y, last] = lstm(x, four, {.initial = {state, state}, .clip = 0.5});
  const auto [hidden, cell] = last;
  AS_RELEASED(y);
  AS_RELEASED(concat({hidden, cell}));
  AS_RELEASED(
      lstm(x, four, {.direction = Direction::reverse, .lengths = full({1}, 2, DType::i32)}).y);
  AS_RELEASED(
      gru(x, {wave({2, 6, 2}), wave({2, 6, 2}, 1)}, {.direction = Direction::bidirectional}).y);
  AS_RELEASED(gru(x, {wave({1, 6, 2}), wave({1, 6, 2}, 1)},
                  {.batch_first = true, .linear_before_reset = true})
                  .y);
}

PART(losses) {
  const NDArray x = wave({2, 3}), target = wave({2, 3}, 1), labels = from_vector<int64_t>({2, 0});
  AS_RELEASED(cross_entropy(x, labels));
  AS_RELEASED(cross_entropy(x, labels, {.reduction = LossReduction::none, .ignore_index = 0}));
  AS_RELEASED(cross_entropy(x, labels, wave({3}) + 1, {LossReduction::sum, -100, 0.1}));
  AS_RELEASED(cross_entropy_backward(ones({}), x, labels));
  AS_RELEASED(mse_loss(x, target));
  AS_RELEASED(mse_loss_backward(ones({}), x, target, {LossReduction::sum}));
  Generator generator(3);
  AS_RELEASED(dropout(x, 0.5, generator));
  AS_RELEASED(dropout_backward(target, 0.5, Generator(3)));
}

PART(quantized) {
  const NDArray step = full({}, 0.0213), zero = full({}, 100, DType::u8);
  const NDArray x = quantize_affine(wave({1, 2, 2, 2}), step, zero);
  const NDArray w = quantize_affine(wave({2, 2}, 1), step, zeros({}, DType::i8));
  AS_RELEASED(x);
  AS_RELEASED(dequantize_affine(x, step, zero));
  AS_RELEASED(dequantize_affine(w, wave({2}) + 1, {}, {.axis = 0, .block_size = 0}));
  const auto [values, scale, zero_point] = dynamic_quantize(wave({5}));
  AS_RELEASED(values);
  AS_RELEASED(scale);
  AS_RELEASED(zero_point);
  const Quantization scales{.x_scale = step, .x_zero_point = zero, .weight_scale = step};
  AS_RELEASED(quantized_conv(x, reshape(w, {2, 2, 1, 1}), scales, {.padding = {1}}));
  AS_RELEASED(quantized_linear(x, w, {step, zero, step, {}, wave({2}), wave({1, 2, 2, 2})}));
  AS_RELEASED(quantized_matmul(x, w, {}));
  AS_RELEASED(quantized_add(x, step, zero, x, step, zero, step, zero));
}
