#pragma once

#include <vector>

#include "tenon/ndarray.hpp"

namespace tenon::decoder {

/// How a position turns the pairs of a query or a key, and how that is stretched to long texts.
struct Rotation {
  enum class Scaling : uint8_t { none, linear, llama3, yarn };

  /// The angle that each pair turns by from one position to the next.
  std::vector<float> frequencies() const;

  int64_t pairs = 0;
  bool interleaved = false;
  double base = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  /// For llama3 and yarn: pairs that make few turns within the original context are slowed by the
  /// factor, those that make many are left alone, and those between are blended.
  double original_context = 0;
  double few_turns = 1;
  double many_turns = 32;
  bool whole_pairs = true;  ///< Yarn's blend begins and ends at one.
  double gain = 1;          ///< Multiplies cos and sin.
  NDArray divisors = {};    ///< One for each frequency. GGUF has llama3's scaling in this form.
};

/// The cos and then the sin of each pair's angle, times the gain: [2, positions, 1, pairs].
NDArray angles_at(const std::vector<int64_t>& positions, const std::vector<float>& frequencies,
                  double gain);

/// The gain with which yarn makes up for a factor.
double yarn_gain(double factor, double strength = 1);

}  // namespace tenon::decoder
