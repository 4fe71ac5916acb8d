// Backpropagation through time. Only the walk through the steps is an operator of its own. The
// gradients of x and of the weights are products over all steps at once.

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/checks.hpp"
#include "ops/recurrent.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

using In = RecurrentInput;

/// An activation of a clipped sum, and its slope there.
struct Activated {
  static Activated logistic(double sum, double clip) {
    const double y = 1 / (1 + std::exp(-std::clamp(sum, -clip, clip)));
    return {y, std::abs(sum) > clip ? 0 : y * (1 - y)};
  }
  static Activated hyperbolic(double sum, double clip) {
    const double y = std::tanh(std::clamp(sum, -clip, clip));
    return {y, std::abs(sum) > clip ? 0 : 1 - y * y};
  }

  double y;
  double slope;
};

/// One step of one item. It turns the gradients of the state after it into those before it.
struct StepBack {
  void through_lstm(const double* peepholes, double* dcell) const {
    for (int64_t unit = 0; unit < units; ++unit) {
      const auto peephole = [&](int64_t gate) {
        return peepholes != nullptr ? peepholes[gate * units + unit] : 0;
      };
      const auto peeping = [&](int64_t gate, double cell) {
        const double peep = peepholes != nullptr ? peephole(gate) * cell : 0;
        return Activated::logistic(kept(gate, unit) + peep, clip);
      };
      const double before = kept(4, unit);
      const Activated input = peeping(0, before);
      const Activated forget = rule.couple_gates ? Activated{1 - input.y, 0} : peeping(2, before);
      const Activated candidate = Activated::hyperbolic(kept(3, unit), clip);
      const double after = forget.y * before + input.y * candidate.y;
      const Activated output = peeping(1, after);
      const Activated shown = Activated::hyperbolic(after, HUGE_VAL);

      const double dh = std::exchange(dhidden[unit], 0);
      slope(1, unit) = dh * shown.y * output.slope;
      const double dc = dcell[unit] + dh * output.y * shown.slope + slope(1, unit) * peephole(1);
      slope(0, unit) = dc * (candidate.y - (rule.couple_gates ? before : 0)) * input.slope;
      slope(2, unit) = dc * before * forget.slope;
      slope(3, unit) = dc * input.y * candidate.slope;
      dcell[unit] = dc * forget.y + slope(0, unit) * peephole(0) + slope(2, unit) * peephole(2);
      for (int64_t gate = 0; gate < 3 && peepholes != nullptr; ++gate)
        slope(4 + gate, unit) = slope(gate, unit) * (gate == 1 ? after : before);
    }
    for (int64_t gate = 0; gate < 4; ++gate) add_product(gate, gate, dhidden);
  }

  void through_gru() const {
    const bool resets_product = rule.linear_before_reset;
    for (int64_t unit = 0; unit < units; ++unit) {
      const Activated update = Activated::logistic(kept(0, unit), clip);
      const double reset = Activated::logistic(kept(1, unit), clip).y;
      const Activated candidate =
          Activated::hyperbolic(kept(2, unit) + (resets_product ? reset * kept(3, unit) : 0), clip);
      slope(0, unit) = dhidden[unit] * (kept(4, unit) - candidate.y) * update.slope;
      slope(2, unit) = dhidden[unit] * (1 - update.y) * candidate.slope;
      slope(3, unit) = resets_product ? slope(2, unit) * reset : 0;
      dhidden[unit] *= update.y;
    }
    add_product(resets_product ? 3 : 2, 2, resets_product ? dhidden : &slope(3, 0));
    for (int64_t unit = 0; unit < units; ++unit) {
      const Activated reset = Activated::logistic(kept(1, unit), clip);
      slope(1, unit) = reset.slope * (resets_product ? slope(2, unit) * kept(3, unit)
                                                     : slope(3, unit) * kept(4, unit));
      if (!resets_product) dhidden[unit] += slope(3, unit) * reset.y;
    }
    for (int64_t gate = 0; gate < 2; ++gate) add_product(gate, gate, dhidden);
  }

