// Operators that draw. `onnx/draws.hpp` says where their draws come from.

#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/registry.hpp"

namespace tenon::onnx {
namespace {

constexpr bool is_index(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

constexpr TypeChoice random_type{"dtype", is_floating};
constexpr TypeChoice coin_type{"dtype"};
constexpr TypeChoice class_type{"dtype", is_index};

NDArray drawn(const Call& call, const char* distribution, const Sizes& shape, DType dtype) {
  return sized::call("random", {call.draw()},
                     {{"distribution", distribution}, {"dtype", std::string(to_string(dtype))}},
                     {{"shape", shape}})[0];
}

NDArray stretched(const NDArray& x, double scale, double shift) {
  return scale == 1 && shift == 0 ? x : (widened(x) * scale + shift).astype(x.dtype());
}

NDArray normal(const Call& call, const Sizes& shape, DType dtype) {
  return stretched(drawn(call, "normal", shape, dtype), call.node.real("scale", 1),
                   call.node.real("mean", 0));
}

NDArray uniform(const Call& call, const Sizes& shape, DType dtype) {
  const double low = call.node.real("low", 0);
  return stretched(drawn(call, "uniform", shape, dtype), call.node.real("high", 1) - low, low);
}

using Distribution = NDArray (*)(const Call& call, const Sizes& shape, DType dtype);

template <Distribution distribution>
NDArray of_stated_shape(const Call& call) {
  const Shape shape = call.node.integers("shape");
  return distribution(call, {shape.begin(), shape.end()},
                      random_type.of(call.node).value_or(DType::f32));
}

template <Distribution distribution>
NDArray like_input(const Call& call) {
  return distribution(call, sized::shape(call[0]),
                      random_type.of(call.node).value_or(call[0].dtype()));
}

NDArray import_bernoulli(const Call& call) {
  const NDArray chances = widened(call[0]);
  return less(drawn(call, "uniform", sized::shape(chances), chances.dtype()), chances)
      .astype(coin_type.of(call.node).value_or(call[0].dtype()));
}

// The largest of the logits plus Gumbel's noise is a sample of their softmax.
NDArray import_multinomial(const Call& call) {
  check_rank(call[0], "the input", 2, 2);
  const NDArray logits = unsqueeze(call[0].astype(DType::f64), {1});
  Sizes shape = sized::shape(logits);
  shape[1] = call.node.integer("sample_size", 1);
  const NDArray noise = log(-log(drawn(call, "uniform", shape, DType::f64)));
  return argmax(logits - noise, {.axes = {2}})
      .astype(class_type.of(call.node).value_or(DType::i32));
}

Arrays import_dropout(const Call& call) {
  const NDArray& x = call[0];
  const bool drops = call.node.training ? *call.node.training : call.has(2) && call[2].item<bool>();
  const double ratio = !drops        ? 0
                       : call.has(1) ? call[1].item<double>()
                                     : call.node.real("ratio", 0.5);
  if (ratio == 0 && !call.wants(1)) return {x};
  if (ratio == 0) return {x, filled_like(x, 1, call.node.opset < 10 ? x.dtype() : DType::boolean)};
  const auto thinned = [&](const NDArray& values) {
    return tenon::call("dropout", {values, call.draw()}, {{"probability", ratio}})[0];
  };
  return {thinned(x), call.wants(1) ? thinned(filled_like(x, 1, DType::f32)).astype(DType::boolean)
                                    : NDArray()};
}

constexpr Traits draws_floats = {
    .measures = {0}, .refusal = refuse_others<random_type>, .draws = true};

constexpr Operator random_table[] = {
    {"Bernoulli", import_bernoulli, {.refusal = refuse_others<coin_type>, .draws = true}},
    {"Dropout", import_dropout, {.reads = {1, 2}, .draws_if = 2}},
    {"Multinomial", import_multinomial, {.refusal = refuse_others<class_type>, .draws = true}},
    {"RandomNormal", of_stated_shape<normal>, draws_floats},
    {"RandomNormalLike", like_input<normal>, draws_floats},
    {"RandomUniform", of_stated_shape<uniform>, draws_floats},
    {"RandomUniformLike", like_input<uniform>, draws_floats},
};

}  // namespace

std::span<const Operator> random_operators() { return random_table; }

}  // namespace tenon::onnx
