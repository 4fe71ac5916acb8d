#pragma once

#include "backends/native/conv/direct/dense.hpp"
#include "backends/native/matmul/gemm.hpp"

namespace tenon::native {

/// A weight [D, G * H, features] as the right side of a layer's products. Its gates form one
/// group, or two that are multiplied apart. In f32 it is packed once for all steps, into the panels
/// of direct convolution; f64 is left to the BLAS.
class GateWeights {
 public:
  enum class Way : uint8_t { to_gates, from_gates };

  /// y = or += bias + x times one group of one pass.
  template <class T>
  struct Product {
    const T* weight;  ///< All of it, as `describe` asked for it.
    int64_t pass;
    size_t group;
    int64_t rows;
    direct::Pixels<const T> x;
    direct::Pixels<T> y;
    Into into;
    const T* bias = nullptr;
    /// Steps that take the panels in opposite orders each start on those still in the cache.
    bool last_panel_first = false;
  };

  /// The first group has `first_width` of the G * H rows.
  GateWeights(const Desc& weight, int64_t first_width, Way way);

  void describe(KernelInput& weight) const;

  /// Computes part `part` of `parts`, on the calling thread.
  void multiply(const Product<float>& product, int part = 0, int parts = 1) const;
  void multiply(const Product<double>& product, int part = 0, int parts = 1) const;

 private:
  struct Group {
    int64_t first_row;
    int64_t columns;
    int64_t terms;
    int64_t first_packed;
    std::optional<direct::Dense> dense;
  };

  Shape shape_;
  Way way_;
  std::vector<Group> groups_;
  int64_t packed_per_pass_ = 0;
};

}  // namespace tenon::native