  /// Adds a block of the slopes times the recurrent weights of a gate.
  void add_product(int64_t block, int64_t gate, double* total) const {
    for (int64_t unit = 0; unit < units; ++unit) {
      const double* row = recurrent + (gate * units + unit) * units;
      for (int64_t i = 0; i < units; ++i) total[i] += slope(block, unit) * row[i];
    }
  }

  double kept(int64_t block, int64_t unit) const { return record[block * units + unit]; }
  double& slope(int64_t block, int64_t unit) const { return slopes[block * units + unit]; }

  const CellRule& rule;
  int64_t units;
  const double* recurrent;
  const double* record;
  double* slopes;
  double* dhidden;
  double clip = rule.clip.value_or(HUGE_VAL);
};

/// x [T, N, I] as rows. Whatever lies past an item's end, even NaN, must not reach a gradient.
NDArray rows_within(const NDArray& x, const NDArray& lengths) {
  const sized::Sizes sizes = sized::shape(x);
  NDArray inside = x;
  if (lengths.defined()) {
    const NDArray times = unsqueeze(sized::arange(sizes[0]), {1, 2});
    inside = where(less(times, unsqueeze(lengths.astype(DType::i64), {1})), x, 0);
  }
  return sized::reshape(inside, {sizes[0] * sizes[1], sizes[2]});
}

template <class Layer>
Arrays gradient_anew(const Layer& layer, const GradientArgs& args) {
  const NDArray record = apply_all(InTraining<Layer>{layer}, args.inputs).back();
  return gradient_from_record(layer.rule(), args, record);
}

}  // namespace

Descs RecurrentBackward::infer(DescSpan in) const {
  require_floating(in[dy], "dy");
  require_rank(in[dy], "dy", 4, 4);
  require_rank(in[In::recurrent], "recurrent", 3, 3);
  require_index_dtype(in[In::lengths], "lengths");
  require(rule.clip.value_or(1) > 0, "clip must be positive");
  require(!rule.is_lstm || !rule.linear_before_reset, "an LSTM has no reset gate");
  require(rule.is_lstm ? in[In::cell].present : !in[In::cell] && !in[peepholes],
          "an LSTM needs dlast_cell, and a GRU has neither that nor peepholes");
  const RecurrentGeometry g = geometry(in[dy].shape, in[In::recurrent].shape);
  const Shape state{g.passes, g.items, g.units};
  const Shape rows{g.passes, g.steps, g.items};
  const Shape shapes[] = {Shape{g.steps}.joined(state),
                          rows.joined({g.record_width()}),
                          {g.passes, (rule.is_lstm ? 4 : 3) * g.units, g.units},
                          {g.passes, 3 * g.units},
                          {g.items},
                          state,
                          state};
  for (size_t i = 0; i < in.size(); ++i) {
    require_shape(in[i], names.inputs[i], shapes[i]);
    if (i != In::lengths) require_same_dtype(in[i], names.inputs[i], in[dy], "dy");
  }
  Descs out(rule.is_lstm ? 3 : 2, Desc(state, in[dy].dtype));
  out[0] = {rows.joined({(in[peepholes] ? 7 : 4) * g.units}), in[dy].dtype};
  return out;
}

void RecurrentBackward::reference(Inputs in, Outputs out) const {
  const RecurrentGeometry g = geometry(in[dy].shape, in[In::recurrent].shape);
  for (size_t i = 1; i < out.size(); ++i)
    std::copy_n(in[In::hidden + i - 1].as<double>(), out[i].size, out[i].as<double>());
  for (int64_t state = 0; state < g.passes * g.items; ++state) {
    const int64_t pass = state / g.items;
    const int64_t item = state % g.items;
    const Values& lengths = in[In::lengths];
    const int64_t length = lengths ? g.checked_length(lengths.integer(item)) : g.steps;
    for (int64_t step = length; step-- > 0;) {
      const int64_t time = g.runs_backwards(pass) ? length - 1 - step : step;
      const int64_t row = (pass * g.steps + time) * g.items + item;
      const StepBack back{rule,
                          g.units,
                          in[In::recurrent].as<double>() + pass * g.width * g.units,
                          in[record].as<double>() + row * g.record_width(),
                          out[0].as<double>() + row * out[0].shape[3],
                          out[1].as<double>() + state * g.units};
      for (int64_t unit = 0; unit < g.units; ++unit)
        back.dhidden[unit] += in[dy][(time * g.passes * g.items + state) * g.units + unit];
      if (rule.is_lstm) {
        back.through_lstm(in[peepholes] ? in[peepholes].as<double>() + pass * 3 * g.units : nullptr,
                          out[2].as<double>() + state * g.units);
      } else {
        back.through_gru();
      }
    }
  }
}

