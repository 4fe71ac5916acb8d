#include "ops/reduce.hpp"

#include <cmath>
#include <limits>

#include "backends/native/reduce/folds.hpp"
#include "backends/native/simd/widen.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

using Kind = Reduction::Kind;
using Offsets = StridedLoop::Offsets;

/// The most results that one thread works on at once.
constexpr int64_t tile_width = 1024;
/// The rows that are added in f32 before their sum moves to f64.
constexpr int64_t block_rows = 128;

/// Results under way, as double or int64_t. For logsumexp they hold sums of shifted exponentials.
template <class T>
class Totals {
 public:
  void reset(Kind kind, int64_t width, bool last = false) {
    using Limits = std::numeric_limits<T>;
    kind_ = kind;
    last_ = last;
    T start = kind == Kind::prod || kind == Kind::all ? 1 : 0;
    if (seeks_largest()) start = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if (seeks_smallest()) start = Limits::has_infinity ? Limits::infinity() : Limits::max();
    std::fill_n(values, width, start);
    if (kind >= Kind::argmax) std::fill_n(positions, width, 0);
  }

  Kind kind() const { return kind_; }
  bool seeks_largest() const { return kind_ == Kind::max || kind_ == Kind::argmax; }
  bool seeks_smallest() const { return kind_ == Kind::min || kind_ == Kind::argmin; }

  /// Whether x takes the place of the best element so far.
  bool replaces(T x, T best) const {
    if (seeks_largest() ? x < best : x > best) return false;
    if (std::isnan(x) != std::isnan(best)) return std::isnan(x);
    return last_ || (x != best && !std::isnan(x));
  }

  /// Takes in one element per result, all at `position` of their slices; or, if `Across` is false,
  /// consecutive elements of the first result's slice, from `position` on.
  template <bool Across>
  void take(const T* x, int64_t count, int64_t position) {
    // Unsigned totals wrap.
    using Total = std::conditional_t<std::is_same_v<T, double>, double, uint64_t>;
    const auto each = [&](const auto& join) {
      for (int64_t i = 0; i < count; ++i) join(values[Across ? i : 0], x[i], Across ? i : 0, i);
    };
    switch (kind_) {
      case Kind::sum:
      case Kind::mean: return each([](T& total, Total term, auto...) { total += term; });
      case Kind::prod: return each([](T& total, Total term, auto...) { total *= term; });
      case Kind::any: return each([](T& total, T term, auto...) { total = total || term; });
      case Kind::all: return each([](T& total, T term, auto...) { total = total && term; });
      case Kind::logsumexp:
        return each(
            [&](T& total, T term, int64_t j, auto) { total += std::exp(term - shifts[j]); });
      default:
        return each([&](T& best, T term, int64_t j, int64_t i) {
          if (!replaces(term, best)) return;
          best = term;
          positions[j] = Across ? position : position + i;
        });
    }
  }

  /// Takes in one finished part per result.
  void merge(const T* parts, int64_t count) {
    if (kind_ != Kind::logsumexp) return take<true>(parts, count, 0);
    for (int64_t i = 0; i < count; ++i) values[i] += parts[i];
  }

  T values[tile_width];
  T shifts[tile_width];
  int64_t positions[tile_width];

 private:
  Kind kind_ = Kind::sum;
  bool last_ = false;
};

/// Reads x in its memory order. If a reduced axis varies fastest, it finishes one result after the
/// other; else it works across a tile of neighbouring results, as for the channels of pixels.
class Reducer {
 public:
  Reducer(const Reduction& op, const Desc& x, const Desc& y, int threads)
      : op_(op),
        dtype_(x.dtype),
        result_(y.dtype),
        results_(op.kept_shape(x.shape), {x.layout.strides, kept_strides(op, x, y)}),
        slice_(op.slice_shape(x.shape),
               {op.gives_position() ? row_major_strides(x.shape) : x.layout.strides,
                x.layout.strides}),
        across_(results_.size() > 1 &&
                (slice_.size() == 1 || results_.steps()[0] < slice_.steps()[1])) {
    const int64_t step = across_ ? results_.steps()[0] : slice_.steps()[1];
    const bool has_fold = op.kind != Kind::prod && op.kind != Kind::any && op.kind != Kind::all &&
                          !(op.gives_position() && across_);
    vector_ = dtype_ == DType::f32 && step == 1 && has_fold;
    for (size_t i = 0; i < folds_.size(); ++i) folds_[i] = find_fold(static_cast<Fold::Kind>(i));
    // Too few results to share out: each thread takes a part of every slice instead.
    if (results_.size() < threads * (across_ ? tile_width / 2 : 4) && !op.gives_position()) {
      const int64_t least = std::max<int64_t>(16, grain_for(results_.size()));
      parts_ = std::clamp<int64_t>(slice_.size() / least, 1, threads);
    }
    single_fold_ = vector_ && !across_ && slice_.rank() == 1 && op.kind != Kind::logsumexp &&
                   !op.gives_position();
  }

