// Saves a decoder as a checkpoint, with an adapter added to its weights.

#include <algorithm>
#include <filesystem>
#include <functional>
#include <random>
#include <utility>

#include "decoder/checkpoint_config.hpp"
#include "tenon/block_formats.hpp"
#include "tenon/creation.hpp"
#include "tenon/io.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/settings.hpp"
#include "tenon/trainable_decoder.hpp"

namespace tenon::decoder {
namespace {

namespace fs = std::filesystem;

/// What transformers keeps beside a model's weights and settings.
constexpr const char* companion_files[] = {"generation_config.json",
                                           "tokenizer.json",
                                           "tokenizer.model",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "chat_template.jinja",
                                           "vocab.json",
                                           "merges.txt"};

/// A folder under another name, which takes the place of an empty or missing one on `commit`.
class AtomicFolder {
 public:
  explicit AtomicFolder(const fs::path& path) : target_(fs::weakly_canonical(fs::absolute(path))) {
    if (!target_.has_filename()) target_ = target_.parent_path();
    if (fs::exists(target_) && !(fs::is_directory(target_) && fs::is_empty(target_)))
      throw FileError("it exists, and is not an empty folder");
    fs::create_directories(target_.parent_path());
    while (draft_.empty() || !fs::create_directory(draft_))
      draft_ = target_.string() + ".partial-" + std::to_string(std::random_device()());
  }
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder() {
    std::error_code ignored;
    if (!draft_.empty()) fs::remove_all(draft_, ignored);
  }

  std::string file(const std::string& name) const { return draft_ / name; }

  void commit() {
    fs::rename(draft_, target_);
    draft_.clear();
  }

