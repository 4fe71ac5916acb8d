#include "ops/rearrange.hpp"

#include "core/sizes/size_table.hpp"
#include "ops/checks.hpp"
#include "ops/pad.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// Checks what both directions need, and gives the pixels in a block.
int64_t block_area(const Desc& x, int64_t block_size) {
  require_rank(x, "x", 4, 4);
  require(block_size > 0, "block_size must be positive, but is ", block_size);
  return checked_multiply(block_size, block_size);
}

}  // namespace

Dims Flip::flipped(size_t rank) const {
  return axes.empty() ? all_axes(rank) : normalize_axes(axes, rank);
}

Descs Flip::infer(DescSpan in) const {
  flipped(in[0].rank());
  return {Desc(in[0].shape, in[0].dtype)};
}

void Flip::reference(Inputs in, Outputs out) const {
  const Shape& shape = in[0].shape;
  const Dims reversed = flipped(shape.size());
  const Dims strides = row_major_strides(shape);
  for_each_index(shape, [&](Dims index, int64_t position) {
    for (const int64_t axis : reversed) index[axis] = shape[axis] - 1 - index[axis];
    out[0].copy(position, in[0], offset_of(index, strides));
  });
}

Arrays Flip::gradient(const GradientArgs& args) const {
  return {apply(*this, {args.output_gradients[0]})};
}

Desc PixelBlocks::split_deep(const Desc& deep) const {
  const Dims& step = deep.layout.strides;
  const int64_t channels = deep.shape[1] / (block_size * block_size);
  const bool blocks_first = order == DepthOrder::blocks_first;
  const int64_t channel = blocks_first ? step[1] : step[1] * block_size * block_size;
  const int64_t column = blocks_first ? step[1] * channels : step[1];
  return {{deep.shape[0], channels, deep.shape[2], block_size, deep.shape[3], block_size},
          deep.dtype,
          {{step[0], channel, step[2], column * block_size, step[3], column}}};
}

Desc PixelBlocks::split_wide(const Desc& wide) const {
  const Dims& step = wide.layout.strides;
  const Shape& shape = wide.shape;
  return {
      {shape[0], shape[1], shape[2] / block_size, block_size, shape[3] / block_size, block_size},
      wide.dtype,
      {{step[0], step[1], step[2] * block_size, step[2], step[3] * block_size, step[3]}}};
}

Descs DepthToSpace::infer(DescSpan in) const {
  const Shape& x = in[0].shape;
  const int64_t area = block_area(in[0], blocks.block_size);
  require(x[1] % area == 0, "the channels of x ", x, " do not divide into blocks of ",
          blocks.block_size, " by ", blocks.block_size);
  return {Desc({x[0], x[1] / area, checked_multiply(x[2], blocks.block_size),
                checked_multiply(x[3], blocks.block_size)},
               in[0].dtype)};
}

void DepthToSpace::reference(Inputs in, Outputs out) const {
  const Desc deep = blocks.split_deep(Desc(in[0].shape, in[0].dtype));
  for_each_index(deep.shape, [&](const Dims& index, int64_t position) {
    out[0].copy(position, in[0], offset_of(index, deep.layout.strides));
  });
}

Arrays DepthToSpace::gradient(const GradientArgs& args) const {
  return {apply(SpaceToDepth{blocks}, {args.output_gradients[0]})};
}

Descs SpaceToDepth::infer(DescSpan in) const {
  const Shape& x = in[0].shape;
  const int64_t block_size = blocks.block_size;
  const int64_t area = block_area(in[0], block_size);
  require(x[2] % block_size == 0 && x[3] % block_size == 0, "the height and width of x ", x,
          " do not divide into blocks of ", block_size, " by ", block_size);
  return {Desc({x[0], checked_multiply(x[1], area), x[2] / block_size, x[3] / block_size},
               in[0].dtype)};
}

void SpaceToDepth::reference(Inputs in, Outputs out) const {
  const Desc deep = blocks.split_deep(Desc(out[0].shape, out[0].dtype));
  for_each_index(deep.shape, [&](const Dims& index, int64_t position) {
    out[0].copy(offset_of(index, deep.layout.strides), in[0], position);
  });
}

Arrays SpaceToDepth::gradient(const GradientArgs& args) const {
  return {apply(DepthToSpace{blocks}, {args.output_gradients[0]})};
}

Descs Triangle::infer(DescSpan in) const {
  require_rank(in[0], "x", 2, max_rank);
  return {Desc(in[0].shape, in[0].dtype)};
}

void Triangle::reference(Inputs in, Outputs out) const {
  for_each_index(in[0].shape, [&](const Dims& index, int64_t position) {
    const int64_t above = index.back() - index[index.size() - 2];
    if (upper ? above >= diagonal : above <= diagonal) out[0].copy(position, in[0], position);
  });
}

Arrays Triangle::gradient(const GradientArgs& args) const {
  return {apply(*this, {args.output_gradients[0]})};
}

NDArray flip(const NDArray& x, const Dims& axes, const Output& out) {
  return apply(Flip{axes}, {x}, out);
}

NDArray sized::tile(const NDArray& x, const Sizes& repeats, const Output& out) {
  try {
    Sizes sizes = shape(x);
    while (sizes.size() < repeats.size()) sizes.insert(sizes.begin(), 1);
    Sizes added;
    for (size_t i = 0; i < repeats.size(); ++i) {
      require(repeats[i] >= 0, "repeats ", samples_of(repeats), " must not be negative");
      added.push_back(product(Sizes{sizes[sizes.size() - repeats.size() + i], repeats[i] - 1}));
    }
    OpOf<Pad> wrapping({{.mode = PadMode::wrap}});
    wrapping.set_sizes("padding_end", added);
    return dispatch_one(wrapping, {sizes.size() == x.rank() ? x : reshape(x, sizes)}, out);
  } catch (...) {
    rethrow_within("tile");
  }
}

NDArray tile(const NDArray& x, const Dims& repeats, const Output& out) {
  return sized::tile(x, sizes_from(repeats), out);
}

NDArray depth_to_space(const NDArray& x, int64_t block_size, DepthOrder order, const Output& out) {
  return apply(DepthToSpace{{block_size, order}}, {x}, out);
}

NDArray space_to_depth(const NDArray& x, int64_t block_size, DepthOrder order, const Output& out) {
  return apply(SpaceToDepth{{block_size, order}}, {x}, out);
}

NDArray triu(const NDArray& x, int64_t diagonal, const Output& out) {
  return apply(Triangle{diagonal, true}, {x}, out);
}

NDArray tril(const NDArray& x, int64_t diagonal, const Output& out) {
  return apply(Triangle{diagonal, false}, {x}, out);
}

}  // namespace tenon
