#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/named_arrays.hpp"
#include "tenon/random.hpp"

// Low-rank adapters: a frozen linear layer's result gains scale * x A^T B^T, where A [rank, in] and
// B [out, rank] are trained. Names, first values and files are those of the PEFT library.

namespace tenon {

namespace detail {
struct LoraState;
}  // namespace detail

/// A layer of a model that an adapter can be put on.
struct LinearLayer {
  std::string name;  ///< Of the module in PyTorch, such as "model.layers.0.mlp.up_proj".
  int64_t in_features = 0;
  int64_t out_features = 0;
  bool transposed = false;  ///< Its weight is stored as [in, out], like that of GPT-2's Conv1D.
  bool is_head = false;     ///< It gives the model's logits, and is adapted only if it is named.
};

struct LoraOptions {
  int64_t rank = 8;
  double alpha = 8;    ///< The scale is alpha / rank.
  double dropout = 0;  ///< Of x on its way into A.
  /// A layer is adapted if one of these is its name, or the end of it after a dot. Each must match
  /// some layer. With neither these nor a pattern, all layers but the head are.
  std::vector<std::string> targets = {};
  /// In place of `targets`, a regular expression for the whole name.
  std::string target_pattern = {};
  uint64_t seed = 0;
  std::string base_model = {};  ///< Saved with the adapter, for programs that fetch its model.
};

/// An adapter for some layers of a model. Copies share its parameters.
class TENON_API Lora {
 public:
  /// A new adapter, whose term is zero: B is zeros, and A uniform within 1 / sqrt(in).
  explicit Lora(const std::vector<LinearLayer>& layers, const LoraOptions& options = {});

  /// The f32 arrays "LAYER.lora_A.weight" and "LAYER.lora_B.weight", which require gradients.
  const NamedArrays& parameters() const TENON_BORROWS;
  /// The names of the layers that it adapts.
  std::vector<std::string> layers() const;
  bool adapts(std::string_view layer) const;
  /// What multiplies an adapted layer's term.
  double scale(std::string_view layer) const;
  double dropout() const;

  /// Throws InvalidArgument unless each layer that it adapts is among these, with the same sizes.
  void require_fit(const std::vector<LinearLayer>& layers) const;

  /// y [..., out], the layer's result for x [..., in], plus the adapter's term. It is y itself if
  /// the layer is not adapted. With a generator x goes through dropout, as it should in training.
  NDArray apply(std::string_view layer, const NDArray& x, const NDArray& y,
                Generator* generator = nullptr) const;

  /// What merging adds to an adapted layer's weight: f32 [out, in], or [in, out] if that is
  /// transposed. No gradient flows through it.
  NDArray delta(const LinearLayer& layer) const;

  /// Writes adapter_model.safetensors and then adapter_config.json into a folder, which is made if
  /// need be. Each is replaced whole, and neither unless both could be written.
  void save(const std::string& folder) const;

 private:
  friend struct detail::LoraState;

  explicit Lora(std::shared_ptr<const detail::LoraState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::LoraState> state_;
};

/// The adapter in a folder that PEFT or `Lora::save` wrote, widened to f32.
///
/// Throws FileError if something is missing or damaged, and Unsupported if the adapter is more than
/// low-rank terms on linear layers, as with DoRA or `modules_to_save`.
TENON_API Lora load_lora(const std::string& folder);

}  // namespace tenon
