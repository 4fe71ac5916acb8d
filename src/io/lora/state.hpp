#pragma once

#include <map>

#include "tenon/lora.hpp"

namespace tenon::detail {

struct LoraState {
  static constexpr std::string_view a_suffix = ".lora_A.weight";
  static constexpr std::string_view b_suffix = ".lora_B.weight";

  struct Factors {
    NDArray a;  ///< [rank, in]
    NDArray b;  ///< [out, rank]
    double alpha;
  };

  /// Makes f32 a and b the parameters of a layer.
  void add(const std::string& layer, NDArray a, NDArray b, double alpha);
  static Lora as_handle(LoraState state);

  std::map<std::string, Factors, std::less<>> factors;
  std::vector<std::string> layers;  ///< In the order in which they were added.
  NamedArrays parameters;
  double dropout = 0;
  bool rank_stabilised = false;  ///< The scale is alpha / sqrt(rank).
  bool transposed = false;       ///< Only passed on, as are the next two.
  std::string base_model;
  std::string task;
};

}  // namespace tenon::detail
