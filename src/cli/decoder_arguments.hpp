#pragma once

#include "cli/input_arguments.hpp"
#include "cli/model_arguments.hpp"
#include "tenon/decoder.hpp"

namespace tenon::cli {

inline constexpr const char* model_or_decoder =
    "An ONNX model, a GGUF file or a checkpoint's folder";

/// Whether the path is that of a GGUF file or of a checkpoint, and not of an ONNX model.
bool names_decoder(const std::string& path);

/// A decoder that is ready to be timed.
struct DecoderTrial {
  Decoder decoder;
  double load_seconds;
  /// Made up. Its values do not change the time.
  Tokens prompt;
  /// The start of a report.
  Report report;
};

/// The options of the commands that also take a decoder.
class DecoderArguments {
 public:
  /// Declares only those that choose how it is held.
  void declare_storage(const Arguments& arguments);
  void declare(const Arguments& arguments);

  DecoderOptions options() const;
  /// Throws if any was given, for a command that got no decoder.
  void require_unused() const;
  /// Throws if options for ONNX models were given. `room` is left in the context after the prompt.
  DecoderTrial load(const ModelArguments& model, const InputArguments& inputs, int64_t room) const;

 private:
  std::string weights_;
  std::string cache_;
  std::string adapter_;
  std::optional<int> prompt_;
};

}  // namespace tenon::cli
