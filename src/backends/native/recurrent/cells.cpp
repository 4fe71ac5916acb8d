#include "backends/native/recurrent/cells.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/recurrent/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// One vector of units.
template <class T>
struct Units {
  HWY_INLINE VecOf<T> of(const T* gates, int64_t gate = 0) const {
    return load(gates + gate * step.units + at, count);
  }
  HWY_INLINE VecOf<T> sum(int64_t gate) const {
    return hn::Add(of(step.from_x, gate), of(step.from_state, gate));
  }
  HWY_INLINE VecOf<T> clipped(VecOf<T> x) const {
    return math::at_most(math::at_least(x, all<T>(-step.clip)), all<T>(step.clip));
  }
  HWY_INLINE VecOf<T> logistic(VecOf<T> x) const { return math::sigmoid(TagOf<T>(), clipped(x)); }
  HWY_INLINE VecOf<T> hyperbolic(VecOf<T> x) const { return math::tanh(TagOf<T>(), clipped(x)); }
  HWY_INLINE void put(VecOf<T> values, T* to) const { store(values, to + at, count); }

  const CellStep<T>& step;
  int64_t at;
  int64_t count;
};

template <class T>
HWY_FLATTEN void lstm_units(const CellStep<T>& step, T* cell, const T* peepholes,
                            bool couple_gates) {
  for_vectors<T>(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units<T> units{step, at, count};
    VecOf<T> memory = units.of(cell);
    const auto gate = [&](int64_t index) HWY_ATTR {
      const VecOf<T> sum = units.sum(index);
      return units.logistic(
          peepholes == nullptr ? sum : hn::MulAdd(units.of(peepholes, index), memory, sum));
    };
    const VecOf<T> input = gate(0);
    const VecOf<T> forget = couple_gates ? hn::Sub(all<T>(1), input) : gate(2);
    memory = hn::MulAdd(forget, memory, hn::Mul(input, units.hyperbolic(units.sum(3))));
    units.put(memory, cell);
    units.put(hn::Mul(gate(1), math::tanh(TagOf<T>(), memory)), step.hidden);
  });
}

template <class T>
HWY_FLATTEN void gru_reset_units(const CellStep<T>& step, T* reset_state) {
  for_vectors<T>(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units<T> units{step, at, count};
    units.put(hn::Mul(units.logistic(units.sum(1)), units.of(step.hidden)), reset_state);
  });
}

template <class T>
HWY_FLATTEN void gru_units(const CellStep<T>& step, bool linear_before_reset) {
  for_vectors<T>(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units<T> units{step, at, count};
    const VecOf<T> update = units.logistic(units.sum(0));
    const VecOf<T> reset = linear_before_reset ? units.logistic(units.sum(1)) : all<T>(1);
    const VecOf<T> candidate =
        units.hyperbolic(hn::MulAdd(reset, units.of(step.from_state, 2), units.of(step.from_x, 2)));
    units.put(
        hn::MulAdd(update, units.of(step.hidden), hn::Mul(hn::Sub(all<T>(1), update), candidate)),
        step.hidden);
  });
}

template <class T>
Cells<T> own_cells() {
  return {lstm_units<T>, gru_reset_units<T>, gru_units<T>};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
Cells<T> find_cells() {
  HWY_EXPORT_T(loops, own_cells<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)();
}

template Cells<float> find_cells();
template Cells<double> find_cells();

}  // namespace tenon::native
#endif
