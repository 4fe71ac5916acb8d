#include "cli/accuracy.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "cli/arrays.hpp"
#include "cli/text.hpp"
#include "tenon/observe.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon::cli {
namespace {

double dot(const NDArray& a, const NDArray& b) { return values_of(sum(a * b))[0]; }

/// A step that gives 8-bit integers does not show their scale and zero point, so they are fitted.
NDArray fitted_to(const NDArray& expected, const NDArray& integers) {
  const NDArray values = integers.astype(DType::f32);
  const NDArray centred = values - mean(values);
  const double spread = dot(centred, centred);
  return centred * (spread > 0 ? dot(centred, expected) / spread : 0) + mean(expected);
}

}  // namespace

Distance Distance::between(const NDArray& actual, const NDArray& expected) {
  NDArray got = actual.astype(DType::f32);
  NDArray wanted = expected.astype(DType::f32);
  if (!std::isfinite(dot(wanted, wanted))) {
    // Masks hold numbers at the end of the range, which would hide all others.
    const NDArray counts = logical_and(less(wanted, 1e15), greater(wanted, -1e15));
    got = where(counts, got, 0.0);
    wanted = where(counts, wanted, 0.0);
  }
  const NDArray difference = got - wanted;
  return {dot(got, got), dot(wanted, wanted), dot(difference, difference)};
}

Distance& Distance::operator+=(const Distance& other) {
  actual_squares += other.actual_squares;
  expected_squares += other.expected_squares;
  difference_squares += other.difference_squares;
  return *this;
}

double Distance::error() const {
  if (std::isnan(difference_squares)) return INFINITY;
  return difference_squares == 0 ? 0 : std::sqrt(difference_squares / expected_squares);
}

double Distance::cosine() const {
  if (difference_squares == 0) return 1;
  const double norms = std::sqrt(actual_squares * expected_squares);
  return norms == 0 ? 0 : (actual_squares + expected_squares - difference_squares) / (2 * norms);
}

double LayerAccuracy::added_error() const {
  const double error = distance.error();
  return error > input_error ? std::sqrt(error * error - input_error * input_error) : 0;
}

AccuracyComparison::AccuracyComparison(Model original, Model lowered)
    : original_(std::move(original)),
      lowered_(std::move(lowered)),
      outputs_(original_.outputs().size()) {}

NamedArrays AccuracyComparison::run_original(const NamedArrays& sample) {
  for (Node& node : nodes_) node.value = {};
  const Monitor monitor([&](const CallReport& call, const NamedArrays& in, const NamedArrays& out) {
    if (call.name.empty() || out.empty()) return;
    const auto [entry, is_new] = positions_.try_emplace(call.name, nodes_.size());
    if (is_new) nodes_.push_back({call.name});
    Node& node = nodes_[entry->second];
    for (size_t earlier = 0; earlier < entry->second; ++earlier) {
      const NDArray& value = nodes_[earlier].value;
      const auto is_it = [&](const auto& input) {
        return input.second.defined() && input.second.shares_storage(value);
      };
      if (value.defined() && std::ranges::any_of(in, is_it) &&
          std::ranges::count(node.sources, earlier) == 0) {
        node.sources.push_back(earlier);
      }
    }
    node.op = call.op;
    // The calls are eager, so their results outlive this function.
    node.value = out.begin()->second;
  });
  return original_.run(sample);
}

void AccuracyComparison::compare_step(const std::string& name, const std::string& op,
                                      const NDArray& value) {
  // A fused step gives the value of the last of its nodes.
  std::vector<size_t> parts;
  std::istringstream words(positions_.contains(name) ? "" : name);
  for (std::string word; std::getline(words, word, '+');) {
    if (positions_.contains(word)) parts.push_back(positions_.at(word));
  }
  if (positions_.contains(name)) parts = {positions_.at(name)};
  if (parts.empty()) return;
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());

  const bool is_integer = value.dtype() == DType::u8 || value.dtype() == DType::i8;
  const auto distance_to = [&](size_t position) -> std::optional<Distance> {
    const NDArray& expected = nodes_[position].value;
    if (!expected.defined() || expected.shape() != value.shape() || expected.size() == 0) return {};
    if (expected.dtype() != DType::f32 || !(is_integer || is_floating(value.dtype()))) return {};
    return Distance::between(is_integer ? fitted_to(expected, value) : value, expected);
  };
  std::optional<Distance> distance = distance_to(parts.back());
  if (!distance) return;
  // Some quantizers drop a ReLU or clip, and let the range of the integers do its work.
  if (const size_t next = parts.back() + 1;
      is_integer && next < nodes_.size() && nodes_[next].sources == std::vector{parts.back()} &&
      (nodes_[next].op == "relu" || nodes_[next].op == "clip")) {
    const std::optional<Distance> clipped = distance_to(next);
    if (clipped && clipped->error() < distance->error()) {
      distance = clipped;
      parts.push_back(next);
    }
  }
  std::vector<std::string> names;
  for (const size_t part : parts) names.push_back(nodes_[part].name);
  latest_[parts.back()] = {join(names, "+"), op, std::string(to_string(value.dtype())), *distance};
}

void AccuracyComparison::add(const NamedArrays& sample) {
  const NamedArrays expected = run_original(sample);
  latest_.clear();
  NamedArrays actual;
  {
    const Monitor monitor([&](const CallReport& call, const auto& /*in*/, const NamedArrays& out) {
      // A cast bears the name of the node that it serves.
      if (call.op == "copy" || out.empty() || !out.begin()->second.defined()) return;
      compare_step(call.name, call.op, out.begin()->second);
    });
    actual = lowered_.run(sample);
  }
  for (auto& [position, layer] : latest_) {
    std::optional<LayerAccuracy>& total = nodes_[position].measured;
    if (total) layer.distance += total->distance;
    total = layer;
  }
  auto total = outputs_.begin();
  for (const auto& [name, wanted] : expected) {
    if (!actual.contains(name) || actual.at(name).shape() != wanted.shape()) {
      throw InvalidArgument("the lowered model has no output " + quote(name) + " " +
                            type_text(wanted) + ", as the original has");
    }
    *total++ += Distance::between(actual.at(name), wanted);
  }
}

std::vector<LayerAccuracy> AccuracyComparison::layers() const {
  std::vector<LayerAccuracy> layers;
  std::vector<double> errors;
  for (const Node& node : nodes_) {
    double input_error = 0;
    for (const size_t source : node.sources) input_error = std::max(input_error, errors[source]);
    errors.push_back(node.measured ? node.measured->distance.error() : input_error);
    if (node.measured) layers.emplace_back(*node.measured).input_error = input_error;
  }
  return layers;
}

}  // namespace tenon::cli