 private:
  fs::path target_;
  fs::path draft_;
};

/// A tensor of the checkpoint, which is computed when its shard is written.
struct PlannedTensor {
  std::string name;
  DType dtype;
  size_t bytes;
  std::function<NDArray()> values;
};

NDArray decoded(const Projection& projection) {
  return block_gather(arange(0, projection.features, 1, DType::i64), projection.held());
}

/// With the head tied, the table of embeddings stands for it.
std::vector<PlannedTensor> plan_tensors(Weights& weights, const Lora& adapter,
                                        std::optional<DType> chosen) {
  std::vector<PlannedTensor> plan;
  const auto add = [&](const std::string& name, const NDArray& stored, int64_t size,
                       std::function<NDArray()> values) {
    const DType dtype = chosen.value_or(is_floating(stored.dtype()) ? stored.dtype() : DType::f32);
    plan.push_back({name, dtype, size * size_of(dtype), std::move(values)});
  };
  const auto add_vector = [&](const std::string& name, const NDArray& vector) {
    if (vector.defined()) add(name, vector, vector.size(), [vector] { return vector; });
  };
  const auto add_matrix = [&](const std::string& name, const Projection& matrix) {
    const Shape shape = shape_of(matrix.stored);
    add(name + ".weight", matrix.stored.data, shape.product(), [=, &adapter] {
      const NDArray values = decoded(matrix);
      return adapter.adapts(name) ? values + adapter.delta({name, shape[1], shape[0]}) : values;
    });
    add_vector(name + ".bias", matrix.bias);
  };

  const TensorNames& names = checkpoint_names;
  add_matrix(names.embedding, weights.embedding);
  for (const Projection* projection : weights.projections()) {
    if (projection != &weights.head || !weights.is_tied) add_matrix(projection->name, *projection);
  }
  for (size_t number = 0; const LayerWeights& layer : weights.layers) {
    const std::string prefix = names.layers + std::to_string(number++) + ".";
    add_vector(prefix + names.attention_norm + ".weight", layer.attention_norm);
    add_vector(prefix + names.query_norm + ".weight", layer.query_norm);
    add_vector(prefix + names.key_norm + ".weight", layer.key_norm);
    add_vector(prefix + names.feed_forward_norm + ".weight", layer.feed_forward_norm);
  }
  add_vector(names.final_norm + std::string(".weight"), weights.final_norm);
  return plan;
}

/// What was read for it is freed with the function.
NDArray take_values(PlannedTensor& tensor) {
  NDArray values = std::exchange(tensor.values, nullptr)().astype(tensor.dtype);
  if (!all(isfinite(values)).item<bool>()) {
    throw InvalidArgument("the merged tensor " + shown(tensor.name) + " is not finite in " +
                          std::string(to_string(tensor.dtype)));
  }
  return values;
}

void write_shards(const AtomicFolder& folder, std::vector<PlannedTensor> plan, size_t shard_bytes) {
  std::vector<std::vector<PlannedTensor*>> shards;
  size_t filled = 0;
  size_t total = 0;
  for (PlannedTensor& tensor : plan) {
    if (shards.empty() || filled + tensor.bytes > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().push_back(&tensor);
    filled += tensor.bytes;
    total += tensor.bytes;
  }

  const auto padded = [](size_t number) {
    const std::string digits = std::to_string(number);
    return std::string(5 - std::min<size_t>(digits.size(), 5), '0') + digits;
  };
  Json index = Json::object();
  index["metadata"]["total_size"] = total;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string place = "-" + padded(i + 1) + "-of-" + padded(shards.size());
    const std::string file = "model" + (shards.size() == 1 ? "" : place) + ".safetensors";
    NamedArrays arrays;
    for (PlannedTensor* tensor : shards[i]) {
      arrays[tensor->name] = take_values(*tensor);
      index["weight_map"][tensor->name] = file;
    }
    save_safetensors(folder.file(file), arrays, {{"format", "pt"}});
  }
  if (shards.size() > 1)
    write_file(folder.file("model.safetensors.index.json"), index.dump(2) + "\n");
}

void save_merged(Weights weights, const Lora& adapter, const std::string& path,
                 const MergeOptions& options) {
  weights.is_tied = weights.is_tied && !adapter.adapts(weights.head.name);
  std::vector<PlannedTensor> plan = plan_tensors(weights, adapter, options.dtype);
  Json config = checkpoint_config(weights);
  config["tie_word_embeddings"] = weights.is_tied;
  if (options.dtype || weights.folder.empty()) {
    // The dtype in which transformers loads them all.
    const bool is_mixed = std::ranges::any_of(
        plan, [&](const PlannedTensor& tensor) { return tensor.dtype != plan[0].dtype; });
    const DType dtype = is_mixed ? DType::f32 : plan[0].dtype;
    config["dtype"] = config["torch_dtype"] = dtype == DType::f32    ? "float32"
                                              : dtype == DType::bf16 ? "bfloat16"
                                                                     : "float16";
  }

  // A tensor that has been read stays in memory for as long as anything refers to it.
  weights.layers.clear();
  weights.embedding = weights.head = {};
  AtomicFolder folder(path);
  write_shards(folder, std::move(plan), options.shard_bytes);
  write_file(folder.file("config.json"), config.dump(2) + "\n");
  for (const char* name : companion_files) {
    const fs::path original = fs::path(weights.folder) / name;
    if (!weights.folder.empty() && fs::exists(original))
      write_file(folder.file(name), MappedFile(original).bytes());
  }
  folder.commit();
}

}  // namespace
}  // namespace tenon::decoder

void tenon::save_merged_decoder(const std::string& path, const Lora& adapter,
                                const std::string& folder, const MergeOptions& options) {
  if (options.dtype && (!is_floating(*options.dtype) || *options.dtype == DType::f64)) {
    throw InvalidArgument("a merged decoder's dtype must be f32, bf16 or f16, but is " +
                          std::string(to_string(*options.dtype)));
  }
  const Scope in_f32({.precision = Precision::f32});
  decoder::Weights weights =
      decoder::find_weights(path, {.weights = options.weights, .adapter = adapter});
  const std::string context = "cannot save the merged decoder '" + folder + "': ";
  try {
    decoder::save_merged(std::move(weights), adapter, folder, options);
  } catch (const std::filesystem::filesystem_error& error) {
    throw FileError(context + error.code().message());
  } catch (const FileError& error) {
    throw FileError(context + error.what());
  }
}
