#include "onnx/quantize/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "onnx/messages.hpp"
#include "onnx/quantize/histogram.hpp"
#include "tenon/observe.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon::onnx {
namespace {

constexpr std::string_view probe_prefix = "calibration probe ";

/// A Monitor sees calls, and inputs and views make none. So each value gets a node that reads it.
Model load_with_probes(Draft& draft, const std::vector<std::string>& values) {
  DraftNodes nodes;
  std::map<std::string, DraftNode> probes;
  for (const std::string& value : values) {
    const std::string name = text({probe_prefix, probes.size()});
    probes[value] = {name, "IsNaN", {value}, {draft.fresh_name(name)}};
  }
  // Right behind its value, a probe keeps no array alive.
  const auto add_probes = [&](const std::vector<std::string>& of) {
    for (const std::string& value : of) {
      if (auto probe = probes.extract(value)) nodes.push_back(std::move(probe.mapped()));
    }
  };
  for (const DraftNode& node : draft.nodes()) {
    add_probes(node.inputs);
    nodes.push_back(node);
    add_probes(node.outputs);
  }
  const std::string bytes = draft.serialize(nodes);
  return load_onnx(std::as_bytes(std::span(bytes)), {.compile = false});
}

void require_no_nan(const NamedArrays& sample) {
  for (const auto& [name, array] : sample) {
    if (!array.defined() || !is_floating(array.dtype())) continue;
    if (any(is_nan(array)).to_vector<bool>()[0]) fail({"the input ", quote(name), " holds NaN"});
  }
}

NDArray mean_per_channel(const NDArray& array, int64_t channel_axis) {
  const auto rank = static_cast<int64_t>(array.rank());
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != (channel_axis + rank) % rank) others.push_back(axis);
  }
  return others.empty() ? array.copy() : mean(array, {.axes = others});
}

}  // namespace

Calibrator::Calibrator(Draft& draft, const std::set<std::string>& values,
                       const std::vector<Layer>& layers, const std::vector<NamedArrays>& samples,
                       const QuantizeOptions& options)
    : samples_(samples),
      options_(options),
      values_(values.begin(), values.end()),
      model_(load_with_probes(draft, values_)) {
  for (const Layer& layer : layers) channel_axes_[layer.input].insert(layer.input_axis);
}

void Calibrator::run_samples(const Watcher& watch) {
  const size_t total = samples_.size() * (options_.calibration == Calibration::min_max ? 1 : 2);
  for (size_t index = 0; index < samples_.size(); ++index) {
    try {
      if (watch) {
        require_no_nan(samples_[index]);
        const Monitor monitor([&](const CallReport& call, const NamedArrays& in, const auto&) {
          const size_t at = call.name.rfind(probe_prefix);
          if (at == std::string::npos || in.arrays()[0].size() == 0) return;
          watch(values_.at(std::stoul(call.name.substr(at + probe_prefix.size()))), in.arrays()[0]);
        });
        model_.run(samples_[index]);
      }
    } catch (const Error&) {
      rethrow_with(text({"sample ", index, ": "}));
    }
    ++runs_;
    if (options_.progress) options_.progress(runs_, total);
  }
}

Observations Calibrator::measure() {
  Observations observations;
  std::map<std::string, double> elements;
  run_samples([&](const std::string& value, const NDArray& array) {
    const double low = min(array).to_vector<float>()[0];
    const double high = max(array).to_vector<float>()[0];
    if (!std::isfinite(low) || !std::isfinite(high)) {
      fail({"the value ", quote(value), " holds NaN or infinity, so it has no range"});
    }
    Observation& seen = observations[value];
    seen.low = std::min(seen.low, low);
    seen.high = std::max(seen.high, high);
    seen.rank = std::max(seen.rank, array.rank());
    if (!channel_axes_.contains(value)) return;

    seen.rows = std::max(seen.rows, array.size() / array.size(-1));
    const auto size = static_cast<double>(array.size());
    const double share = size / (elements[value] += size);
    for (const int64_t axis : channel_axes_.at(value)) {
      NDArray& so_far = seen.means[axis];
      const NDArray latest = mean_per_channel(array, axis);
      so_far = so_far.defined() ? so_far + (latest - so_far) * share : latest;
    }
  });
  return observations;
}

void Calibrator::narrow(const std::set<std::string>& values, Observations& observations) {
  if (options_.calibration == Calibration::min_max) return;
  std::map<std::string, Histogram> histograms;
  for (const std::string& value : values) {
    const Observation& seen = observations[value];
    if (seen.high > seen.low) histograms.emplace(value, std::max(seen.high, -seen.low));
  }
  const Watcher count = [&](const std::string& value, const NDArray& array) {
    if (histograms.contains(value)) histograms.at(value).add(array.to_vector<float>());
  };
  run_samples(histograms.empty() ? Watcher() : count);

  for (const auto& [value, histogram] : histograms) {
    Observation& seen = observations.at(value);
    const double limit = options_.calibration == Calibration::percentile
                             ? histogram.percentile(options_.percentile)
                             : histogram.least_divergent(seen.low < 0 ? 128 : 256);
    seen.low = std::max(seen.low, -limit);
    seen.high = std::min(seen.high, limit);
  }
}

}  // namespace tenon::onnx
