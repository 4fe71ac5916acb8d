#include "backends/native/recurrent/cells.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/recurrent/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// An activation of a clipped sum, and its slope there.
template <class T>
struct Gate {
  VecOf<T> y;
  VecOf<T> slope;
};

/// One vector of units.
template <class T>
struct Units {
  using Vec = VecOf<T>;

  HWY_INLINE Vec of(const T* row, int64_t block = 0) const {
    return load(row + block * step.units + at, count);
  }
  HWY_INLINE void put(Vec values, T* row, int64_t block = 0) const {
    store(values, row + block * step.units + at, count);
  }
  HWY_INLINE Vec kept(int64_t block) const { return of(step.record, block); }

  /// Much else has passed through the cache since the way forward wrote the record.
  HWY_INLINE void fetch_ahead() const {
    __builtin_prefetch(step.ahead.dy + at);
    for (int block = 0; block < 5; ++block)
      __builtin_prefetch(step.ahead.record + block * step.units + at);
    for (int block = 0; block < 4; ++block)
      __builtin_prefetch(step.ahead.slopes + block * step.units + at, 1);
  }

  HWY_INLINE Gate<T> logistic(Vec sum) const {
    const Vec y = math::sigmoid(TagOf<T>(), clipped(sum));
    return {y, unless_clipped(sum, y * (all<T>(1) - y))};
  }
  HWY_INLINE Gate<T> hyperbolic(Vec sum) const {
    const Vec y = math::tanh(TagOf<T>(), clipped(sum));
    return {y, unless_clipped(sum, hn::NegMulAdd(y, y, all<T>(1)))};
  }
  HWY_INLINE Vec clipped(Vec x) const {
    return math::at_most(math::at_least(x, all<T>(-step.clip)), all<T>(step.clip));
  }
  HWY_INLINE Vec unless_clipped(Vec sum, Vec slope) const {
    return hn::IfThenZeroElse(hn::Abs(sum) > all<T>(step.clip), slope);
  }

  /// sum + factor * the peephole of an LSTM's gate.
  HWY_INLINE Vec peeping(Vec sum, int64_t gate, Vec factor) const {
    return step.peepholes == nullptr ? sum : hn::MulAdd(of(step.peepholes, gate), factor, sum);
  }

  const CellStep<T>& step;
  int64_t at;
  int64_t count;
};

/// The bodies are long, so one copy serves whole and partial vectors.
template <class T, class Body>
HWY_INLINE void for_units(const CellStep<T>& given, const Body& body) {
  // Stores could alias `given`, but not this copy.
  const CellStep<T> step = given;
  for (int64_t at = 0; at < step.units; at += lanes_of<T>)
    body(Units<T>{step, at, std::min(lanes_of<T>, step.units - at)}, step);
}

template <class T>
struct LstmGates {
  HWY_INLINE LstmGates(const Units<T>& units, VecOf<T> before)
      : input(units.logistic(units.peeping(units.kept(0), 0, before))),
        forget(units.step.couple_gates ? Gate<T>{all<T>(1) - input.y, all<T>(0)}
                                       : units.logistic(units.peeping(units.kept(2), 2, before))),
        candidate(units.hyperbolic(units.kept(3))),
        after(hn::MulAdd(forget.y, before, input.y * candidate.y)),
        output(units.logistic(units.peeping(units.kept(1), 1, after))),
        shown(math::tanh(TagOf<T>(), after)) {}

  Gate<T> input;
  Gate<T> forget;
  Gate<T> candidate;
  VecOf<T> after;
  Gate<T> output;
  VecOf<T> shown;
};

template <class T>
HWY_FLATTEN void lstm_units(const CellStep<T>& given) {
  for_units(given, [](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    const VecOf<T> before = units.of(step.cell);
    if (step.old_state != nullptr) {
      units.put(before, step.old_state);
      units.put(units.of(step.hidden), step.old_state, 1);
    }
    const LstmGates<T> gates(units, before);
    const VecOf<T> hidden = gates.output.y * gates.shown;
    units.put(gates.after, step.cell);
    units.put(hidden, step.hidden);
    units.put(hidden, step.y);
  });
}

