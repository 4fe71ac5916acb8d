#include "ops/reduce.hpp"

#include <cmath>
#include <cstring>
#include <optional>

#include "backends/native/reduce/slices.hpp"
#include "backends/native/simd/casts.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// The fold of a reduction's first pass.
Fold::Kind fold_kind(Reduction::Kind kind) {
  using enum Reduction::Kind;
  switch (kind) {
    case sum:
    case mean: return Fold::Kind::sum;
    case prod: return Fold::Kind::prod;
    case l1_norm: return Fold::Kind::abs_sum;
    case l2_norm: return Fold::Kind::square_sum;
    case min:
    case argmin:
    case all: return Fold::Kind::min;
    default: return Fold::Kind::max;
  }
}

/// The reduction that joins the totals of parts of a slice.
Reduction::Kind joining_kind(Reduction::Kind kind) {
  using enum Reduction::Kind;
  return kind == l1_norm || kind == l2_norm ? sum : kind;
}

/// Turns a tile of slices into their totals.
class Totaller {
 public:
  Totaller(Reduction::Kind kind, DType dtype, const StridedLoop& within, int64_t spacing,
           bool across)
      : is_shifted_(kind == Reduction::Kind::logsumexp),
        first_(find_fold(fold_kind(kind), tests_truth(kind) ? DType::u8 : dtype)),
        merge_(find_fold(fold_kind(joining_kind(kind)), first_.total)),
        slices_(tests_truth(kind) && size_of(dtype) > 1
                    ? Slices(dtype, DType::boolean, within, spacing, across)
                    : Slices(tests_truth(kind) || dtype == DType::boolean ? DType::u8 : dtype,
                             first_.element, within, spacing, across)) {}

  DType total() const { return is_shifted_ ? DType::f64 : first_.total; }
  const Slices& slices() const { return slices_; }

  void operator()(const void* x, int64_t count, Share part, PerSlice& totals) const {
    first_.start(totals.bytes, count);
    slices_.join(first_, merge_, x, count, part, nullptr, totals.bytes);
    if (is_shifted_) add_exponentials(x, count, part, totals);
  }

  void find(const void* x, int64_t count, PerSlice& extremes, bool last, int64_t* positions) const {
    slices_.find(first_, x, count, extremes.bytes, last, positions);
  }

 private:
  static bool tests_truth(Reduction::Kind kind) {
    return kind == Reduction::Kind::any || kind == Reduction::Kind::all;
  }

  /// From the maxima to the logarithms of the sums of exponentials.
  void add_exponentials(const void* x, int64_t count, Share part, PerSlice& totals) const {
    const Fold fold = find_fold(Fold::Kind::exp_sum, first_.element);
    PerSlice sums;
    fold.start(sums.bytes, count);
    slices_.join(fold, find_fold(Fold::Kind::sum, DType::f64), x, count, part, totals.bytes,
                 sums.bytes);
    for (int64_t i = 0; i < count; ++i) {
      const double top =
          fold.element == DType::f64 ? totals.as<double>()[i] : totals.as<float>()[i];
      double& sum = sums.as<double>()[i];
      sum = std::isfinite(top) ? top + std::log(sum) : top;
    }
    std::copy_n(sums.as<double>(), count, totals.as<double>());
  }

  bool is_shifted_;
  Fold first_;
  Fold merge_;
  Slices slices_;
};

/// Reads x in its memory order: along each slice if a reduced axis varies fastest and is not short,
/// else across a tile of neighbouring slices, as for the channels of pixels.
class Reducer {
 public:
  Reducer(const Reduction& op, const Desc& x, const Desc& y, int threads)
      : op_(op),
        dtype_(x.dtype),
        result_(y.dtype),
        results_(op.kept_shape(x.shape), {x.layout.strides, kept_strides(op, x, y)}),
        whole_(totaller_of(op, x, results_)),
        write_(vector_converter(op.gives_position() ? DType::i64 : whole_.total(), result_)) {
    // Too few results to share out: each thread takes a part of every slice instead.
    const int64_t count = results_.size();
    if (count >= threads * (is_across() ? slices_per_tile / 2 : 4) || op.gives_position()) return;
    const int64_t least = std::max<int64_t>(16, grain_for(count));
    parts_ = std::clamp<int64_t>(whole_.slices().size() / least, 1, threads);
    if (parts_ == 1) return;
    const StridedLoop over_parts({parts_}, {Dims{count}, Dims{count}});
    merger_.emplace(joining_kind(op.kind), whole_.total(), over_parts, 1, /*across=*/true);
  }

  bool is_across() const { return whole_.slices().is_across(); }
  size_t scratch_bytes() const { return merger_ ? parts_ * results_.size() * sizeof(double) : 0; }

