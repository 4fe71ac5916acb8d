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
#include "runtime/dispatch/registry.hpp"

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
      if (index_dtype_ == DType::i32)
        locate_range(buffers.in<int32_t>(1), offsets, begin, end);
      else
        locate_range(buffers.in<int64_t>(1), offsets, begin, end);
    });
    return offsets;
  }

  /// Whether a pick's position along the first axis is also that of its slice in x.
  bool follows_first_axis() const { return !picks.empty() && pick_strides[0] > 0; }

  /// The picks whose slices may lie among elements [begin, end) of x.
  Share reaching(int64_t begin, int64_t end) const {
    if (!follows_first_axis()) return {0, count};
    const int64_t per_row = count / picks[0];
    return {std::min(begin / pick_strides[0], picks[0]) * per_row,
            std::min(ceil_div(end, pick_strides[0]), picks[0]) * per_row};
  }

  int64_t count;

 private:
  template <class Index>
  void locate_range(const Index* indices, int64_t* offsets, int64_t begin, int64_t end) const {
    const size_t axes = sizes.size();
    const int64_t step = loop_.steps()[1];
    const int64_t size = axes == 1 ? sizes[0] : 0;
    const int64_t stride = axes == 1 ? strides[0] : 0;
    loop_.for_runs(begin, end, [=, this](const StridedLoop::Offsets& at, int64_t length) {
      const Index* own = indices + at[0] * axes;
      int64_t* to = offsets + at[0];
      if (axes == 1 && locate_plainly(own, length, size, stride, at[1], step, to)) return;
      for (int64_t i = 0; i < length; ++i)
        to[i] = at[1] + i * step + offset_of_tuple(own + i * axes);
    });
  }

  /// The usual case, without a branch; false if an index is negative or too large.
  template <class Index>
  static bool locate_plainly(const Index* indices, int64_t count, uint64_t size, uint64_t stride,
                             uint64_t start, uint64_t step, int64_t* __restrict offsets) {
    uint64_t signs = 0;
    const auto locate_all = [&](auto factor) {
      for (int64_t i = 0; i < count; ++i, start += step) {
        const auto index = static_cast<uint64_t>(int64_t{indices[i]});
        signs |= index | (size - 1 - index);
        offsets[i] = static_cast<int64_t>(start + index * factor);
      }
    };
    if (stride == 1)
      locate_all(std::integral_constant<uint64_t, 1>());
    else
      locate_all(stride);
    return signs >> 63 == 0;
  }

  template <class Index>
  int64_t offset_of_tuple(const Index* tuple) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      offset += normalize_index(tuple[axis], sizes[axis], first_axis + axis) * strides[axis];
    }
    return offset;
  }

  StridedLoop loop_;
  DType index_dtype_;
};

/// Writes elements [begin, end) of the result.
template <class T>
void gather_range(const Picks& picks, const int64_t* offsets, const T* x, T* __restrict y,
                  int64_t begin, int64_t end) {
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
template <class T, ScatterReduction Reduction, class Total = T>
void scatter_range(const Picks& picks, const int64_t* offsets, const void* source, void* target,
                   int64_t begin, int64_t end) {
  auto* __restrict y = static_cast<Total*>(target);
  const int64_t slice = picks.slice;
  const Share near = picks.reaching(begin, end);
  for (int64_t outer = begin / picks.block; outer * picks.block < end; ++outer) {
    const T* updates = static_cast<const T*>(source) + (outer * picks.count + near.begin) * slice;
    const int64_t block_start = outer * picks.block;
    for (int64_t pick = near.begin; slice == 1 && pick < near.end; ++pick, ++updates) {
      const int64_t at = block_start + offsets[pick];
      if (at >= begin && at < end) y[at] = scattered(Reduction, y[at], Total{*updates});
    }
    for (int64_t pick = near.begin; slice > 1 && pick < near.end; ++pick, updates += slice) {
      const int64_t start = block_start + offsets[pick];
      const int64_t stop = std::min(start + slice, end);
      for (int64_t i = std::max(start, begin); i < stop; ++i) {
        y[i] = scattered(Reduction, y[i], Total{updates[i - start]});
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

/// Whether each f32 element gets so many terms, on average, that they are better summed in f64.
bool has_long_sums(const Picks& picks, ScatterReduction reduction, const Desc& updates,
                   const Desc& y) {
  return reduction == ScatterReduction::add && y.dtype == DType::f32 && picks.count > 2048 &&
         updates.size() >= 32 * y.size();
}

/// Scatters input `updates` onto a copy of input 0, or onto zeros if that is input 0 itself.
Kernel scatter_kernel(const Selection& selection, ScatterReduction reduction, size_t updates,
                      const Call& call) {
  const Desc& y = call.outputs[0];
  const Picks picks(selection, call.inputs[1].dtype);
  Kernel kernel = call.row_major_kernel("scatter");
  kernel.scratch_bytes = picks.scratch_bytes();
  if (updates != 0) kernel.outputs[0].in_place = {0};
  // Where every thread must look at every single update, these are no reason for more threads.
  const bool shares_updates = picks.slice > 1 || picks.outer > 1 || picks.follows_first_axis();
  const int64_t size = y.size();
  const int64_t grain = grain_for(1 + (shares_updates ? call.inputs[updates].size() / size : 0));
  const bool is_long = has_long_sums(picks, reduction, call.inputs[updates], y);
  if (is_long) kernel.scratch_bytes += size * sizeof(double);
  kernel.run = [picks, updates, size, grain, is_long, width = size_of(y.dtype),
                apply_updates = scatter_function(y.dtype, reduction)](const Buffers& buffers) {
    const int64_t* offsets = picks.locate(buffers);
    parallel_for(size, grain, [&](int64_t begin, int64_t end) {
      char* const own = buffers.out<char>() + begin * width;
      if (updates == 0) {
        std::memset(own, 0, (end - begin) * width);
      } else if (buffers.inputs[0] != buffers.outputs[0]) {
        std::memcpy(own, buffers.in<char>(0) + begin * width, (end - begin) * width);
      }
      if (!is_long)
        return apply_updates(picks, offsets, buffers.inputs[updates], buffers.outputs[0], begin,
                             end);
      double* const totals = static_cast<double*>(buffers.scratch) + picks.count;
      std::copy(buffers.out() + begin, buffers.out() + end, totals + begin);
      scatter_range<float, ScatterReduction::add, double>(picks, offsets, buffers.inputs[updates],
                                                          totals, begin, end);
      std::copy(totals + begin, totals + end, buffers.out() + begin);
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
