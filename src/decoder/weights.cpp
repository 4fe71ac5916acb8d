#include "decoder/weights.hpp"

#include <algorithm>
#include <span>

#include "decoder/keys.hpp"
#include "tenon/block_formats.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::decoder {
namespace {

/// Hands out a source's tensors, and counts them.
class TensorTaker {
 public:
  TensorTaker(Source& source, DecoderWeights choice, DecoderInfo& info)
      : source_(source), choice_(choice), info_(info) {}

  bool has(const std::string& name) const { return source_.tensors.contains(name); }

  NDArray vector(const std::string& name, int64_t size) {
    const GgufTensor tensor = take(name, {size});
    if (tensor.format != BlockFormat::dense)
      throw Unsupported("the tensor " + shown(name) + " is a vector, and so must be floats");
    info_.weight_bytes["f32"] += size * sizeof(float);
    return tensor.data;
  }

  Projection matrix(const std::string& name, int64_t features, int64_t terms, bool needs_bias,
                    bool is_head = false) {
    const GgufTensor tensor = take(name + ".weight", {features, terms});
    Projection result{{tensor.data, tensor.format}, tensor.format, features};
    if (tensor.format == BlockFormat::dense) result.format = format_for(terms, is_head);
    if (const auto [values, bytes] = block_size(result.format); values > 0) {
      info_.weight_bytes[std::string(to_string(result.format))] +=
          features * (terms / values) * bytes;
    } else {
      const DType dtype = tensor.data.dtype();
      info_.weight_bytes[std::string(to_string(dtype))] += features * terms * size_of(dtype);
    }
    if (needs_bias || (name != source_.names->embedding && has(name + ".bias")))
      result.bias = vector(name + ".bias", features);
    return result;
  }

  void finish() const {
    if (source_.tensors.empty()) return;
    throw Unsupported("the tensor " + shown(source_.tensors.begin()->first) +
                      " has no place in a " + info_.architecture + " model of " +
                      std::to_string(info_.layers) + " layers");
  }

 private:
  /// An error in the head reaches the logits undamped, so it gets more bits.
  BlockFormat format_for(int64_t terms, bool is_head) const {
    const auto divides = [&](BlockFormat format) { return terms % block_size(format).values == 0; };
    if (choice_ == DecoderWeights::stored || !divides(BlockFormat::q8_0)) return BlockFormat::dense;
    if (choice_ == DecoderWeights::q8) return BlockFormat::q8_0;
    if (!is_head) return BlockFormat::q4_z;
    return divides(BlockFormat::q6_k) ? BlockFormat::q6_k : BlockFormat::q8_0;
  }

  GgufTensor take(const std::string& name, const Shape& shape) {
    const auto found = source_.tensors.extract(name);
    if (!found) throw FileError("the tensor " + shown(name) + " is missing");
    const GgufTensor& tensor = found.mapped();
    if (tensor.shape != shape) {
      throw FileError("the tensor " + shown(name) + " has the shape " + to_string(tensor.shape) +
                      ", but the settings need " + to_string(shape));
    }
    const DType dtype = tensor.data.dtype();
    if (tensor.format == BlockFormat::dense && (!is_floating(dtype) || dtype == DType::f64)) {
      throw Unsupported("the tensor " + shown(name) + " is " + std::string(to_string(dtype)) +
                        ", but a decoder takes f32, bf16, f16 or blocks");
    }
    info_.parameters += shape.product();
    return tensor;
  }

  Source& source_;
  DecoderWeights choice_;
  DecoderInfo& info_;
};

LayerWeights take_layer(TensorTaker& taker, const Source& source, int64_t number) {
  const DecoderInfo& info = source.info;
  const TensorNames& names = *source.names;
  const std::string layer = names.layers + std::to_string(number) + ".";
  const auto norm = [&](const char* name, int64_t size) {
    return taker.vector(layer + name + ".weight", size);
  };
  const auto input = [&](const char* name, int64_t heads) {
    return taker.matrix(layer + name, heads * info.head_size, info.width,
                        source.has_attention_input_bias);
  };
  const auto widening = [&](const char* name) {
    return taker.matrix(layer + name, info.feed_forward_width, info.width,
                        source.has_feed_forward_bias);
  };
  return {norm(names.attention_norm, info.width),
          {input(names.query, info.heads), input(names.key, info.key_heads),
           input(names.value, info.key_heads)},
          source.has_head_norms ? norm(names.query_norm, info.head_size) : NDArray(),
          source.has_head_norms ? norm(names.key_norm, info.head_size) : NDArray(),
          taker.matrix(layer + names.output, info.width, info.heads * info.head_size,
                       source.has_attention_output_bias),
          norm(names.feed_forward_norm, info.width),
          {widening(names.gate), widening(names.up)},
          taker.matrix(layer + names.down, info.width, info.feed_forward_width,
                       source.has_feed_forward_bias),
          source.windows[std::min<size_t>(number, source.windows.size() - 1)]};
}

/// GGUF makes neighbours of the rows i and i + half of each head, which turn together.
NDArray in_checkpoint_order(const NDArray& rows, int64_t heads) {
  const NDArray pairs = reshape(rows, {heads, rows.size(0) / heads / 2, 2, -1});
  return reshape(swap_axes(pairs, 1, 2), rows.shape());
}

}  // namespace

