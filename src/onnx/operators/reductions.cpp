#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/cumsum.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon::onnx {
namespace {

// The axes that a node reduces over, which may be none.
class Reducer {
 public:
  Reducer(const Call& call, int64_t axes_are_an_input_since)
      : options_{call.integers("axes", 1, axes_are_an_input_since),
                 call.node.flag("keepdims", true)},
        is_noop_(options_.axes.empty() && call.node.flag("noop_with_empty_axes")) {}

  NDArray operator()(NDArray (*reduce)(const NDArray&, const ReduceOptions&, const Output&),
                     const NDArray& x) const {
    return is_noop_ ? x : reduce(x, options_, {});
  }

 private:
  ReduceOptions options_;
  bool is_noop_;
};

NDArray floating(const NDArray& x) { return is_floating(x.dtype()) ? x : x.astype(DType::f64); }

using Formula = NDArray (*)(const NDArray& x, const Reducer& over);

template <Formula formula, int64_t axes_are_an_input_since = 18>
NDArray reduction(const Call& call) {
  return formula(call[0], Reducer(call, axes_are_an_input_since)).astype(call[0].dtype());
}

NDArray total(const NDArray& x, const Reducer& over) { return over(sum, x); }
NDArray product(const NDArray& x, const Reducer& over) { return over(prod, x); }
NDArray l1_norm(const NDArray& x, const Reducer& over) { return over(sum, abs(x)); }

// A double does not hold every i64, nor an i64 every sum, so quotients and remainders add up apart.
NDArray integer_average(const NDArray& x, const Reducer& over) {
  NDArray totals = over(sum, x);
  if (sized::size(x) == 0) return totals;
  const NDArray count = scalar_of(sized::size(x) / sized::size(totals)).astype(x.dtype());
  const NDArray rests = over(sum, remainder(x, count));
  // Division truncates, so it is one above the floor where something negative is left.
  const NDArray floors = x / count - less(fmod(x, count), 0).astype(x.dtype());
  const NDArray below = over(sum, floors) + rests / count;
  return below + logical_and(less(below, 0), not_equal(fmod(rests, count), 0)).astype(x.dtype());
}

NDArray average(const NDArray& x, const Reducer& over) {
  return is_wide_integer(x.dtype()) ? integer_average(x, over) : over(mean, floating(x));
}

NDArray largest(const NDArray& x, const Reducer& over) {
  return x.dtype() == DType::boolean ? over(any, x) : over(max, x);
}

NDArray smallest(const NDArray& x, const Reducer& over) {
  return x.dtype() == DType::boolean ? over(all, x) : over(min, x);
}

NDArray sum_of_squares(const NDArray& x, const Reducer& over) {
  const NDArray wide = widened(x);
  return over(sum, wide * wide);
}

NDArray l2_norm(const NDArray& x, const Reducer& over) {
  return sqrt(sum_of_squares(floating(x), over));
}

NDArray log_of_sum(const NDArray& x, const Reducer& over) {
  return log(over(sum, widened(floating(x))));
}

NDArray log_of_sum_of_exp(const NDArray& x, const Reducer& over) {
  return over(logsumexp, floating(x));
}

template <NDArray (*function)(const NDArray&, const ArgReduceOptions&, const Output&)>
NDArray position(const Call& call) {
  const NodeAttributes& node = call.node;
  return function(
      call[0],
      {{node.integer("axis", 0)}, node.flag("keepdims", true), node.flag("select_last_index")}, {});
}

template <NDArray (*function)(const NDArray&, int64_t, const CumsumOptions&, const Output&)>
NDArray running(const Call& call) {
  return function(call[0], call[1].item<int64_t>(),
                  {call.node.flag("exclusive"), call.node.flag("reverse")}, {});
}

Arrays import_top_k(const Call& call) {
  const NodeAttributes& node = call.node;
  return sized::call("top_k", {call[0]},
                     {{"axis", node.integer("axis", -1)}, {"largest", node.flag("largest", true)}},
                     {{"k", {node.opset < 10 ? node.integer("k") : call.size(1)}}});
}

constexpr Traits reads_second = {.reads = {1}};

constexpr Operator reductions_table[] = {
    {"ArgMax", position<argmax>},
    {"ArgMin", position<argmin>},
    {"CumProd", running<cumprod>, reads_second},
    {"CumSum", running<cumsum>, reads_second},
    {"LogCumSumExp",
     [](const Call& call) { return logcumsumexp(call[0], call.node.integer("axis", 0)); }},
    {"ReduceL1", reduction<l1_norm>, reads_second},
    {"ReduceL2", reduction<l2_norm>, reads_second},
    {"ReduceLogSum", reduction<log_of_sum>, reads_second},
    {"ReduceLogSumExp", reduction<log_of_sum_of_exp>, reads_second},
    {"ReduceMax", reduction<largest>, reads_second},
    {"ReduceMean", reduction<average>, reads_second},
    {"ReduceMin", reduction<smallest>, reads_second},
    {"ReduceProd", reduction<product>, reads_second},
    {"ReduceSum", reduction<total, 13>, reads_second},
    {"ReduceSumSquare", reduction<sum_of_squares>, reads_second},
    {"TopK", import_top_k, {.reads = {1}, .reads_as_sizes = {1}}},
};

}  // namespace

std::span<const Operator> reduction_operators() { return reductions_table; }

}  // namespace tenon::onnx
