#include "ops/cumsum.hpp"

#include <algorithm>

#include "backends/native/movement/layouts.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// The neighbouring lines that are summed together.
constexpr int64_t scan_lines = 256;

template <class Op, class T>
void add_term(RunningTotal<T>& total, T x, T& y, bool exclusive) {
  const RunningTotal<T> before = total;
  total = Op::joined(total, static_cast<RunningTotal<T>>(x));
  y = static_cast<T>(exclusive ? before : total);
}

template <class Op, class T>
void scan_line(const T* x, T* y, int64_t count, int64_t step, bool exclusive) {
  auto total = static_cast<RunningTotal<T>>(Op::start);
  for (int64_t i = 0; i < count; ++i) add_term<Op>(total, x[i * step], y[i * step], exclusive);
}

template <class Op, class T>
void scan(const T* x, T* y, int64_t count, int64_t step, int64_t lines, bool exclusive) {
  RunningTotal<T> totals[scan_lines];
  std::fill_n(totals, lines, static_cast<RunningTotal<T>>(Op::start));
  for (int64_t i = 0; i < count; ++i, x += step, y += step) {
    for (int64_t line = 0; line < lines; ++line)
      add_term<Op>(totals[line], x[line], y[line], exclusive);
  }
}

template <class Op, class T>
void scan_all(const Buffers& buffers, const AxisSplit& x, const CumsumOptions& options) {
  const int64_t tiles = ceil_div(x.inner, scan_lines);
  const int64_t grain = grain_for(2 * x.size * std::min(x.inner, scan_lines));
  parallel_for(x.outer * tiles, grain, [&](int64_t begin, int64_t end) {
    // Short lines do not pay for a division each.
    for (; x.inner == 1 && begin < end; ++begin) {
      const int64_t start = begin * x.size + (options.reverse ? x.size - 1 : 0);
      scan_line<Op>(buffers.in<T>(0) + start, buffers.out<T>() + start, x.size,
                    options.reverse ? -1 : 1, options.exclusive);
    }
    for (int64_t item = begin; item < end; ++item) {
      const int64_t line = item % tiles * scan_lines;
      const int64_t first = options.reverse ? x.size - 1 : 0;
      const int64_t start = (item / tiles * x.size + first) * x.inner + line;
      scan<Op>(buffers.in<T>(0) + start, buffers.out<T>() + start, x.size,
               options.reverse ? -x.inner : x.inner, std::min(scan_lines, x.inner - line),
               options.exclusive);
    }
  });
}

template <class Op>
Kernel prepare_totals(const Op& op, const Call& call) {
  Kernel kernel = call.row_major_kernel(std::string(Op::names.op));
  const Desc x = kernel.inputs[0].desc = made_dense(call.inputs[0]);
  kernel.outputs[0] = {.desc = x, .in_place = {0}};
  const Dims order = x.axis_order();
  const AxisSplit split =
      split_at(permuted(x.shape, order), inverse_order(order)[normalize_axis(op.axis, x.rank())]);
  const auto function = with_element_type(x.dtype, []<class T>() -> decltype(&scan_all<Op, float>) {
    // Integers wrap alike whatever their sign.
    if constexpr (std::is_floating_point_v<T>)
      return scan_all<Op, T>;
    else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool> &&
                       !std::is_same_v<Op, LogCumSumExp>)
      return scan_all<Op, std::make_unsigned_t<T>>;
    else
      throw Declined("it sums in f32 or wider");
  });
  kernel.run = [=](const Buffers& buffers) { function(buffers, split, op.options); };
  return kernel;
}

}  // namespace

void implement_cumsum(Registry& registry) {
  registry.implement(Backend::native, prepare_totals<Cumsum>);
  registry.implement(Backend::native, prepare_totals<Cumprod>);
  registry.implement(Backend::native, prepare_totals<LogCumSumExp>);
}

}  // namespace tenon::native
