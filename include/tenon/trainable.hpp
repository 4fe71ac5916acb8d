#pragma once

#include "tenon/lora.hpp"
#include "tenon/onnx.hpp"

// Fine-tuning an ONNX model. Link tenon::onnx.

namespace tenon {

namespace detail {
class TrainableState;
}  // namespace detail

struct TrainableOptions {
  /// How it runs. Its `seed`, or else 0, is that of the model's generator.
  ModelOptions model = {};
  /// Weights that start frozen, as `freeze` takes them.
  std::vector<std::string> frozen = {};
  /// Keeps only a few values for `grad`, which computes the others again.
  bool recompute = false;
};

struct ForwardOptions {
  /// Dropout drops, and batch norm uses the batch's statistics and moves its running ones.
  bool training = false;
};

struct SaveOptions {
  /// Puts the weights into a second file, as happens anyway once they pass the 2 GiB that one
  /// holds.
  bool external_data = false;
};

/// An ONNX model whose weights are arrays, and whose outputs are recorded for `grad`.
///
/// Copies share it. Members that are not const must not run beside any other.
class TENON_API TrainableModel {
 public:
  /// As the file declares them.
  const ModelInfo& info() const TENON_BORROWS { return *info_; }
  const std::vector<ValueInfo>& inputs() const TENON_BORROWS { return info().inputs; }
  const std::vector<ValueInfo>& outputs() const TENON_BORROWS { return info().outputs; }

  /// What is trained: the floating-point weights that are not frozen, and those of the adapter.
  /// They require gradients, and a write to one changes the model.
  NamedArrays parameters() const;
  /// The floating-point weights, frozen or not. Frozen ones are read into memory for this.
  NamedArrays weights() const;
  /// The running means and variances of batch norms.
  NamedArrays statistics() const;
  /// What a checkpoint needs beside the generator: the parameters, the statistics, and the weights
  /// that were replaced, merged, or frozen after they had been parameters.
  NamedArrays state() const;
  /// From which dropout and other random nodes draw.
  Generator& generator() const TENON_BORROWS;

  /// These take names of weights, or patterns with * and ?, each of which must match some weight.
  /// A frozen weight is packed once, and nothing is saved or computed for its gradient.
  void freeze(const std::vector<std::string>& patterns);
  void unfreeze(const std::vector<std::string>& patterns);
  /// Puts a copy of an array of the same dtype and rank in place of a weight, as for a head with
  /// other classes. Arrays that were handed out for that weight are then no longer the model's.
  void replace(const std::string& name, const NDArray& array);

  /// The outputs, in the graph's order.
  NamedArrays forward(const NamedArrays& inputs, const ForwardOptions& options = {}) const;
  /// The same model, giving these outputs or inner values and computing only what they need.
  TrainableModel with_outputs(const std::vector<std::string>& names) const;

  /// Its matrix products with a weight, under the names that their modules had in PyTorch.
  std::vector<LinearLayer> linear_layers() const;
  /// Freezes all weights, and applies the adapter beside its layers. It replaces an earlier one.
  void set_adapter(const Lora& adapter);
  std::optional<Lora> adapter() const;
  /// Adds the adapter to the weights and drops it. If a weight is quantised or has another use, it
  /// throws and changes nothing.
  void merge_adapter();

  /// Writes the whole model with its present weights, in one step or not at all. The file runs as
  /// `forward` does outside training. An adapter that is not merged becomes nodes of its own.
  void save(const std::string& path, const SaveOptions& options = {}) const;

 private:
  friend class detail::TrainableState;

  TrainableModel() = default;

  std::shared_ptr<detail::TrainableState> state_;
  std::shared_ptr<const ModelInfo> info_;
  std::vector<std::string> chosen_outputs_;
};

/// Loads what `load_onnx` does. A large file stays open, and may be replaced but not written.
TENON_API TrainableModel load_trainable(const std::string& path,
                                        const TrainableOptions& options = {});
/// As above, from a copy of the bytes of such a file.
TENON_API TrainableModel load_trainable(std::span<const std::byte> bytes,
                                        const TrainableOptions& options = {});

}  // namespace tenon