  void operator()(const Buffers& buffers) const {
    const int64_t count = results_.size();
    const int64_t size = whole_.slices().size();
    const DType total = whole_.total();
    const auto x_of = [&](const Tile& tile) { return advanced(buffers.inputs[0], tile.x, dtype_); };
    parallel_for(merger_ ? parts_ : 0, 1, [&](int64_t begin, int64_t end) {
      PerSlice totals;
      for (int64_t part = begin; part < end; ++part) {
        for_tiles(0, count, [&](const Tile& tile) {
          whole_(x_of(tile), tile.count, share_of(size, part, parts_), totals);
          std::memcpy(advanced(buffers.scratch, part * count + tile.first, total), totals.bytes,
                      tile.count * size_of(total));
        });
      }
    });
    parallel_for(count, grain_for(merger_ ? parts_ : size), [&](int64_t begin, int64_t end) {
      PerSlice totals;
      for_tiles(begin, end, [&](const Tile& tile) {
        if (merger_)
          (*merger_)(advanced(buffers.scratch, tile.first, total), tile.count, {0, parts_}, totals);
        else
          whole_(x_of(tile), tile.count, {0, size}, totals);
        write(x_of(tile), tile.count, totals, advanced(buffers.outputs[0], tile.y, result_));
      });
    });
  }

 private:
  /// `count` results from number `first` of the walk on, and their offsets in x and y.
  struct Tile {
    int64_t first, count, x, y;
  };

  static Dims kept_strides(const Reduction& op, const Desc& x, const Desc& y) {
    Dims strides = y.layout.strides;
    if (op.keep_dims) return strides;
    for (const int64_t axis : op.reduced_axes(x.rank())) strides.insert(axis, 0);
    return strides;
  }

  static Totaller totaller_of(const Reduction& op, const Desc& x, const StridedLoop& results) {
    // Positions count in row-major order.
    const Dims order = op.gives_position() ? row_major_strides(x.shape) : x.layout.strides;
    const StridedLoop within(op.slice_shape(x.shape), {order, x.layout.strides});
    // Joining the lanes of a vector takes as long as gathering this many elements.
    const int64_t short_run = size_of(x.dtype) == 1 ? 16 : 8;
    const bool is_short = within.extent(0) <= short_run && results.extent(0) > within.extent(0);
    const int64_t spacing = results.steps()[0];
    const bool across = results.size() > 1 && (is_short || spacing < within.steps()[1]);
    return {op.kind, x.dtype, within, spacing, across};
  }

  void for_tiles(int64_t begin, int64_t end, FunctionRef<void(const Tile&)> visit) const {
    // Slices that are read twice should stay in cache meanwhile.
    const bool rereads = op_.gives_position() || op_.kind == Reduction::Kind::logsumexp;
    const int64_t cached = 4 * slices_per_tile / whole_.slices().size();
    const int64_t most =
        rereads && !is_across() ? std::clamp<int64_t>(cached, 1, slices_per_tile) : slices_per_tile;
    const StridedLoop::Offsets& steps = results_.steps();
    results_.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; i += most) {
        visit({begin + i, std::min(most, count - i), at[0] + i * steps[0], at[1] + i * steps[1]});
      }
      begin += count;
    });
  }

  void write(const void* x, int64_t count, PerSlice& totals, void* y) const {
    const int64_t step = results_.steps()[1];
    if (op_.gives_position()) {
      PerSlice positions;
      whole_.find(x, count, totals, op_.last, positions.as<int64_t>());
      return write_(positions.bytes, 1, count, y, step);
    }
    if (op_.kind == Reduction::Kind::mean) {
      const auto size = static_cast<double>(whole_.slices().size());
      for (int64_t i = 0; i < count; ++i) totals.as<double>()[i] /= size;
    }
    for (int64_t i = 0; op_.kind == Reduction::Kind::l2_norm && i < count; ++i)
      totals.as<double>()[i] = std::sqrt(totals.as<double>()[i]);
    write_(totals.bytes, 1, count, y, step);
  }

  Reduction op_;
  DType dtype_;
  DType result_;
  StridedLoop results_;  ///< Operands: x, y.
  Totaller whole_;
  Converter write_;
  int64_t parts_ = 1;
  /// Joins the totals of the threads' parts.
  std::optional<Totaller> merger_;
};

Kernel reduction_kernel(const Reduction& op, const Call& call) {
  Kernel kernel = call.as_given_kernel({});
  Desc& x = kernel.inputs[0].desc;
  Desc& y = kernel.outputs[0].desc;
  if (x.layout.is_blocked()) x.layout = Layout::channels_last(x.shape);
  if (y.layout.is_blocked()) y.layout = Layout::row_major(y.shape);
  if (op.keep_dims && !call.given[0]) y.layout = Layout::ordered(y.shape, x.axis_order());
  const Reducer reducer(op, x, y, call.settings.threads);
  kernel.name = reducer.is_across() ? "vector_across" : "vector_along";
  kernel.scratch_bytes = reducer.scratch_bytes();
  kernel.held_bytes = sizeof(reducer);
  kernel.run = reducer;
  return kernel;
}

template <class... Ts>
void offer_reductions(Registry& registry) {
  (registry.implement<Ts>(
       Backend::native,
       [](const Ts& op, const Call& call) { return reduction_kernel(op.reduction(), call); }),
   ...);
}

}  // namespace

void implement_reductions(Registry& registry) {
  offer_reductions<Sum, Mean, Prod, Max, Min, LogSumExp, L1Norm, L2Norm, Any, All, ArgMax, ArgMin>(
      registry);
}

}  // namespace tenon::native
