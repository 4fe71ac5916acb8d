#include "decoder/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tenon/creation.hpp"

namespace tenon::decoder {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Yarn blends along the pairs' numbers.
double yarn_share(const Rotation& rotation, double pair) {
  const auto pairs = static_cast<double>(rotation.pairs);
  const auto pair_with = [&](double turns) {
    return pairs * std::log(rotation.original_context / (turns * full_turn)) /
           std::log(rotation.base);
  };
  double first = pair_with(rotation.many_turns);
  double last = pair_with(rotation.few_turns);
  first = std::max(rotation.whole_pairs ? std::floor(first) : first, 0.0);
  last = std::min(rotation.whole_pairs ? std::ceil(last) : last, 2 * pairs - 1);
  return (pair - first) / (first == last ? 0.001 : last - first);
}

/// How much of the factor applies to a pair, before that is clipped to [0, 1].
double slowed_share(const Rotation& rotation, double pair, double frequency) {
  switch (rotation.scaling) {
    case Rotation::Scaling::linear: return 1;
    case Rotation::Scaling::llama3: {
      const double turns = rotation.original_context * frequency / full_turn;
      if (rotation.many_turns == rotation.few_turns) return turns < rotation.few_turns ? 1 : 0;
      return (rotation.many_turns - turns) / (rotation.many_turns - rotation.few_turns);
    }
    case Rotation::Scaling::yarn: return yarn_share(rotation, pair);
    default: return 0;
  }
}

}  // namespace

std::vector<float> Rotation::frequencies() const {
  std::vector<float> result = divisors.defined() ? divisors.astype(DType::f32).to_vector<float>()
                                                 : std::vector<float>(pairs, 1);
  for (int64_t i = 0; i < pairs; ++i) {
    // In f32, as the models were trained: at late positions the last digit shows.
    const float exponent = static_cast<float>(i) / static_cast<float>(pairs);
    const double plain = 1 / std::pow(static_cast<float>(base), exponent);
    const double share = std::clamp(slowed_share(*this, static_cast<double>(i), plain), 0.0, 1.0);
    result[i] = static_cast<float>(plain * (1 - share + share / factor) / result[i]);
  }
  return result;
}

NDArray angles_at(const std::vector<int64_t>& positions, const std::vector<float>& frequencies,
                  double gain) {
  std::vector<float> cos;
  std::vector<float> sin;
  for (const int64_t position : positions) {
    for (const float frequency : frequencies) {
      const float angle = static_cast<float>(position) * frequency;
      cos.push_back(static_cast<float>(std::cos(angle) * gain));
      sin.push_back(static_cast<float>(std::sin(angle) * gain));
    }
  }
  cos.insert(cos.end(), sin.begin(), sin.end());
  return from_vector(cos, {2, std::ssize(positions), 1, std::ssize(frequencies)});
}

double yarn_gain(double factor, double strength) {
  return factor <= 1 ? 1 : 1 + 0.1 * strength * std::log(factor);
}

}  // namespace tenon::decoder
