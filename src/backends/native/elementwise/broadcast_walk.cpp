#include "backends/native/elementwise/broadcast_walk.hpp"

#include <cstring>

#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

constexpr int64_t gathered_elements = 1024;
/// Up to this length a row does not pay for a stretch of its own.
constexpr int64_t short_row = 128;
/// A row of one value is written in pieces of this many bytes, and its last one may overrun it.
constexpr size_t piece_bytes = 32;

/// With room for that overrun, and to keep the next one aligned.
constexpr size_t tile_bytes(size_t element_bytes) {
  return gathered_elements * element_bytes + 2 * piece_bytes;
}
constexpr size_t bytes_of_tiles = BroadcastWalk::most_gathered_floats * tile_bytes(sizeof(float));
static_assert(3 * tile_bytes(sizeof(uint64_t)) <= bytes_of_tiles);

/// Whether `input` can be read block by block beside a blocked `output`.
bool follows_blocks(const Desc& input, const Desc& output) {
  const int axis = output.layout.block_axis;
  if (input.layout.is_blocked()) {
    return input.rank() == output.rank() && input.layout.block_axis == axis &&
           input.layout.block_size == output.layout.block_size &&
           input.shape[axis] == output.shape[axis];
  }
  // It has no elements for the padding lanes, unless it is constant along the axis.
  return !output.is_padded() ||
         broadcast_strides(input.shape, input.layout.strides, output.shape)[axis] == 0;
}

Layout without_blocks(const Desc& desc) {
  return desc.layout.is_blocked() ? Layout::channels_last(desc.shape) : desc.layout;
}

Desc choose_output(const Call& call) {
  Desc output = call.outputs[0];
  if (!call.given[0]) output.layout = result_layout(call);
  if (output.layout.is_blocked()) {
    const bool usable =
        output.rank() < max_rank &&
        std::ranges::all_of(
            call.inputs, [&](const Desc& input) { return follows_blocks(input, output); });
    return usable ? output : output.with(without_blocks(output));
  }
  const bool has_runs = StridedLoop(output.shape, {output.layout.strides}).steps()[0] == 1;
  return has_runs ? output : output.with(output.dense_layout());
}

/// The strides with which `desc` reads in the output's shape; a block's lanes are a last axis.
Dims strides_beside(const Desc& desc, const Desc& output) {
  Dims strides = broadcast_strides(desc.shape, desc.layout.strides, output.shape);
  if (!output.layout.is_blocked()) return strides;
  const int axis = output.layout.block_axis;
  strides.push_back(desc.layout.is_blocked() ? 1 : strides[axis]);
  if (!desc.layout.is_blocked()) strides[axis] *= output.layout.block_size;
  return strides;
}

Shape shape_with_lanes(const Desc& output) {
  Shape shape = output.shape;
  if (!output.layout.is_blocked()) return shape;
  int64_t& blocks = shape[output.layout.block_axis];
  blocks = ceil_div(blocks, output.layout.block_size);
  shape.push_back(output.layout.block_size);
  return shape;
}

bool pays_to_join_rows(const StridedLoop& loop) {
  const int64_t width = loop.extent(0);
  if (loop.rank() == 1 || loop.steps(1)[0] != width) return false;
  // An input that is the same in every row is gathered just once, so longer rows gain too.
  const bool gathers_once =
      std::ranges::all_of(loop.steps(1), [&](int64_t step) { return step == 0 || step == width; });
  return width <= (gathers_once ? gathered_elements / 2 : short_row);
}

template <class T>
void gather(const T* from, int64_t rows, int64_t row_step, int64_t width, int64_t column_step,
            T* __restrict to) {
  if (width == 1) {
    for (int64_t row = 0; row < rows; ++row) to[row] = from[row * row_step];
    return;
  }
  if (row_step == 0 && rows > 1) {
    gather(from, 1, 0, width, column_step, to);
    for (int64_t done = 1; done < rows; done *= 2)
      std::copy_n(to, std::min(done, rows - done) * width, to + done * width);
    return;
  }
  constexpr int64_t piece = piece_bytes / sizeof(T);
  for (int64_t row = 0; row < rows; ++row, from += row_step, to += width) {
    if (column_step == 0)
      for (int64_t i = 0; i < width; i += piece) std::fill_n(to + i, piece, T{*from});
    else if (column_step == 1)
      std::copy_n(from, width, to);
    else
      for (int64_t i = 0; i < width; ++i) to[i] = from[i * column_step];
  }
}

}  // namespace

Layout result_layout(const Call& call) {
  const Shape& shape = call.outputs[0].shape;
  for (const Desc& input : call.inputs) {
    if (input.shape != shape || input.overlaps_itself()) continue;
    const Layout& layout = input.layout;
    return layout.is_blocked() ? Layout::blocked(shape, layout.block_size, layout.block_axis)
                               : input.dense_layout();
  }
  return Layout::row_major(shape);
}

