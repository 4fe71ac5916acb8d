// What is known of a call's result in terms of open sizes. `infer` remains the authority: unless a
// rule repeats all its checks, it runs for each new set of sizes, and the rule only tells the
// passes which sizes are equal. An operator without a rule thus works, and at worst prevents a
// fusion.

#include "compile/sizes/rules.hpp"

#include <algorithm>

#include "compile/match.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "ops/attention.hpp"
#include "ops/batch_norm.hpp"
#include "ops/bitcast.hpp"
#include "ops/blocks.hpp"
#include "ops/cached_attention.hpp"
#include "ops/concat.hpp"
#include "ops/cumsum.hpp"
#include "ops/deconv.hpp"
#include "ops/dft.hpp"
#include "ops/dropout.hpp"
#include "ops/elementwise.hpp"
#include "ops/gather.hpp"
#include "ops/l2_normalize.hpp"
#include "ops/layer_norm.hpp"
#include "ops/linear.hpp"
#include "ops/lrn.hpp"
#include "ops/matmul.hpp"
#include "ops/pad.hpp"
#include "ops/pool.hpp"
#include "ops/quantized_layers.hpp"
#include "ops/random.hpp"
#include "ops/rearrange.hpp"
#include "ops/recurrent.hpp"
#include "ops/reduce.hpp"
#include "ops/resize.hpp"
#include "ops/rotary.hpp"
#include "ops/scatter.hpp"
#include "ops/softmax.hpp"
#include "ops/top_k.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

using Operands = std::vector<Value*>;

template <class... Ts>
bool is_one_of(const Op& op) {
  return (op.is(Ts::names) || ...);
}

/// For sizes that are equal now. Whether they stay so becomes a condition.
void equate(const Size& a, const Size& b) { static_cast<void>(a == b); }

Sizes reshaped(const Sizes& x, Sizes target) {
  const auto rest = std::ranges::find(target, Size(-1));
  if (rest != target.end()) {
    *rest = 1;
    *rest = sized::product(x) / sized::product(target);
  }
  equate(sized::product(x), sized::product(target));
  return target;
}

Sizes sliced(Sizes x, const Op& op) {
  Size& size = x[normalize_axis(op.as<Slice>()->axis, x.size())];
  const auto bound = [&](const Size& at) -> Size {
    if (same(at, 0)) return 0;
    if (at >= 0) return at > size ? size : at;
    return at + size < 0 ? 0 : at + size;
  };
  const Size length = bound(op.sizes("stop")[0]) - bound(op.sizes("start")[0]);
  size = length <= 0 ? 0 : (length - 1) / op.as<Slice>()->step + 1;
  return x;
}

Sizes concatenated(const Operands& parts, int64_t axis) {
  Sizes shape = parts[0]->sizes;
  const size_t along = normalize_axis(axis, shape.size());
  for (const Value* part : std::span(parts).subspan(1)) {
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i == along)
        shape[i] = shape[i] + part->sizes[i];
      else
        equate(shape[i], part->sizes[i]);
    }
  }
  return shape;
}

/// The result of an operator whose rule repeats all that `infer` checks of sizes.
std::optional<Sizes> by_complete_rule(const Op& op, const Operands& in) {
  Sizes x = in[0]->sizes;
  if (const auto* elementwise = Elementwise::from(op)) {
    if (elementwise->formula().is_backward) return std::nullopt;
    for (const Value* input : in) x = broadcast_sizes(x, input->sizes);
    return x;
  }
  if (const auto* copy = op.as<Copy>(); copy != nullptr && copy->layout.strides.empty()) return x;
  if (const auto* concat = op.as<Concat>()) return concatenated(in, concat->axis);
  if (op.is(Reshape::names)) return reshaped(x, op.sizes("shape"));
  if (op.is(Slice::names)) return sliced(x, op);
  if (op.is(Broadcast::names)) {
    const Sizes target = op.sizes("shape");
    std::ranges::for_each(target, tell_small_apart);
    return broadcast_sizes(x, target);
  }
  if (const auto* transposition = op.as<Transpose>()) {
    const Dims order = transposition->full_order(x.size());
    for (size_t axis = 0; axis < x.size(); ++axis) x[axis] = in[0]->sizes[order[axis]];
    return x;
  }
  return std::nullopt;
}