template <class T>
HWY_FLATTEN void lstm_units_backward(const CellStep<T>& given) {
  for_units(given, [](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    using Vec = VecOf<T>;
    units.fetch_ahead();
    const Vec before = units.kept(4);
    const LstmGates<T> gates(units, before);
    const Vec dh = units.of(step.hidden) + units.of(step.dy);
    const Vec doutput = dh * gates.shown * gates.output.slope;
    const Vec through = gates.output.y * hn::NegMulAdd(gates.shown, gates.shown, all<T>(1));
    const Vec dc = units.peeping(hn::MulAdd(dh, through, units.of(step.cell)), 1, doutput);
    const Vec gain = step.couple_gates ? gates.candidate.y - before : gates.candidate.y;
    const Vec dinput = dc * gain * gates.input.slope;
    const Vec dforget = dc * before * gates.forget.slope;
    units.put(all<T>(0), step.hidden);
    units.put(units.peeping(units.peeping(dc * gates.forget.y, 0, dinput), 2, dforget), step.cell);
    const Vec slopes[] = {dinput,          doutput,
                          dforget,         dc * gates.input.y * gates.candidate.slope,
                          dinput * before, doutput * gates.after,
                          dforget * before};
    const int blocks = step.peepholes == nullptr ? 4 : 7;
#pragma GCC unroll 1
    for (int block = 0; block < blocks; ++block) units.put(slopes[block], step.slopes, block);
  });
}

template <class T>
struct GruGates {
  HWY_INLINE explicit GruGates(const Units<T>& units) : update(units.logistic(units.kept(0))) {
    VecOf<T> sum = units.kept(2);
    if (units.step.linear_before_reset) {
      reset = units.logistic(units.kept(1));
      product = units.kept(3);
      sum = hn::MulAdd(reset.y, product, sum);
    }
    candidate = units.hyperbolic(sum);
  }

  Gate<T> update;
  /// These two are zero where the reset comes first.
  Gate<T> reset{all<T>(0), all<T>(0)};
  VecOf<T> product = all<T>(0);
  Gate<T> candidate;
};

template <class T>
HWY_FLATTEN void gru_reset_units(const CellStep<T>& given, T* reset_state) {
  for_units(given, [=](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    units.put(units.logistic(units.kept(1)).y * units.of(step.hidden), reset_state);
  });
}

template <class T>
HWY_FLATTEN void gru_units(const CellStep<T>& given) {
  for_units(given, [](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    const VecOf<T> before = units.of(step.hidden);
    if (step.old_state != nullptr) units.put(before, step.old_state, 1);
    const GruGates<T> gates(units);
    const VecOf<T> fresh = (all<T>(1) - gates.update.y) * gates.candidate.y;
    const VecOf<T> hidden = hn::MulAdd(gates.update.y, before, fresh);
    units.put(hidden, step.hidden);
    units.put(hidden, step.y);
  });
}

template <class T>
HWY_FLATTEN void gru_units_backward(const CellStep<T>& given) {
  for_units(given, [](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    units.fetch_ahead();
    const GruGates<T> gates(units);
    const VecOf<T> dh = units.of(step.hidden) + units.of(step.dy);
    const VecOf<T> dcandidate = dh * (all<T>(1) - gates.update.y) * gates.candidate.slope;
    units.put(dh * gates.update.y, step.hidden);
    const VecOf<T> slopes[] = {dh * (units.kept(4) - gates.candidate.y) * gates.update.slope,
                               dcandidate * gates.product * gates.reset.slope, dcandidate,
                               dcandidate * gates.reset.y};
#pragma GCC unroll 1
    for (int block = 0; block < 4; ++block) units.put(slopes[block], step.slopes, block);
  });
}

template <class T>
HWY_FLATTEN void gru_reset_units_backward(const CellStep<T>& given) {
  for_units(given, [](const Units<T>& units, const CellStep<T>& step) HWY_ATTR {
    const Gate<T> reset = units.logistic(units.kept(1));
    const VecOf<T> dinner = units.of(step.slopes, 3);
    units.put(dinner * units.kept(4) * reset.slope, step.slopes, 1);
    units.put(hn::MulAdd(dinner, reset.y, units.of(step.hidden)), step.hidden);
  });
}

template <class T>
void add_backward_cells(Cells<T>& cells) {
  cells.lstm_backward = lstm_units_backward<T>;
  cells.gru_backward = gru_units_backward<T>;
  cells.gru_reset_backward = gru_reset_units_backward<T>;
}

template <class T>
Cells<T> own_cells() {
  Cells<T> cells{lstm_units<T>, gru_reset_units<T>, gru_units<T>};
  if constexpr (std::is_same_v<T, float>) add_backward_cells(cells);
  return cells;
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
Cells<T> find_cells() {
  HWY_EXPORT_T(loops, own_cells<T>);
  Cells<T> cells = HWY_DYNAMIC_DISPATCH_T(loops)();
  // Training in f64 is rare, so it gets only the narrowest vectors, which keeps the library small.
  if constexpr (std::is_same_v<T, double>) HWY_STATIC_DISPATCH(add_backward_cells)(cells);
  return cells;
}

template Cells<float> find_cells();
template Cells<double> find_cells();

}  // namespace tenon::native
#endif