  std::string name() const {
    return text(vector_ ? "vector" : "scalar", across_ ? "_across" : "_along");
  }
  size_t scratch_bytes() const {
    return parts_ > 1 ? parts_ * results_.size() * sizeof(double) : 0;
  }

  void operator()(const Buffers& buffers) const {
    if (is_floating(dtype_))
      run<double>(buffers);
    else
      run<int64_t>(buffers);
  }

 private:
  /// `width` results from number `first` of the walk on, and their offsets in x and y.
  struct Tile {
    int64_t first, width, x, y;
  };

  static Dims kept_strides(const Reduction& op, const Desc& x, const Desc& y) {
    Dims strides = y.layout.strides;
    if (op.keep_dims) return strides;
    for (const int64_t axis : op.reduced_axes(x.rank())) strides.insert(axis, 0);
    return strides;
  }

  void for_tiles(int64_t begin, int64_t end, FunctionRef<void(const Tile&)> visit) const {
    const int64_t most = across_ || single_fold_ ? tile_width : 1;
    const Offsets& steps = results_.steps();
    results_.for_runs(begin, end, [&](const Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; i += most) {
        visit({begin + i, std::min(most, count - i), at[0] + i * steps[0], at[1] + i * steps[1]});
      }
      begin += count;
    });
  }

  template <class T>
  void run(const Buffers& buffers) const {
    const int64_t count = results_.size();
    const auto x_of = [&](const Tile& tile) { return advanced(buffers.inputs[0], tile.x, dtype_); };
    T* partial = static_cast<T*>(buffers.scratch);
    parallel_for(parts_ > 1 ? parts_ : 0, 1, [&](int64_t begin, int64_t end) {
      Totals<T> totals;
      for (int64_t part = begin; part < end; ++part) {
        for_tiles(0, count, [&](const Tile& tile) {
          reduce(totals, x_of(tile), tile.width, share_of(slice_.size(), part, parts_));
          std::copy_n(totals.values, tile.width, partial + part * count + tile.first);
        });
      }
    });
    const int64_t cost = parts_ > 1 ? parts_ : slice_.size() * (vector_ ? 1 : 4);
    parallel_for(count, grain_for(cost), [&](int64_t begin, int64_t end) {
      Totals<T> totals;
      for_tiles(begin, end, [&](const Tile& tile) {
        if (parts_ == 1) {
          reduce(totals, x_of(tile), tile.width, {0, slice_.size()});
        } else {
          in_passes(totals, tile.width, [&] {
            for (int64_t part = 0; part < parts_; ++part) {
              totals.template take<true>(partial + part * count + tile.first, tile.width, 0);
            }
          });
        }
        write(totals, tile.width, advanced(buffers.outputs[0], tile.y, result_));
      });
    });
  }

  /// Calls `pass`, which feeds `totals`, once; for logsumexp first to find the maxima, then again.
  template <class T>
  void in_passes(Totals<T>& totals, int64_t width, FunctionRef<void()> pass) const {
    const bool shifted = op_.kind == Kind::logsumexp;
    totals.reset(shifted ? Kind::max : op_.kind, width, op_.last);
    pass();
    if (!shifted) return;
    std::copy_n(totals.values, width, totals.shifts);
    totals.reset(Kind::logsumexp, width);
    pass();
    for (int64_t i = 0; i < width; ++i) {
      const T shift = totals.shifts[i];
      totals.values[i] = std::isfinite(shift) ? shift + std::log(totals.values[i]) : shift;
    }
  }

  template <class T>
  void reduce(Totals<T>& totals, const void* x, int64_t width, Share part) const {
    if (single_fold_) {
      totals.reset(op_.kind, 0);
      const auto fold = fold_for(totals).run;
      const float* first = static_cast<const float*>(x) + part.begin;
      for (int64_t i = 0; i < width; ++i) {
        totals.values[i] =
            static_cast<T>(fold(first + i * results_.steps()[0], part.end - part.begin, 0));
      }
      return;
    }
    in_passes(totals, width, [&] {
      int64_t position = part.begin;
      slice_.for_runs(part.begin, part.end, [&](const Offsets& at, int64_t count) {
        const void* first = advanced(x, at[1], dtype_);
        if (!vector_)
          take_scalars(totals, first, width, count, position);
        else if constexpr (std::is_same_v<T, double>) {
          take_vectors(totals, static_cast<const float*>(first), width, count, position);
        }
        position += count;
      });
    });
  }

  /// Takes in `count` elements of each of `width` slices.
  template <class T>
  void take_scalars(Totals<T>& totals, const void* x, int64_t width, int64_t count,
                    int64_t position) const {
    T wide[tile_width];
    const int64_t step = slice_.steps()[1];
    for (int64_t i = 0; i < count; i += across_ ? 1 : tile_width) {
      const int64_t size = across_ ? width : std::min(tile_width, count - i);
      widen(dtype_, advanced(x, i * step, dtype_), across_ ? results_.steps()[0] : step, size,
            wide);
      if (across_)
        totals.template take<true>(wide, size, position + i);
      else
        totals.template take<false>(wide, size, position + i);
    }
  }

  template <class T>
  const Fold& fold_for(const Totals<T>& totals) const {
    Fold::Kind kind = totals.kind() == Kind::logsumexp ? Fold::Kind::exp_sum : Fold::Kind::sum;
    if (totals.seeks_largest()) kind = Fold::Kind::max;
    if (totals.seeks_smallest()) kind = Fold::Kind::min;
    return folds_[static_cast<size_t>(kind)];
  }

  void take_vectors(Totals<double>& totals, const float* x, int64_t width, int64_t count,
                    int64_t position) const {
    const bool shifted = totals.kind() == Kind::logsumexp;
    const Fold& fold = fold_for(totals);
    if (op_.gives_position()) {
      // Only a chunk that holds a better element is searched.
      constexpr int64_t chunk = 64;
      for (int64_t i = 0; i < count; i += chunk) {
        const int64_t size = std::min(chunk, count - i);
        if (!totals.replaces(fold.run(x + i, size, 0), totals.values[0])) continue;
        take_scalars(totals, x + i, 1, size, position + i);
      }
    } else if (!across_) {
      const double part = fold.run(x, count, shifted ? static_cast<float>(totals.shifts[0]) : 0);
      totals.merge(&part, 1);
    } else {
      alignas(64) float shifts[tile_width];
      alignas(64) float parts[tile_width];
      double wide[tile_width];
      if (shifted) std::copy_n(totals.shifts, width, shifts);
      const int64_t step = slice_.steps()[1];
      for (int64_t i = 0; i < count; i += block_rows) {
        fold.columns(x + i * step, std::min(block_rows, count - i), step, width, shifts, parts);
        std::copy_n(parts, width, wide);
        totals.merge(wide, width);
      }
    }
  }

  template <class T>
  void write(Totals<T>& totals, int64_t width, void* y) const {
    const int64_t step = results_.steps()[1];
    if (op_.gives_position()) return narrow(totals.positions, width, result_, y, step);
    if (op_.kind == Kind::mean) {
      for (int64_t i = 0; i < width; ++i) totals.values[i] /= static_cast<T>(slice_.size());
    }
    narrow(totals.values, width, result_, y, step);
  }

  Reduction op_;
  DType dtype_;
  DType result_;
  StridedLoop results_;  ///< Operands: x, y.
  StridedLoop slice_;    ///< Operands: the order of the walk, x.
  bool across_;
  bool vector_ = false;
  /// Each result is one fold of consecutive elements, so a tile of them needs no bookkeeping.
  bool single_fold_ = false;
  int64_t parts_ = 1;
  std::array<Fold, 4> folds_{};
};