/// Has `infer` run for each new set of sizes. Every size that it gives is a new unknown.
std::vector<Sizes> inferred(SizeTable& table, const Op& op, const Operands& inputs,
                            const Descs& outputs) {
  Sizes operands;
  for (const sized::SizeAttribute& attribute : op.open_attributes())
    operands.insert(operands.end(), attribute.sizes.begin(), attribute.sizes.end());
  Signature key;
  sign_with_open_places(op, key);
  Descs descs;
  for (const Value* input : inputs) {
    descs.push_back(input != nullptr ? input->desc : Desc());
    key.add(input != nullptr ? std::ssize(input->sizes) << 8 | static_cast<int>(input->desc.dtype)
                             : -1);
    if (input != nullptr) operands.insert(operands.end(), input->sizes.begin(), input->sizes.end());
  }
  Numbers samples;
  Numbers ranks;
  for (const Desc& output : outputs) {
    samples.insert(samples.end(), output.shape.begin(), output.shape.end());
    ranks.push_back(static_cast<int64_t>(output.rank()) << 8 | static_cast<int>(output.dtype));
  }

  const auto infer = [op = op.clone(), descs, ranks](std::span<const int64_t> values,
                                                     Numbers& unknowns) {
    const int64_t* next = values.data();
    const OpPointer bound = op->open_attributes().empty() ? op : op->bound(next);
    Descs given = descs;
    for (Desc& desc : given) {
      if (desc) desc = {Dims::of(std::span(next, desc.rank())), desc.dtype};
      next += desc.rank();
    }
    const Descs results = infer_outputs(*bound, given);
    for (const Desc& result : results)
      unknowns.insert(unknowns.end(), result.shape.begin(), result.shape.end());
    return std::ranges::equal(results, ranks, {}, [](const Desc& result) {
      return static_cast<int64_t>(result.rank()) << 8 | static_cast<int>(result.dtype);
    });
  };
  const Sizes all = table.call({key.words().begin(), key.words().end()}, operands, samples, infer);
  std::vector<Sizes> shapes;
  for (size_t first = 0; const Desc& output : outputs) {
    shapes.push_back(part_of(all, first, first + output.rank()));
    first += output.rank();
  }
  return shapes;
}

// The rules below change a copy of the inferred shape, and leave alone what they do not know.

void multiply_matrices(Sizes a, Sizes b, Sizes& y) {
  equate(a.back(), b[b.size() - std::min<size_t>(b.size(), 2)]);
  const Sizes rows = a.size() > 1 ? Sizes{a[a.size() - 2]} : Sizes{};
  const Sizes columns = b.size() > 1 ? Sizes{b.back()} : Sizes{};
  for (Sizes* batch : {&a, &b}) batch->resize(batch->size() - std::min<size_t>(batch->size(), 2));
  y = joined(joined(broadcast_sizes(a, b), rows), columns);
}

/// A convolution, or a pooling if the kernel is an attribute.
void slide(const Op& op, const Sizes& x, const Dims& kernel, const Dims& stride, Sizes& y) {
  const size_t rank = x.size() - 2;
  const auto per_axis = [&](const Sizes& given, size_t axis, const Size& fallback) {
    return given.empty() ? fallback : given[given.size() == rank ? axis : 0];
  };
  for (size_t axis = 0; axis < rank; ++axis) {
    const Size before = per_axis(op.sizes("padding"), axis, 0);
    const Size after = per_axis(op.sizes("padding_end"), axis, before);
    const Size reach =
        (per_axis(sizes_from(kernel), axis, 1) - 1) * per_axis(op.sizes("dilation"), axis, 1) + 1;
    const Size step = per_axis(sizes_from(stride), axis, 1);
    y[axis + 2] = (x[axis + 2] + before + after - reach) / step + 1;
  }
}

void convolve(const Op& op, const Operands& in, Sizes& y) {
  const Sizes& x = in[0]->sizes;
  y[0] = x[0];
  if (has_open(in[1]->sizes)) return;
  settle(x[1]);
  y[1] = sample_of(y[1]);
  const Dims stride = samples_of(op.sizes("stride"));
  if (!op.is(Deconv::names)) return slide(op, x, in[1]->desc.shape.slice(2), stride, y);
  const Dims steps = per_axis(stride, x.size() - 2, 1, 1, "stride");
  for (size_t axis = 2; axis < x.size() && op.open_attributes().empty(); ++axis)
    y[axis] = (x[axis] - sample_of(x[axis])) * steps[axis - 2] + sample_of(y[axis]);
}

