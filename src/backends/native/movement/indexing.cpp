// Every gather and scatter first turns its indices into offsets, which also checks them, and then
// moves slices.

#include <algorithm>
#include <cstring>

#include "backends/native/movement/layouts.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"
#include "ops/gather.hpp"
#include "ops/scatter.hpp"
#include "runtime/registry.hpp"

namespace tenon::native {
namespace {

class Picks : public Selection {
 public:
  Picks(const Selection& selection, DType index_dtype)
      : Selection(selection),
        count(picks.product()),
        loop_(picks, {row_major_strides(picks), pick_strides}),
        index_dtype_(index_dtype) {}

  size_t scratch_bytes() const { return count * sizeof(int64_t); }

  /// Where each pick's slice starts in a block, from input 1.
  const int64_t* locate(const Buffers& buffers) const {
    auto* offsets = static_cast<int64_t*>(buffers.scratch);
    parallel_for(count, grain_for(2), [&](int64_t begin, int64_t end) {
      loop_.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
        const int64_t step = loop_.steps()[1];
        for (int64_t i = 0; i < length; ++i) offsets[at[0] + i] = at[1] + i * step;
      });
      if (index_dtype_ == DType::i32)
        add_indices(buffers.in<int32_t>(1), offsets, begin, end);
      else
        add_indices(buffers.in<int64_t>(1), offsets, begin, end);
    });
    return offsets;
  }

  int64_t count;

 private:
  template <class Index>
  void add_indices(const Index* indices, int64_t* offsets, int64_t begin, int64_t end) const {
    const size_t axes = sizes.size();
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t size = sizes[axis];
      const int64_t stride = strides[axis];
      for (int64_t i = begin; i < end; ++i) {
        offsets[i] += normalize_index(indices[i * axes + axis], size, first_axis + axis) * stride;
      }
    }
  }

  StridedLoop loop_;
  DType index_dtype_;
};

/// Writes elements [begin, end) of the result.
template <class T>
void gather_range(const Picks& picks, const int64_t* offsets, const T* x, T* y, int64_t begin,
                  int64_t end) {
  const int64_t slice = picks.slice;
  int64_t pick = begin / slice % picks.count;
  x += begin / slice / picks.count * picks.block;
  for (int64_t skipped = begin % slice; begin < end; pick = 0, x += picks.block) {
    if (slice == 1) {
      const int64_t count = std::min(picks.count - pick, end - begin);
      for (int64_t i = 0; i < count; ++i) y[begin + i] = x[offsets[pick + i]];
      begin += count;
      continue;
    }
    for (; pick < picks.count && begin < end; ++pick, skipped = 0) {
      const int64_t count = std::min(slice - skipped, end - begin);
      std::copy_n(x + offsets[pick] + skipped, count, y + begin);
      begin += count;
    }
  }
}

template <class Op>
Kernel prepare_gather(const Op& op, const Call& call) {
  const Picks picks(op.selection(call.inputs[0].shape, call.inputs[1].shape), call.inputs[1].dtype);
  Kernel kernel = call.row_major_kernel("gather");
  kernel.scratch_bytes = picks.scratch_bytes();
  kernel.run = [picks, dtype = call.inputs[0].dtype](const Buffers& buffers) {
    const int64_t* offsets = picks.locate(buffers);
    parallel_for(picks.result.product(), grain_for(1), [&](int64_t begin, int64_t end) {
      with_element_bits(dtype, [&]<class T>() {
        gather_range(picks, offsets, buffers.in<T>(0), buffers.out<T>(), begin, end);
      });
    });
  };
  return kernel;
}

