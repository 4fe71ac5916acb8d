#pragma once

#include "backends/native/blocks/panels.hpp"
#include "core/parallel.hpp"

namespace tenon::native {

/// A unit of x, rounded. The sums are those of the rounded values, for the weights' offsets.
struct RoundedUnit {
  int8_t codes[unit_terms];
  float scale;
  float sum;
  float half_sums[2];
};

/// One call of a linear layer. The weight's arrays are packed.
struct BlockProduct {
  const BlockPanels& panels;
  BlockArrays weight;
  int64_t terms;  ///< Of x.
  const float* x;
  RoundedUnit* rounded;
  const float* bias;
  const float* residual;
  float* y;
};

/// Some rows times one bundle of panels.
struct BlockTask {
  Share rows;
  int64_t bundle;
  int64_t next_bundle;  ///< It is fetched meanwhile.
  void* scratch;
};

/// The loops of the chosen instruction set, for one weight.
struct BlockLoops {
  void (*round)(const BlockProduct& product, Share rows);
  void (*multiply)(const BlockProduct& product, const BlockTask& task);
  int64_t scratch_bytes;  ///< Of a task with several rows.
  void (*read_row)(const BlockPanels& panels, const BlockArrays& weight, int64_t row,
                   float* values);
};

BlockLoops block_loops(const BlockPanels& panels, bool rounds_x);

/// The rows of the weight that the backward product decodes and sums over at a time.
inline constexpr int64_t backward_depth = 256;

/// dx = dy times the weight, whose arrays are packed as for the layer itself.
struct BackwardProduct {
  const BlockPanels& panels;
  BlockArrays weight;
  int64_t features;  ///< Of dx.
  const float* dy;
  float* dx;
};

/// A block of dx. The scratch holds `backward_depth` floats for each of its columns.
struct BackwardTask {
  Share rows;
  Share units;
  Share next_units;  ///< Their start is fetched meanwhile.
  float* scratch;
};

using BackwardLoop = void (*)(const BackwardProduct& product, const BackwardTask& task);

BackwardLoop backward_loop();

}  // namespace tenon::native
