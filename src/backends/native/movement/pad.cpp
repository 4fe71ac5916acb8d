#include "ops/pad.hpp"

#include <algorithm>

#include "backends/native/movement/layouts.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "ops/rearrange.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// One strided copy into the result. Offsets are in elements.
struct Patch {
  enum class From : uint8_t { input, result, constant };

  From from;
  Desc source;
  int64_t source_offset;
  Desc target;
  int64_t target_offset;
};

/// The part of y that has been written grows from the middle, along one axis after another. A
/// border repeats what is there already, so even a wide one takes few copies.
class Growth {
 public:
  Growth(const Desc& x, const Desc& y, const std::vector<PaddedAxis>& axes) : written_(y) {
    Desc kept = x;
    int64_t first = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      kept.shape[i] = written_.shape[i] = axes[i].kept;
      first += axes[i].first * x.layout.strides[i];
      origin_ += axes[i].before * y.layout.strides[i];
    }
    patches.push_back({Patch::From::input, kept, first, written_, origin_});
    const Dims order = y.axis_order();
    for (size_t place = order.size(); place-- > 0;) grow(order[place], axes[order[place]]);
    std::erase_if(patches, [](const Patch& patch) { return patch.target.size() == 0; });
  }

  std::vector<Patch> patches;

 private:
  void grow(size_t axis, const PaddedAxis& padded) {
    extend(axis, padded, padded.size - padded.before - padded.kept, true);
    extend(axis, padded, padded.before, false);
    origin_ -= padded.before * written_.layout.strides[axis];
    written_.shape[axis] = padded.size;
  }

  /// Adds `extra` positions after the kept ones, or before them.
  void extend(size_t axis, const PaddedAxis& padded, int64_t extra, bool after) {
    const PadMode mode =
        padded.kept == 1 && padded.mode != PadMode::constant ? PadMode::edge : padded.mode;
    const int64_t stride = written_.layout.strides[axis];
    for (int64_t size = padded.kept, count = 0; extra > 0; size += count, extra -= count) {
      const bool wraps = mode == PadMode::wrap;
      const bool mirrors = mode == PadMode::reflect;
      count = std::min(extra, wraps ? size : mirrors ? size - 1 : extra);
      const int64_t edge = after ? size - 1 : padded.kept - size;
      const int64_t start = after ? edge + 1 : edge - count;
      const int64_t source = wraps     ? (after ? start - size : start + size)
                             : mirrors ? 2 * edge - start
                                       : edge;
      Patch patch{Patch::From::result, written_, origin_ + source * stride, written_,
                  origin_ + start * stride};
      patch.source.shape[axis] = patch.target.shape[axis] = count;
      patch.source.layout.strides[axis] = wraps ? stride : mirrors ? -stride : 0;
      if (mode == PadMode::constant) {
        patch.from = Patch::From::constant;
        patch.source.layout.strides = Dims::filled(written_.rank(), 0);
        patch.source_offset = 0;
      }
      patches.push_back(patch);
    }
  }

  Desc written_;
  int64_t origin_ = 0;
};

/// A kernel, yet without `run`, whose result lies in the order of x.
Kernel kernel_in_order(const Call& call, std::string name) {
  Kernel kernel = call.row_major_kernel(std::move(name));
  const Desc x = kernel.inputs[0].desc = made_dense(call.inputs[0]);
  kernel.outputs[0].desc.layout = Layout::ordered(call.outputs[0].shape, order_of(x));
  return kernel;
}

Kernel prepare_pad(const Pad& op, const Call& call) {
  Kernel kernel = kernel_in_order(call, "pad");
  const Desc& x = kernel.inputs[0].desc;
  const Growth growth(x, kernel.outputs[0].desc, op.axes(x.shape));
  uint64_t constant = 0;
  copy_elements({Shape{}, DType::f64}, &op.options.value, {Shape{}, x.dtype}, &constant);
  kernel.held_bytes = growth.patches.size() * sizeof(Patch);
  kernel.run = [patches = growth.patches, constant, dtype = x.dtype](const Buffers& buffers) {
    const void* const sources[] = {buffers.inputs[0], buffers.outputs[0], &constant};
    for (const Patch& patch : patches) {
      const void* const source = sources[static_cast<size_t>(patch.from)];
      copy_elements(patch.source, advanced(source, patch.source_offset, dtype), patch.target,
                    advanced(buffers.outputs[0], patch.target_offset, dtype));
    }
  };
  return kernel;
}

Kernel prepare_flip(const Flip& op, const Call& call) {
  Kernel kernel = kernel_in_order(call, "flip");
  Desc x = kernel.inputs[0].desc;
  int64_t last = 0;
  for (const int64_t axis : op.flipped(x.rank())) {
    last += (x.shape[axis] - 1) * x.layout.strides[axis];
    x.layout.strides[axis] *= -1;
  }
  kernel.run = [x, last, y = kernel.outputs[0].desc](const Buffers& buffers) {
    copy_elements(x, advanced(buffers.inputs[0], last, x.dtype), y, buffers.outputs[0]);
  };
  return kernel;
}

}  // namespace

void implement_pad(Registry& registry) {
  registry.implement(Backend::native, prepare_pad);
  registry.implement(Backend::native, prepare_flip);
}

}  // namespace tenon::native
