#pragma once

#include <span>

#include "decoder/weights.hpp"
#include "tenon/compile.hpp"

namespace tenon::decoder {

/// Some tokens of one sequence, on their way through the network.
struct Stride {
  Arrays* caches;  ///< One for each layer.
  int64_t past;    ///< The positions that they hold.
  std::span<const int64_t> tokens;
  int64_t wanted;  ///< The last this many tokens need logits.
};

/// The model's arithmetic, as one compiled function of any number of rows and sequences.
class Network {
 public:
  /// Each number of sequences in a step needs up to three traces, which should all be kept.
  static constexpr size_t most_strides = 32;

  /// Reads and packs the weights.
  Network(Weights weights, const DecoderOptions& options);

  const DecoderInfo& info() const { return weights_->info; }

  /// Writes the tokens into the caches, which grow if need be, and gives the wanted logits, a row
  /// for each in order. It leaves alone what the caches hold before `past`.
  NDArray step(std::span<const Stride> strides) const;
  /// Copies of what the caches hold of their first positions.
  Arrays copy_caches(const Arrays& caches, int64_t positions) const;

 private:
  void make_room(Arrays& caches, int64_t positions) const;
  Arrays inputs_for(std::span<const Stride> strides) const;

  std::shared_ptr<const Weights> weights_;
  std::vector<float> frequencies_;
  DType cache_dtype_;
  Settings settings_;
  Compiled compiled_;
};

}  // namespace tenon::decoder