Rounding RecurrentBackward::rounding(Inputs in) const {
  return {static_cast<double>(in[In::recurrent].shape[1] * in[dy].shape[0]),
          std::max({largest_magnitude(in[dy]), largest_magnitude(in[In::hidden]),
                    largest_magnitude(in[In::cell])})};
}

double RecurrentBackward::flops(DescSpan in, DescSpan /*out*/) const {
  return 2.0 * in[dy].size() * in[In::recurrent].shape[1];
}

Arrays gradient_from_record(const CellRule& rule, const GradientArgs& args, const NDArray& record) {
  const Arrays& in = args.inputs;
  const Arrays& arriving = args.output_gradients;
  const Arrays walked = apply_all(
      RecurrentBackward{rule},
      {arriving[0], record, in[In::recurrent], rule.is_lstm ? in[In::peepholes] : NDArray(),
       in[In::lengths], arriving[1], rule.is_lstm ? arriving[2] : NDArray()});
  Arrays result(in.size());
  std::copy(walked.begin() + 1, walked.end(), result.begin() + In::hidden);

  const int64_t units = in[In::recurrent].size(2);
  const int64_t gates = rule.is_lstm ? 4 : 3;
  const auto as_matrices = [](const NDArray& x) {
    const sized::Sizes sizes = sized::shape(x);
    return sized::reshape(x, {sizes[0], sizes[1] * sizes[2], sizes[3]});
  };
  const auto blocks = [&](const NDArray& x, int64_t first, int64_t end) {
    return slice(x, -1, first * units, end * units);
  };
  const NDArray slopes = as_matrices(walked[0]);
  const auto against = [&](int64_t first, int64_t end, const NDArray& operand) {
    return matmul(swap_axes(blocks(slopes, first, end), 1, 2), operand);
  };
  // The slopes of the recurrent product for a GRU's last gate.
  const int64_t last = rule.linear_before_reset ? 3 : 2;

  if (args.wanted[In::x]) {
    const NDArray by_pass = matmul(blocks(slopes, 0, gates), in[In::weight]);
    result[In::x] =
        sized::reshape(sized::size(by_pass, 0) == 1 ? by_pass : sum(by_pass, {.axes = {0}}),
                       sized::shape(in[In::x]));
  }
  if (args.wanted[In::weight])
    result[In::weight] = against(0, gates, rows_within(in[In::x], in[In::lengths]));
  if (args.wanted[In::recurrent]) {
    const NDArray hidden = blocks(as_matrices(record), gates + 1, gates + 2);
    result[In::recurrent] = against(0, rule.is_lstm ? 4 : 2, hidden);
    if (!rule.is_lstm) {
      const NDArray operand = rule.linear_before_reset ? hidden : blocks(as_matrices(record), 3, 4);
      result[In::recurrent] = concat({result[In::recurrent], against(last, last + 1, operand)}, 1);
    }
  }
  const bool wants_peepholes = rule.is_lstm && args.wanted[In::peepholes];
  if (!args.wanted[In::bias] && !wants_peepholes) return result;
  const NDArray totals = sum(slopes, {.axes = {1}});
  const NDArray of_sums = blocks(totals, 0, gates);
  result[In::bias] =
      concat(rule.linear_before_reset ? Arrays{of_sums, blocks(totals, 0, 2), blocks(totals, 3, 4)}
                                      : Arrays{of_sums, of_sums},
             1);
  if (wants_peepholes) result[In::peepholes] = blocks(totals, 4, 7);
  return result;
}

// For a call that left no record, as one through `sized::call`.
Arrays Lstm::gradient(const GradientArgs& args) const { return gradient_anew(*this, args); }
Arrays Gru::gradient(const GradientArgs& args) const { return gradient_anew(*this, args); }

}  // namespace tenon