/// Applies the updates that land in elements [begin, end) of y. As each thread owns such a range,
/// every element meets its updates in their order.
template <class T, ScatterReduction Reduction>
void scatter_range(const Picks& picks, const int64_t* offsets, const void* source, void* target,
                   int64_t begin, int64_t end) {
  T* y = static_cast<T*>(target);
  const int64_t slice = picks.slice;
  for (int64_t outer = begin / picks.block; outer * picks.block < end; ++outer) {
    const T* updates = static_cast<const T*>(source) + outer * picks.count * slice;
    for (int64_t pick = 0; pick < picks.count; ++pick, updates += slice) {
      const int64_t start = outer * picks.block + offsets[pick];
      if (slice == 1) {
        if (start >= begin && start < end) y[start] = scattered(Reduction, y[start], *updates);
        continue;
      }
      const int64_t stop = std::min(start + slice, end);
      for (int64_t i = std::max(start, begin); i < stop; ++i) {
        y[i] = scattered(Reduction, y[i], updates[i - start]);
      }
    }
  }
}

using ScatterRange = decltype(&scatter_range<float, ScatterReduction::add>);

ScatterRange scatter_function(DType dtype, ScatterReduction reduction) {
  using enum ScatterReduction;
  if (reduction == none) {
    return with_element_bits(dtype,
                             []<class T>() -> ScatterRange { return scatter_range<T, none>; });
  }
  return with_element_type(dtype, [&]<class T>() -> ScatterRange {
    if constexpr (!std::is_arithmetic_v<T>)
      throw Declined("it reduces in f32 or wider");
    else if (reduction == add)
      return scatter_range<T, add>;
    else if (reduction == multiply)
      return scatter_range<T, multiply>;
    else
      return reduction == min ? scatter_range<T, min> : scatter_range<T, max>;
  });
}

/// Scatters input `updates` onto a copy of input 0, or onto zeros if that is input 0 itself.
Kernel scatter_kernel(const Selection& selection, ScatterReduction reduction, size_t updates,
                      const Call& call) {
  const Desc& y = call.outputs[0];
  const Picks picks(selection, call.inputs[1].dtype);
  Kernel kernel = call.row_major_kernel("scatter");
  kernel.scratch_bytes = picks.scratch_bytes();
  if (updates != 0) kernel.outputs[0].in_place = {0};
  // Each thread reads every offset, which pays only if there is more to do than that.
  const int64_t size = y.size();
  const int64_t work = size + call.inputs[updates].size() * (picks.slice > 1 || picks.outer > 1);
  const int64_t grain = grain_for(work / size);
  kernel.run = [picks, updates, size, grain, width = size_of(y.dtype),
                apply_updates = scatter_function(y.dtype, reduction)](const Buffers& buffers) {
    const int64_t* offsets = picks.locate(buffers);
    parallel_for(size, grain, [&](int64_t begin, int64_t end) {
      char* const own = buffers.out<char>() + begin * width;
      if (updates == 0) {
        std::memset(own, 0, (end - begin) * width);
      } else if (buffers.inputs[0] != buffers.outputs[0]) {
        std::memcpy(own, buffers.in<char>(0) + begin * width, (end - begin) * width);
      }
      apply_updates(picks, offsets, buffers.inputs[updates], buffers.outputs[0], begin, end);
    });
  };
  return kernel;
}

template <class Op>
Kernel prepare_scatter(const Op& op, const Call& call) {
  return scatter_kernel(op.selection(call.inputs[0].shape, call.inputs[1].shape), op.reduction, 2,
                        call);
}

Kernel prepare_gather_backward(const GatherBackward& op, const Call& call) {
  return scatter_kernel(Selection::of_slices(call.outputs[0].shape, call.inputs[1].shape, op.axis),
                        ScatterReduction::add, 0, call);
}

}  // namespace

void implement_indexing(Registry& registry) {
  registry.implement(Backend::native, prepare_gather<Gather>);
  registry.implement(Backend::native, prepare_gather<GatherElements>);
  registry.implement(Backend::native, prepare_gather<GatherNd>);
  registry.implement(Backend::native, prepare_gather_backward);
  registry.implement(Backend::native, prepare_scatter<ScatterElements>);
  registry.implement(Backend::native, prepare_scatter<ScatterNd>);
}

}  // namespace tenon::native
