#pragma once

#include <cstdint>

#include "runtime/operator/names.hpp"

namespace tenon {

/// What the compiler and mixed precision need to know of an operator, beyond its shapes.
struct OpTraits {
  /// Its dtype under `Precision::bf16`.
  enum class Mixing : uint8_t {
    f32,
    product,   ///< bf16, whatever reaches it.
    follower,  ///< bf16 if some of its data is.
    /// A follower, unless it broadcasts an f32 operand. That is usually a mask, whose lowest value
    /// bf16 cannot hold.
    masker,
  };

  /// What it means for the layouts that a program gives to the arrays around it.
  enum class Layouts : uint8_t {
    shared,   ///< Its inputs and its output should lie alike.
    image,    ///< Its first input and its output should be channels-last.
    its_own,  ///< It gives the axes new meanings, or works along the last one.
  };

  Mixing mixing = Mixing::f32;
  Layouts layouts = Layouts::shared;
  /// The inputs that keep their dtype beside bf16 data.
  NameList parameters = {};
  /// The inputs that seldom change, whose casts to bf16 are therefore remembered.
  NameList weights = {};
  /// Its results are elements of its inputs, so nothing is gained by widening those for it.
  bool only_moves = false;
  /// The last digit of an input can move its result by a whole step, so a program must round that
  /// input as separate calls would.
  bool jumps = false;
  /// Only the compiler makes it, so `operators` does not list it.
  bool is_internal = false;
};

}  // namespace tenon