void pool(const Op& op, const Sizes& x, Sizes& y) {
  std::copy_n(x.begin(), 2, y.begin());
  if (op.open_attributes().empty() && !has_open(part_of(x, 2))) {
    for (size_t axis = 2; axis < y.size(); ++axis) y[axis] = sample_of(y[axis]);
  }
}

template <class... Ts>
std::optional<Reduction> reduction_among(const Op& op) {
  std::optional<Reduction> found;
  ((op.is(Ts::names) ? void(found = op.as<Ts>()->reduction()) : void()), ...);
  return found;
}

void reduce(const Reduction& reduction, const Sizes& x, Sizes& y) {
  const Dims axes = reduction.reduced_axes(x.size());
  y.clear();
  for (int64_t axis = 0; axis < std::ssize(x); ++axis) {
    if (!contains(axes, axis) || reduction.keep_dims)
      y.push_back(contains(axes, axis) ? 1 : x[axis]);
  }
}

void pad_sizes(const Op& op, const Sizes& x, Sizes& y) {
  const Sizes before = op.sizes("padding");
  y = x;
  for (const Sizes& added :
       {before, op.sizes("padding_end").empty() ? before : op.sizes("padding_end")}) {
    for (size_t i = 1; i <= added.size(); ++i)
      y[y.size() - i] = y[y.size() - i] + added[added.size() - i];
  }
}

void resize_sizes(const Op& op, const Sizes& x, Sizes& y) {
  const Dims& given = op.as<Resize>()->options.axes;
  const Dims axes = given.empty() ? all_axes(x.size()).slice(2) : normalize_axes(given, x.size());
  for (int64_t axis = 0; axis < std::ssize(x); ++axis) {
    if (!contains(axes, axis)) y[axis] = x[axis];
  }
  const Sizes sizes = op.sizes("size");
  for (size_t i = 0; sizes.size() == axes.size() && i < axes.size(); ++i) y[axes[i]] = sizes[i];
}

void pick(const Op& op, const Sizes& x, const Sizes& indices, Sizes& y) {
  if (const auto* gather = op.as<Gather>()) {
    const size_t axis = normalize_axis(gather->axis, x.size());
    y = joined(joined(part_of(x, 0, axis), indices), part_of(x, axis + 1));
  } else if (const auto* tuples = op.as<GatherNd>()) {
    settle(indices.back());
    y = joined(part_of(indices, 0, indices.size() - 1),
               part_of(x, tuples->batch_axes + sample_of(indices.back())));
  } else {
    y = indices;
  }
}

void attend(const Operands& in, Sizes& y) {
  const Sizes& query = in[0]->sizes;
  const Sizes& key = in[1]->sizes;
  for (const size_t axis : {0, 3}) equate(key[axis], query[axis]);
  for (const size_t axis : {0, 1, 2}) equate(in[2]->sizes[axis], key[axis]);
  y = joined(part_of(query, 0, 3), {in[2]->sizes[3]});
}

void recur(const Operands& in, std::vector<Sizes>& out) {
  const Sizes& x = in[RecurrentInput::x]->sizes;
  const Sizes& weight = in[RecurrentInput::recurrent]->sizes;
  equate(x[2], in[RecurrentInput::weight]->sizes[2]);
  for (Sizes& state : out) state = {weight[0], x[1], weight[2]};
  out[0].insert(out[0].begin(), x[0]);
}

bool keeps_shape(const Op& op) {
  // Only a backward formula comes this far.
  if (Elementwise::from(op) != nullptr) return true;
  return is_one_of<Copy, AddN, Softmax, LogSoftmax, Cumsum, Cumprod, LogCumSumExp, Bitcast, Flip,
                   Triangle, LayerNorm, RmsNorm, BatchNorm, GroupNorm, Lrn, L2Normalize,
                   QuantizeAffine, DequantizeAffine, DynamicQuantize, QuantizedAdd, ScatterElements,
                   ScatterNd, Dropout, RotaryEmbedding, CachedAttention, WriteToCache>(op);
}

