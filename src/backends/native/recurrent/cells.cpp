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
struct Units {
  HWY_INLINE V of(const float* gates, int64_t gate = 0) const {
    return load(gates + gate * step.units + at, count);
  }
  HWY_INLINE V sum(int64_t gate) const {
    return hn::Add(of(step.from_x, gate), of(step.from_state, gate));
  }
  HWY_INLINE V clipped(V x) const {
    return math::at_most(math::at_least(x, all(-step.clip)), all(step.clip));
  }
  HWY_INLINE V logistic(V x) const { return math::sigmoid(d, clipped(x)); }
  HWY_INLINE V hyperbolic(V x) const { return math::tanh(d, clipped(x)); }
  HWY_INLINE void put(V values, float* to) const { store(values, to + at, count); }

  const CellStep& step;
  int64_t at;
  int64_t count;
};

HWY_FLATTEN void lstm_units(const CellStep& step, float* cell, const float* peepholes,
                            bool couple_gates) {
  for_vectors(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units units{step, at, count};
    V memory = units.of(cell);
    const auto gate = [&](int64_t index) HWY_ATTR {
      const V sum = units.sum(index);
      return units.logistic(
          peepholes == nullptr ? sum : hn::MulAdd(units.of(peepholes, index), memory, sum));
    };
    const V input = gate(0);
    const V forget = couple_gates ? hn::Sub(all(1), input) : gate(2);
    memory = hn::MulAdd(forget, memory, hn::Mul(input, units.hyperbolic(units.sum(3))));
    units.put(memory, cell);
    units.put(hn::Mul(gate(1), math::tanh(d, memory)), step.hidden);
  });
}

HWY_FLATTEN void gru_reset_units(const CellStep& step, float* reset_state) {
  for_vectors(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units units{step, at, count};
    units.put(hn::Mul(units.logistic(units.sum(1)), units.of(step.hidden)), reset_state);
  });
}

HWY_FLATTEN void gru_units(const CellStep& step, bool linear_before_reset) {
  for_vectors(step.units, [&](int64_t at, int64_t count) HWY_ATTR {
    const Units units{step, at, count};
    const V update = units.logistic(units.sum(0));
    const V reset = linear_before_reset ? units.logistic(units.sum(1)) : all(1);
    const V candidate =
        units.hyperbolic(hn::MulAdd(reset, units.of(step.from_state, 2), units.of(step.from_x, 2)));
    units.put(
        hn::MulAdd(update, units.of(step.hidden), hn::Mul(hn::Sub(all(1), update), candidate)),
        step.hidden);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(lstm_units);
HWY_EXPORT(gru_reset_units);
HWY_EXPORT(gru_units);

void lstm_step(const CellStep& step, float* cell, const float* peepholes, bool couple_gates) {
  HWY_DYNAMIC_DISPATCH(lstm_units)(step, cell, peepholes, couple_gates);
}

void gru_reset(const CellStep& step, float* reset_state) {
  HWY_DYNAMIC_DISPATCH(gru_reset_units)(step, reset_state);
}

void gru_step(const CellStep& step, bool linear_before_reset) {
  HWY_DYNAMIC_DISPATCH(gru_units)(step, linear_before_reset);
}

}  // namespace tenon::native
#endif