BlockWeight Projection::held() const {
  const NDArray rows =
      permuted_heads > 0 ? in_checkpoint_order(stored.data, permuted_heads) : stored.data;
  return {format == stored.format ? rows : quantize_blocks(rows, format), format};
}

std::vector<Projection*> Weights::projections() {
  std::vector<Projection*> all;
  for (LayerWeights& layer : layers) {
    for (Projection& projection : layer.query_key_value) all.push_back(&projection);
    all.push_back(&layer.output);
    for (Projection& projection : layer.gate_and_up) all.push_back(&projection);
    all.push_back(&layer.down);
  }
  all.push_back(&head);
  return all;
}

void Weights::prepare_for(const Lora& adapter) {
  const std::vector<LinearLayer> known = linear_layers(info);
  adapter.require_fit(known);
  for (size_t i = 0; Projection* projection : projections()) projection->name = known[i++].name;
  if (!rotation.interleaved) return;
  if (2 * rotation.pairs != info.head_size) {
    throw Unsupported(
        "it rotates only a part of each head, as no checkpoint does that an adapter is for");
  }
  rotation.interleaved = false;
  for (LayerWeights& layer : layers) {
    for (Projection& projection : std::span(layer.query_key_value).first(2)) {
      projection.permuted_heads = projection.features / info.head_size;
      if (projection.bias.defined())
        projection.bias = in_checkpoint_order(projection.bias, projection.permuted_heads);
    }
  }
}

void Weights::copy_factors(const Lora& adapter) {
  for (Projection* projection : projections()) {
    const std::string& name = projection->name;
    if (!adapter.adapts(name)) continue;
    const NamedArrays& factors = adapter.parameters();
    projection->narrowing = factors[name + ".lora_A.weight"].detach().copy();
    projection->widening = factors[name + ".lora_B.weight"].detach() * adapter.scale(name);
  }
}

void Weights::read_vectors() {
  const auto read = [](NDArray& vector) {
    if (vector.defined()) vector = vector.astype(DType::f32).copy();
  };
  for (LayerWeights& layer : layers) {
    for (NDArray* vector : {&layer.attention_norm, &layer.query_norm, &layer.key_norm,
                            &layer.output.bias, &layer.feed_forward_norm, &layer.down.bias}) {
      read(*vector);
    }
    for (Projection& projection : layer.query_key_value) read(projection.bias);
    for (Projection& projection : layer.gate_and_up) read(projection.bias);
  }
  read(final_norm);
  read(head.bias);
}

Weights::Weights(Source source, const DecoderOptions& options)
    : info(source.info), epsilon(source.epsilon), rotation(source.rotation), folder(source.folder) {
  if (info.heads % info.key_heads != 0 || info.head_size == 0 || info.head_size % 2 != 0) {
    throw FileError(
        "the settings give " + std::to_string(info.heads) + " heads of size " +
        std::to_string(info.head_size) + " and " + std::to_string(info.key_heads) +
        " key heads, but the size must be even, and the heads a multiple of the key heads");
  }
  const TensorNames& names = *source.names;
  TensorTaker taker(source, options.weights, info);
  // Of two tensors that are tied, a file may have kept either.
  if (const std::string table = names.embedding + std::string(".weight");
      !source.has_own_head && !taker.has(table)) {
    if (auto kept = source.tensors.extract(names.head + std::string(".weight")))
      source.tensors[table] = kept.mapped();
  }
  is_tied = !source.has_own_head && !taker.has(names.head + std::string(".weight"));
  embedding = taker.matrix(names.embedding, info.vocabulary, info.width, false, is_tied);
  for (int64_t number = 0; number < info.layers; ++number)
    layers.push_back(take_layer(taker, source, number));
  final_norm = taker.vector(names.final_norm + std::string(".weight"), info.width);
  head = is_tied ? embedding : taker.matrix(names.head, info.vocabulary, info.width, false, true);
  taker.finish();
  if (rotation.scaling == Rotation::Scaling::yarn) {
    // Qwen's users turn it on without raising the context.
    const double stretched =
        std::min<double>(rotation.original_context * rotation.factor, INT32_MAX);
    info.context = std::max(info.context, static_cast<int64_t>(stretched));
  }
  info.cache_bytes_per_token =
      2 * info.layers * info.key_heads * info.head_size * size_of(options.cache);
}

}  // namespace tenon::decoder

std::vector<tenon::LinearLayer> tenon::linear_layers(const DecoderInfo& info) {
  const decoder::TensorNames& names = decoder::checkpoint_names;
  const int64_t queries = info.heads * info.head_size;
  const int64_t keys = info.key_heads * info.head_size;
  std::vector<LinearLayer> layers;
  for (int64_t number = 0; number < info.layers; ++number) {
    const std::string layer = names.layers + std::to_string(number) + ".";
    layers.insert(layers.end(), {{layer + names.query, info.width, queries},
                                 {layer + names.key, info.width, keys},
                                 {layer + names.value, info.width, keys},
                                 {layer + names.output, queries, info.width},
                                 {layer + names.gate, info.width, info.feed_forward_width},
                                 {layer + names.up, info.width, info.feed_forward_width},
                                 {layer + names.down, info.feed_forward_width, info.width}});
  }
  layers.push_back({.name = names.head,
                    .in_features = info.width,
                    .out_features = info.vocabulary,
                    .is_head = true});
  return layers;
}
