#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenon/named_arrays.hpp"
#include "tenon/settings.hpp"

// ONNX models. Link tenon::onnx.

namespace tenon {

namespace detail {
struct ModelState;
}  // namespace detail

/// The size of one axis as a model declares it.
struct Dimension {
  int64_t size = -1;  ///< -1 if it may change from run to run.
  std::string name;   ///< Such as "batch", if the model names a size that may change.
};

/// One of a model's inputs or outputs, as the model declares it.
struct ValueInfo {
  std::string name;
  /// Empty if it is not declared, or is not an array of Tenon's. Integers of four or two bits have
  /// a byte each, as i8 or u8.
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;  ///< Empty if not even the rank is declared.
  std::string type;                             ///< Both in words, as in "f32[batch, 3, 224, 224]".
};

/// What the makers of a model say about it, byte for byte.
struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_description;
  std::map<std::string, std::string> properties = {};  ///< Such as the names of its classes.
};

/// What a model takes, gives and uses.
struct ModelInfo {
  std::string name;      ///< That of its graph.
  std::string producer;  ///< The program that wrote it, with its version.
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;  ///< By domain; ONNX's own is "ai.onnx".
  std::vector<ValueInfo> inputs;          ///< Those that a run must be given.
  std::vector<ValueInfo> outputs;
  std::map<std::string, int64_t> operators;  ///< The nodes of each type, subgraphs included.
  /// Each operator, type or opset that keeps Tenon from loading it.
  std::vector<std::string> unsupported;
  size_t weight_bytes = 0;
  ModelMetadata metadata = {};
};

/// How a model runs. A setting that is left empty is that of the thread that runs it.
struct ModelOptions {
  std::optional<Backend> backend = {};
  std::optional<int> threads = {};  ///< 0 means the cores that the caller may use.
  std::optional<bool> strict = {};  ///< Throw rather than fall back to the reference.
  std::optional<bool> flush_denormals = {};
  std::optional<bool> winograd = {};
  std::optional<Precision> precision = {};
  /// Forgoes the fusions and kernels that may drop or spread a NaN.
  bool exact_nan = false;
  /// If false, the model is compiled but each call stays a step that can be observed.
  bool fuse = true;
  /// The programs kept, one per set of input shapes; the least recently used goes first.
  size_t max_programs = 32;
  /// The names of nodes that stay in f32 under a lower precision.
  std::vector<std::string> keep_f32 = {};
  /// If false, each node is an eager call and nothing is fused: slower, but easier to inspect.
  bool compile = true;
  /// Where a model that comes from memory keeps its external data. Without one it may have none.
  std::string data_folder = {};
  /// If an output is an input with rows appended, as a decoder's cache is, and comes back as that
  /// input, the next output lies in the same memory and only its new rows are written.
  bool grow_in_place = true;
  /// Random nodes draw anew in each run. With a seed, each load gives the same series of runs.
  std::optional<uint64_t> seed = {};
};

/// Shapes by the name of their input.
using NamedShapes = std::map<std::string, Shape>;

/// A loaded model. Copies share it, and every member is safe from many threads at once.
class TENON_API Model {
 public:
  const ModelInfo& info() const TENON_BORROWS;
  const std::vector<ValueInfo>& inputs() const TENON_BORROWS { return info().inputs; }
  const std::vector<ValueInfo>& outputs() const TENON_BORROWS { return info().outputs; }

  /// The outputs for the given inputs, in the graph's order. A write to one of them changes
  /// neither the inputs, the model nor another output.
  NamedArrays run(const NamedArrays& inputs) const;
  /// As above, but those outputs that `outputs` names are written into its arrays, which must have
  /// their shapes and dtypes.
  NamedArrays run(const NamedArrays& inputs, const NamedArrays& outputs) const;

  /// A model that gives these values of the main graph, outputs or inner ones, and computes only
  /// what they need. It ignores the inputs that they do not need. The two share their weights, and
  /// one series of runs.
  Model with_outputs(const std::vector<std::string>& names) const;
  /// The same model at the start of the series of runs that this seed gives. The two share all that
  /// is compiled, so it is cheap enough to call for each run.
  Model with_seed(uint64_t seed) const;

  /// Compiles the model and packs its weights for inputs of these shapes, so that their first run
  /// is as quick as the rest. An input whose declared shape is fixed may be left out.
  void prepare(const NamedShapes& shapes = {}) const;
  /// The fused graph for inputs of these shapes in Graphviz's language: one for each segment, if
  /// some shapes depend on values.
  std::string graphviz(const NamedShapes& shapes = {}) const;

 private:
  friend struct detail::ModelState;

  explicit Model(std::shared_ptr<const detail::ModelState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::ModelState> state_;
};

/// Loads the model in a file. A large one stays open, and if it is then written, a run that has yet
/// to read its weights throws.
///
/// Throws FileError if the file is damaged, and Unsupported with everything that Tenon lacks.
TENON_API Model load_onnx(const std::string& path, const ModelOptions& options = {});
/// As above, from a copy of the bytes of such a file.
TENON_API Model load_onnx(std::span<const std::byte> bytes, const ModelOptions& options = {});

/// Describes the model in a file, whether or not Tenon can run it. It reads no weights.
TENON_API ModelInfo inspect_onnx(const std::string& path);
/// As above, from the bytes of such a file.
TENON_API ModelInfo inspect_onnx(std::span<const std::byte> bytes);

}  // namespace tenon