void predict(const Op& op, const Operands& in, std::vector<Sizes>& out) {
  const Sizes& x = in[0]->sizes;
  Sizes& y = out[0];
  const auto reduction = reduction_among<Sum, Mean, Prod, Max, Min, LogSumExp, L1Norm, L2Norm, Any,
                                         All, ArgMax, ArgMin>(op);
  if (reduction) return reduce(*reduction, x, y);
  if (is_one_of<Matmul, QuantizedMatmul>(op)) return multiply_matrices(x, in[1]->sizes, y);
  if (is_one_of<Conv, QuantizedConv, Deconv>(op)) return convolve(op, in, y);
  if (is_one_of<MaxPool, MaxPoolWithIndices, AvgPool, QuantizedAvgPool>(op)) return pool(op, x, y);
  if (is_one_of<AdaptiveMaxPool, AdaptiveAvgPool>(op)) return pool(op, x, y);
  if (is_one_of<Gather, GatherNd, GatherElements>(op)) return pick(op, x, in[1]->sizes, y);
  if (is_one_of<Attention, MaskedAttention>(op)) return attend(in, y);
  if (is_one_of<Lstm, Gru>(op)) return recur(in, out);
  if (op.is(BlockLstm::names)) {
    settle(x[2]);
    y = {x[0], sample_of(y[1]), x[1], sample_of(y[3])};
    out[1] = out[2] = part_of(y, 1);
    return;
  }
  if (op.is(Pad::names)) return pad_sizes(op, x, y);
  if (op.is(Resize::names)) return resize_sizes(op, x, y);
  if (is_one_of<Linear, QuantizedLinear>(op)) {
    equate(x.back(), in[1]->sizes[1]);
    y = joined(part_of(x, 0, x.size() - 1), {in[1]->sizes[0]});
  } else if (is_one_of<BlockLinear, BlockLinearBackward, BlockGather>(op)) {
    const bool is_linear = !op.is(BlockGather::names);
    if (!has_open(in[1]->sizes)) y.back() = sample_of(y.back());
    y = joined(part_of(x, 0, x.size() - (is_linear ? 1 : 0)), {y.back()});
  } else if (const auto* top = op.as<TopK>()) {
    y = x;
    y[normalize_axis(top->options.axis, x.size())] = op.sizes("k")[0];
    out[1] = y;
  } else if (const auto* dft = op.as<Dft>()) {
    const size_t axis = normalize_axis(dft->options.axis, x.size());
    y = joined(joined(part_of(x, 0, axis), {y[axis]}),
               joined(part_of(x, axis + 1, x.size() - 1), {sample_of(y.back())}));
  } else if (op.is(Random::names)) {
    y = op.sizes("shape");
  } else if (keeps_shape(op)) {
    y = x;
  }
}

}  // namespace

void tell_small_apart(const Size& size) {
  if (size < 2) settle(size);
}

Sizes broadcast_sizes(const Sizes& a, const Sizes& b) {
  Sizes result = aligned(a, b.size());
  const Sizes other = aligned(b, a.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (same(result[axis], 1))
      result[axis] = other[axis];
    else if (!same(other[axis], 1))
      equate(result[axis], other[axis]);
  }
  return result;
}

std::vector<Sizes> result_shapes(SizeTable& table, const Op& op, const std::vector<Value*>& inputs,
                                 const Descs& samples) {
  std::vector<Sizes> shapes;
  const auto is_open = [](const Value* input) { return input && has_open(input->sizes); };
  if (op.open_attributes().empty() && std::ranges::none_of(inputs, is_open)) {
    for (const Desc& sample : samples) shapes.push_back(sizes_from(sample.shape));
    return shapes;
  }
  if (std::optional<Sizes> shape = inputs[0] ? by_complete_rule(op, inputs) : std::nullopt) {
    require<Error>(samples_of(*shape) == samples[0].shape, op.name(), ": its rule gives ",
                   samples_of(*shape), " for ", samples[0].shape);
    shapes = {std::move(*shape)};
  } else {
    shapes = inferred(table, op, inputs, samples);
    std::vector<Sizes> predicted = shapes;
    if (inputs[0] != nullptr && !shapes.empty()) predict(op, inputs, predicted);
    for (size_t i = 0; i < shapes.size(); ++i) {
      // Unlike the unknown, the prediction may have come later, and so not have replaced it.
      if (shapes[i] == predicted[i]) shapes[i] = predicted[i];
    }
  }
  for (const Sizes& shape : shapes) std::ranges::for_each(shape, tell_small_apart);
  return shapes;
}

}  // namespace tenon
