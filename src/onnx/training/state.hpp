#pragma once

#include <mutex>

#include "onnx/load.hpp"
#include "onnx/training/layers.hpp"
#include "onnx/training/roles.hpp"
#include "onnx/weights.hpp"
#include "tenon/creation.hpp"
#include "tenon/trainable.hpp"

namespace tenon {

/// A parsed file, the arrays that have taken the place of its tensors, and the models made of both.
class detail::TrainableState {
 public:
  struct Weight {
    onnx::Tensor* tensor;
    onnx::Role role;
    bool is_frozen;
    /// It is an array that can be written. Until someone needs that, it stays in the file.
    bool is_own = false;
    /// It has been handed out for training, replaced or merged.
    bool may_have_changed = false;
  };

  /// One of `file` and `bytes` holds the model.
  static TrainableModel load(std::optional<MappedFile> file, std::string bytes,
                             onnx::Weights weights, const std::string& label,
                             const TrainableOptions& options);

  TrainableState(std::optional<MappedFile> mapped, std::string bytes, onnx::Weights reader,
                 TrainableOptions options)
      : mapped_(std::move(mapped)),
        bytes_(std::move(bytes)),
        reader_(std::move(reader)),
        options_(std::move(options)) {}

  /// Those for which `is_wanted` holds, made its own.
  NamedArrays arrays(bool (*is_wanted)(const Weight& weight));
  void set_frozen(const std::vector<std::string>& patterns, bool is_frozen);
  void replace(const std::string& name, const NDArray& array);
  std::vector<LinearLayer> linear_layers();
  void set_adapter(const Lora& adapter);
  void merge_adapter();
  const std::optional<Lora>& adapter() const { return adapter_; }
  Generator& generator() const { return *generator_; }

  /// What runs, with all the outputs if none are named.
  Model model(bool is_training, const std::vector<std::string>& outputs);
  /// Throws if a gradient would have to pass where the model rounds to integers.
  void require_gradients(const Model& model, const NamedArrays& inputs);

  /// Has a function that is being traced be traced again once `model` gives another.
  void be_watched() const;

  void save(const std::string& path, const SaveOptions& options);

 private:
  /// Throws if the file was written since it was loaded.
  const onnx::ModelFile& file() const;
  std::string_view bytes() const { return mapped_ ? mapped_->bytes() : bytes_; }
  std::shared_ptr<const onnx::Planned> plan(bool is_training);
  NDArray own(Weight& weight);
  void forget_models();
  void put(Weight& weight, NDArray array);

  std::optional<MappedFile> mapped_;
  std::string bytes_;
  onnx::Weights reader_;
  TrainableOptions options_;
  std::deque<std::string> new_names_;
  onnx::ModelFile file_;
  std::shared_ptr<Generator> generator_ =
      std::make_shared<Generator>(options_.model.seed.value_or(0));

  std::recursive_mutex mutex_;  ///< For what members that are const in public change.
  std::vector<Weight> weights_;
  std::map<const onnx::Tensor*, NDArray> arrays_;
  std::optional<Lora> adapter_;
  bool has_new_shapes_ = false;
  bool quantizes_ = false;
  std::map<std::pair<bool, std::vector<std::string>>, Model> models_;
  NDArray revision_ = zeros({1});
};

}  // namespace tenon
