#include "tenon/quantize.hpp"

#include <algorithm>

#include "onnx/messages.hpp"
#include "onnx/node_names.hpp"
#include "onnx/quantize/rewrite.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace onnx {
namespace {

using Scheme = Layer::Scheme;

constexpr int64_t opset_of_dynamic_scales = 11;
constexpr int64_t opset_of_channel_scales = 13;

void check_arguments(const std::string& source, const std::string& destination,
                     const std::vector<NamedArrays>& samples, const QuantizeOptions& options) {
  if (samples.empty()) fail({"there are no samples to calibrate on"});
  if (options.calibration > Calibration::entropy) fail({"there is no such calibration"});
  const bool is_valid = options.percentile > 50 && options.percentile <= 100;
  if (!is_valid) fail({"the percentile must be above 50 and at most 100"});
  std::error_code missing;
  if (std::filesystem::equivalent(source, destination, missing)) {
    fail({"the destination is the source, whose f32 weights would be lost"});
  }
}

/// Upgrading a transformer may spell out its softmax, so it is spared where it can be.
int64_t opset_needed(Draft& draft) {
  const auto is_matmul = [&](const Layer& layer) { return draft.nodes()[layer.node].is("MatMul"); };
  const bool is_dynamic =
      has_attention(draft) && std::ranges::all_of(find_layers(draft), is_matmul);
  return is_dynamic ? opset_of_dynamic_scales : opset_of_channel_scales;
}

Scheme scheme_for(const DraftNode& node, const Observation& input, bool is_transformer,
                  int64_t opset) {
  if (node.is("Conv")) return Scheme::calibrated;
  if (opset < opset_of_channel_scales) return Scheme::dynamic;
  // With one row, reading the weight is all the cost. A sequence of one token may grow.
  if (input.rank > 2) return Scheme::dynamic;
  if (input.rows == 1) return Scheme::weight_only;
  return is_transformer ? Scheme::dynamic : Scheme::calibrated;
}

QuantizeSummary lower_layers(Draft& draft, const std::vector<NamedArrays>& samples,
                             const QuantizeOptions& options) {
  draft.raise_opset(opset_needed(draft));
  std::vector<std::string> names;
  for (const DraftNode& node : draft.nodes()) names.push_back(node.name);
  const std::set<std::string> kept = nodes_kept_in_f32(names, options.keep_f32);
  fold_batch_norms(draft, kept);

  QuantizeSummary summary;
  std::vector<Layer> layers = find_layers(draft);
  summary.kept = std::erase_if(
      layers, [&](const Layer& layer) { return kept.contains(draft.nodes()[layer.node].name); });
  if (layers.empty()) {
    fail({"it has no Conv, Gemm or MatMul with a fixed f32 weight",
          summary.kept > 0 ? " that keep_f32 does not name" : ""});
  }

  // Schemes depend on shapes, so the first pass watches all that any choice could need.
  Calibrator calibrator(draft, Regions(draft, layers, kept).values, layers, samples, options);
  Observations observations = calibrator.measure();
  std::erase_if(layers, [&](const Layer& layer) { return !observations.contains(layer.input); });
  const bool is_transformer = has_attention(draft);
  for (Layer& layer : layers) {
    layer.scheme = scheme_for(draft.nodes()[layer.node], observations.at(layer.input),
                              is_transformer, draft.opset());
  }
  const Regions regions(draft, layers, kept);
  for (const std::string& value : regions.values) observations.try_emplace(value);
  calibrator.narrow(regions.values, observations);
  rewrite_in_int8(draft, layers, regions, observations);

  summary.calibrated = std::ranges::count(layers, Scheme::calibrated, &Layer::scheme);
  summary.dynamic = std::ranges::count(layers, Scheme::dynamic, &Layer::scheme);
  summary.weight_only = std::ranges::count(layers, Scheme::weight_only, &Layer::scheme);
  return summary;
}

}  // namespace
}  // namespace onnx

QuantizeSummary quantize(const std::string& source, const std::string& destination,
                         const std::vector<NamedArrays>& samples, const QuantizeOptions& options) {
  try {
    onnx::check_arguments(source, destination, samples, options);
    const Scope in_f32({.precision = Precision::f32});
    const NoGrad no_grad;
    // The importer finds what is wrong with a model, so that nothing below has to.
    load_onnx(source, {.compile = false});
    AtomicFile file(destination);
    onnx::Draft draft(source);
    QuantizeSummary summary = onnx::lower_layers(draft, samples, options);
    const std::string bytes = draft.serialize(draft.nodes());
    summary.file_bytes = bytes.size();
    file.write(bytes);
    file.commit();
    return summary;
  } catch (const Error&) {
    onnx::rethrow_with("cannot quantize " + onnx::quote(source) + ": ");
  }
}

}  // namespace tenon
