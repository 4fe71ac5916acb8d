#include "backends/native/losses/ctc_rows.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/losses/ctc_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

static_assert(CtcRows::lanes % lanes_of<double> == 0);

HWY_FLATTEN void join_ways(const double* from, int64_t way, const double* skips, int64_t states,
                           double* to) {
  constexpr TagOf<double> tag;
  const VecOf<double> never = all<double>(-HUGE_VAL);
  for (int64_t s = 0; s < states; s += lanes_of<double>) {
    const VecOf<double> stay = load(from + s);
    const VecOf<double> move = load(from + s + way);
    const VecOf<double> skip =
        hn::IfThenElse(load(skips + s) == hn::Zero(tag), never, load(from + s + 2 * way));
    const VecOf<double> top = hn::Max(hn::Max(stay, move), skip);
    const VecOf<double> shift = hn::IfThenZeroElse(top == never, top);
    const VecOf<double> total = math::exp_bounded(tag, stay - shift) +
                                math::exp_bounded(tag, move - shift) +
                                math::exp_bounded(tag, skip - shift);
    // The total is below 1 only where the top is -infinity.
    const VecOf<double> joined = top + hn::Log(tag, math::at_least(total, all<double>(1)));
    store(hn::IfThenElse(hn::IsNaN(total), total, joined), to + s);
  }
}

HWY_FLATTEN void weigh_ways(double* before, const double* after, double loss, int64_t states) {
  for (int64_t s = 0; s < states; s += lanes_of<double>) {
    const VecOf<double> logarithm = load(before + s) + load(after + s) + all<double>(loss);
    store(math::exp(TagOf<double>(), logarithm), before + s);
  }
}

CtcRows own_ctc_rows() { return {join_ways, weigh_ways}; }

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(own_ctc_rows);

CtcRows ctc_rows() { return HWY_DYNAMIC_DISPATCH(own_ctc_rows)(); }

}  // namespace tenon::native
#endif
