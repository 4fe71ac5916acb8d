#pragma once

#include <cmath>

#include "ops/block_weight.hpp"

namespace tenon {

/// The values of x that are rounded together, and of a weight that one step multiplies.
inline constexpr int64_t unit_terms = 32;

/// How a unit of x becomes bytes, from its largest magnitude. The reference and the kernels share
/// these steps in f32, so that they round every value alike.
struct UnitRounding {
  explicit UnitRounding(float largest)
      : scale(std::isfinite(largest) ? largest / 127 : NAN),
        inverse(largest > 0x1p-120F ? 127 / largest : 0) {}

  float scale;
  float inverse;
};

/// Replaces the values of a row with what those bytes stand for.
void round_in_units(std::span<double> row);

/// y = x times the transpose of the weight + bias + residual. The compiler fuses the last.
struct BlockLinear {
  static constexpr OpNames names{"block_linear", "x weight bias? residual? scales? zero_points?",
                                 "y", "format round_x", "x:weight weight:x scales:x zero_points:x"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  enum Input : uint8_t { x, weight, bias, residual, scales, zero_points };
  BlockFormat format = BlockFormat::dense;
  BlockLinearOptions options;

  BlockGeometry geometry(DescSpan in) const {
    return {format, in[weight], in[scales], in[zero_points]};
  }
  bool rounds_x() const { return options.round_x && format != BlockFormat::dense; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  /// That of the product without rounding, which as a staircase has none of its own.
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// dx = dy times the weight.
struct BlockLinearBackward {
  static constexpr OpNames names{"block_linear_backward", "dy weight scales? zero_points?", "dx",
                                 "format features"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  BlockFormat format = BlockFormat::dense;
  BlockLinearBackwardOptions options;

  BlockGeometry geometry(DescSpan in) const { return {format, in[1], in[2], in[3]}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

struct BlockGather {
  static constexpr OpNames names{"block_gather", "indices weight scales? zero_points?", "y",
                                 "format"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  BlockFormat format = BlockFormat::dense;

  BlockGeometry geometry(DescSpan in) const { return {format, in[1], in[2], in[3]}; }
  /// A negative index counts from the end. Throws if it is out of range.
  static int64_t row_at(int64_t index, int64_t rows);

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

struct QuantizeBlocks {
  static constexpr OpNames names{"quantize_blocks", "x", "y", "format"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own, .jumps = true};
  BlockFormat format = BlockFormat::q8_0;

  /// Throws unless the format can hold values of this magnitude.
  void require_in_range(double largest) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
