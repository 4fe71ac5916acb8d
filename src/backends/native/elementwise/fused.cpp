#include <algorithm>

#include "backends/native/elementwise/broadcast_walk.hpp"
#include "backends/native/elementwise/stretch_loop.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "ops/fused_elementwise.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

static_assert(FusedElementwise::most_inputs <= WideStretch::most_inputs);
static_assert(FusedElementwise::most_arrays <= BroadcastWalk::most_gathered_floats);
static_assert(FusedElementwise::most_broadcast_shapes < StridedLoop::max_operands);

/// Runs the terms in turn on a tile of elements at a time. Their results lie in slots on the stack.
class Expression {
 public:
  Expression(const FusedElementwise& op, const Descs& inputs) : inputs_(inputs.size()) {
    for (const Desc& desc : op.describe(inputs)) dtypes_.push_back(desc.dtype);
    std::vector<size_t> last_reader(dtypes_.size());
    for (size_t i = 0; i < op.terms().size(); ++i) {
      for (const size_t operand : op.terms()[i].operands) last_reader[operand] = i;
    }
    // For each slot, the last term that reads what it holds.
    std::vector<size_t> taken_until;
    for (const FusedElementwise::Term& term : op.terms()) {
      const size_t now = steps_.size();
      const auto free = std::ranges::find_if(taken_until, [&](size_t last) { return last < now; });
      const size_t slot = free - taken_until.begin();
      taken_until.resize(std::max(taken_until.size(), slot + 1));
      taken_until[slot] = last_reader[inputs_ + now];

      const Point<double> attributes = term.op.origin<double>(DType::f32);
      Step& step =
          steps_.emplace_back(Step{StretchLoop(term.op.name(), dtypes_[term.operands.back()]),
                                   {.alpha = {attributes.alpha}, .beta = {attributes.beta}},
                                   term.operands,
                                   slot});
      cost_ += step.loop.cost();
    }
    size_t bytes = 0;
    for (const Desc& input : inputs) bytes += input.span_bytes();
    is_beyond_cache_ = bytes > cpu().shared_cache;
    tile_ = std::min(is_beyond_cache_ ? streamed_tile : longest_tile,
                     slot_floats / std::ssize(taken_until) / 64 * 64);
  }

  int64_t cost() const { return cost_; }

  void operator()(const BroadcastWalk& walk, const WideStretch& whole) const {
    alignas(64) float slots[slot_floats];
    const void* values[FusedElementwise::most_inputs + FusedElementwise::most_terms];
    for (int64_t done = 0; done < whole.count; done += tile_) {
      for (size_t i = 0; i < inputs_; ++i)
        values[i] = advanced(whole.all[i], walk.repeats(i) ? 0 : done, dtypes_[i]);
      size_t next = inputs_;
      for (const Step& step : steps_) {
        Stretch stretch = step.blank;
        for (size_t i = 0; i < step.operands.size(); ++i) {
          const size_t operand = step.operands[i];
          stretch.in[i] = values[operand];
          stretch.repeats[i] = operand < inputs_ && walk.repeats(operand);
        }
        // Only the last term writes the output, which may therefore be any of the inputs.
        stretch.out = &step == &steps_.back() ? advanced(whole.out, done, dtypes_.back())
                                              : slots + step.slot * tile_;
        stretch.count = std::min(tile_, whole.count - done);
        step.loop(stretch);
        if (is_beyond_cache_) prefetch_ahead(step, stretch);
        values[next++] = stretch.out;
      }
    }
  }

 private:
  /// The slots take at most half of a first-level cache of 32 KiB, and leave the rest to the
  /// inputs.
  static constexpr int64_t slot_floats = 4096;
  static constexpr int64_t longest_tile = 1024;
  /// 16 cache lines, about as many as a core fetches at once.
  static constexpr int64_t streamed_tile = 256;

  struct Step {
    StretchLoop loop;
    Stretch blank;
    std::vector<size_t> operands;
    size_t slot;
  };

  /// The hardware's prefetcher loses track of an input that is read in bursts.
  void prefetch_ahead(const Step& step, const Stretch& stretch) const {
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if (step.operands[i] >= inputs_ || stretch.repeats[i]) continue;
      const size_t bytes = tile_ * size_of(dtypes_[step.operands[i]]);
      const uintptr_t ahead = reinterpret_cast<uintptr_t>(stretch.in[i]) + 2 * bytes;
      for (size_t line = 0; line < bytes; line += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + line), 0, 2);
    }
  }

  size_t inputs_;
  std::vector<DType> dtypes_;
  std::vector<Step> steps_;
  int64_t tile_ = 0;
  int64_t cost_ = 0;
  bool is_beyond_cache_ = false;
};

/// The kernel reads the inputs as `call` has them, and the runtime reorders those that lie
/// otherwise.
Kernel walking(const FusedElementwise& op, const Call& call) {
  Kernel kernel = call.as_given_kernel("vector");
  kernel.run = [expression = Expression(op, call.inputs),
                walk = BroadcastWalk(call, kernel)](const Buffers& buffers) {
    walk.run(buffers, expression.cost(),
             [&](const WideStretch& stretch) { expression(walk, stretch); });
  };
  return kernel;
}

/// Whether `x` has the shape of `y`, and would be read with a stride along its innermost axis.
bool lies_across(const Desc& x, const Desc& y) {
  if (x.shape != y.shape || x.layout.is_blocked() || y.layout.is_blocked()) return false;
  return !x.overlaps_itself() &&
         StridedLoop(y.shape, {y.layout.strides, x.layout.strides}).steps()[1] > 1;
}

/// Gathering an input that lies across the result takes longer than all the terms, and separate
/// calls might have done it once for several. So it works in the layout that most arrays have.
void align_layouts(Call& call) {
  Desc& y = call.outputs[0];
  const Desc wanted = call.given[0] ? y : y.with(result_layout(call));
  const auto reorderings = [&](const Desc& working) {
    const auto across = [&](const Desc& x) { return lies_across(x, working); };
    return std::ranges::count_if(call.inputs, across) + (across(wanted) ? 1 : 0);
  };
  Desc best = wanted;
  for (const Desc& x : call.inputs) {
    if (!lies_across(x, wanted)) continue;
    const Desc other = y.with(x.dense_layout());
    if (reorderings(other) < reorderings(best)) best = other;
  }
  if (reorderings(best) == 0) return;
  y = best;
  call.given[0] = true;
  for (Desc& x : call.inputs) {
    if (lies_across(x, y)) x.layout = y.dense_layout();
  }
}

Kernel prepare_fused(const Op& given, const Call& as_given) {
  const FusedElementwise& op = *FusedElementwise::from(given);
  Call call = as_given;
  align_layouts(call);
  try {
    return walking(op, call);
  } catch (const Declined&) {
    // Its inputs lie in too many ways. Those of one shape are now brought into one.
    const Desc y = call.outputs[0].with(result_layout(call));
    call.given[0] = false;
    for (Desc& x : call.inputs)
      x.layout = x.shape == y.shape ? y.dense_layout() : Layout::row_major(x.shape);
    return walking(op, call);
  }
}

}  // namespace

void implement_fused_elementwise(Registry& registry) {
  registry.implement(FusedElementwise::fused_names.op, {Backend::native, prepare_fused});
}

}  // namespace tenon::native
