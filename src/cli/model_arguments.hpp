#pragma once

#include "cli/command.hpp"
#include "tenon/onnx.hpp"

namespace tenon::cli {

/// The model's path and the options that choose how it runs, which most commands share.
class ModelArguments {
 public:
  /// Commands that compare runs need a seed even if none is given.
  explicit ModelArguments(std::optional<int> seed = 0) : seed_(seed) {}

  void declare(const Arguments& arguments, const std::string& what = "The ONNX model");

  const std::string& path() const { return path_; }
  /// Whether any setting but the threads was given.
  bool has_onnx_settings() const;
  ModelOptions options() const;
  /// Loads the tuning file too. A `path` that is given takes the place of the model's.
  Model load(const std::string& path = {}) const;
  Model load_with(const ModelOptions& options) const;

  /// The start of a report: the model, the settings in force and the inputs.
  Report describe(const NamedArrays& inputs) const;

 private:
  std::string path_;
  std::optional<int> threads_;
  std::string backend_;
  std::string tuning_;
  std::optional<int> seed_;
  std::string precision_ = "f32";
  std::vector<std::string> keep_f32_;
  bool no_winograd_ = false;
  bool exact_nan_ = false;
  bool strict_ = false;
  bool flush_denormals_ = false;
  bool no_fuse_ = false;
  bool no_compile_ = false;
};

}  // namespace tenon::cli