Kernel prepare_reduction(const Reduction& op, const Call& call) {
  Kernel kernel = call.as_given_kernel({});
  Desc& x = kernel.inputs[0].desc;
  Desc& y = kernel.outputs[0].desc;
  decline_unless(!is_half(x.dtype), "it does not compute in ", x.dtype);
  if (x.layout.is_blocked()) x.layout = Layout::channels_last(x.shape);
  if (y.layout.is_blocked()) y.layout = Layout::row_major(y.shape);
  if (op.keep_dims && !call.given[0]) y.layout = Layout::ordered(y.shape, x.axis_order());
  const Reducer reducer(op, x, y, call.settings.threads);
  kernel.name = reducer.name();
  kernel.scratch_bytes = reducer.scratch_bytes();
  kernel.run = reducer;
  return kernel;
}

template <class T>
Kernel prepare(const T& op, const Call& call) {
  return prepare_reduction(op.reduction(), call);
}

template <class... Ts>
void offer(Registry& registry) {
  (registry.implement<Ts>(Backend::native, prepare<Ts>), ...);
}

}  // namespace

void implement_reductions(Registry& registry) {
  offer<Sum, Mean, Prod, Max, Min, LogSumExp, Any, All, ArgMax, ArgMin>(registry);
}

}  // namespace tenon::native
