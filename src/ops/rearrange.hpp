#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/rearrange.hpp"

namespace tenon {

struct Flip {
  static constexpr OpNames names{"flip", "x", "y", "axes"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  Dims axes;

  /// `axes` with every axis spelled out and none negative.
  Dims flipped(size_t rank) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

constexpr NameList names_of(DepthOrder /*unused*/) { return "blocks_first channels_first"; }

/// The square blocks of pixels in a wide array, whose elements are channels in a deep one.
struct PixelBlocks {
  /// Both arrays as [N, C, H, block, W, block], in which equal indices are the same element.
  Desc split_deep(const Desc& deep) const;
  Desc split_wide(const Desc& wide) const;

  int64_t block_size = 1;
  DepthOrder order = DepthOrder::blocks_first;
};

struct DepthToSpace {
  static constexpr OpNames names{"depth_to_space", "x", "y", "block_size order"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  PixelBlocks blocks;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct SpaceToDepth {
  static constexpr OpNames names{"space_to_depth", "x", "y", "block_size order"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  PixelBlocks blocks;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

/// Keeps the elements on and above, or on and below, a diagonal.
struct Triangle {
  static constexpr OpNames names{"triangle", "x", "y", "diagonal upper"};
  int64_t diagonal = 0;
  bool upper = true;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