BroadcastWalk::BroadcastWalk(const Call& call, Kernel& kernel)
    : output_(choose_output(call)), is_padded_(output_.is_padded()) {
  kernel.outputs[0].desc = output_;
  std::vector<Dims> strides = {strides_beside(output_, output_)};
  const Shape shape = shape_with_lanes(output_);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Desc& input = kernel.inputs[i].desc;
    if (!output_.layout.is_blocked()) input.layout = without_blocks(input);
    if (input == output_) kernel.outputs[0].in_place.push_back(i);
    Source& source = sources_.emplace_back(Source{.dtype = input.dtype});
    if (input.size() == 1) continue;
    const Dims own = strides_beside(input, output_);
    const auto moves_alike = [&](const Dims& other) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1 && own[axis] != other[axis]) return false;
      }
      return true;
    };
    source.operand = std::ranges::find_if(strides, moves_alike) - strides.begin();
    if (source.operand == strides.size()) strides.push_back(own);
  }
  decline_unless(strides.size() <= StridedLoop::max_operands, "its inputs lie in too many ways");

  const StridedLoop loop(shape, strides);
  const bool joins_rows = pays_to_join_rows(loop);
  width_ = joins_rows ? loop.extent(0) : 1;
  rows_ = joins_rows ? loop.without_axes(0, 0) : loop;
  size_t next_tile = 0;
  for (Source& source : sources_) {
    if (source.operand) {
      source.column_step = loop.steps()[*source.operand];
      source.row_step = rows_->steps()[*source.operand];
    }
    if (source.column_step == 1 && source.row_step == width_) continue;
    const bool is_constant = source.column_step == 0 && source.row_step == 0;
    source.access = is_constant ? Access::repeated : Access::gathered;
    if (is_constant) continue;
    rows_at_once_ = gathered_elements / width_;
    source.tile = next_tile;
    next_tile += tile_bytes(size_of(source.dtype));
  }
  decline_unless(next_tile <= bytes_of_tiles, "it has too many inputs to gather");
}

void BroadcastWalk::run(const Buffers& buffers, int64_t cost,
                        FunctionRef<void(WideStretch&)> body) const {
  parallel_for(rows_->size(), grain_for(cost * width_),
               [&](int64_t begin, int64_t end) { run_rows(buffers, begin, end, body); });
  if (is_padded_) zero_padding(buffers.outputs[0]);
}

void BroadcastWalk::run_rows(const Buffers& buffers, int64_t begin, int64_t end,
                             FunctionRef<void(WideStretch&)> body) const {
  // A tile is kept while it holds the right elements, as it always does for a value per channel.
  struct Tile {
    const void* from;
    int64_t rows;
  };
  Tile tiles[WideStretch::most_inputs];
  std::fill_n(tiles, sources_.size(), Tile{});
  alignas(64) std::byte gathered[bytes_of_tiles];
  WideStretch stretch;
  rows_->for_runs(begin, end, [&](const StridedLoop::Offsets& offsets, int64_t count) {
    for (int64_t done = 0, rows = 0; done < count; done += rows) {
      rows = std::min(rows_at_once_, count - done);
      for (size_t i = 0; i < sources_.size(); ++i) {
        const Source& source = sources_[i];
        const int64_t first = source.operand ? offsets[*source.operand] : 0;
        const void* from =
            advanced(buffers.inputs[i], first + done * source.row_step, source.dtype);
        Tile& tile = tiles[i];
        if (source.access == Access::gathered && (tile.from != from || tile.rows < rows)) {
          with_element_bits(source.dtype, [&]<class T>() {
            gather(static_cast<const T*>(from), rows, source.row_step, width_, source.column_step,
                   reinterpret_cast<T*>(gathered + source.tile));
          });
          tile.from = from;
          tile.rows = rows;
        }
        stretch.all[i] = source.access == Access::gathered ? gathered + source.tile : from;
        if (i >= std::size(stretch.in)) continue;
        stretch.in[i] = stretch.all[i];
        stretch.repeats[i] = source.access == Access::repeated;
      }
      stretch.out = advanced(buffers.outputs[0], offsets[0] + done * width_, output_.dtype);
      stretch.count = rows * width_;
      body(stretch);
    }
  });
}

void BroadcastWalk::zero_padding(void* out) const {
  const Layout& layout = output_.layout;
  Shape places = output_.shape;
  const int64_t size = std::exchange(places[layout.block_axis], 1);
  const int64_t used = size % layout.block_size;
  const int64_t first = size / layout.block_size * layout.strides[layout.block_axis] + used;
  const size_t bytes = (layout.block_size - used) * size_of(output_.dtype);
  for_each_index(places, [&](const Dims& index, int64_t /*position*/) {
    std::memset(advanced(out, first + offset_of(index, layout.strides), output_.dtype), 0, bytes);
  });
}

}  // namespace tenon::native
