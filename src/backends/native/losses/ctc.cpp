// Each thread takes whole items. Logarithms of probabilities are summed in f64: over a thousand
// frames they grow so large that f32 would leave the gradient three digits.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/native/losses/any_real.hpp"
#include "backends/native/losses/ctc_rows.hpp"
#include "backends/native/team/team.hpp"
#include "core/shapes.hpp"
#include "ops/ctc_loss.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// The doubles of a row of states, which has two more on either side and ends on a whole vector.
constexpr int64_t row_size(int64_t labels) { return round_up(2 * labels + 1, CtcRows::lanes) + 8; }

/// Each thread's scratch holds rows: the skips, two that take turns, and for a gradient one for
/// each frame. The items' losses follow.
struct CtcPlan {
  CtcPlan(const CtcLossOptions& chosen, const Call& call, size_t first_input)
      : options(chosen),
        first(first_input),
        g(call.inputs[first].shape, call.inputs[first + 1].shape),
        is_f64(call.require_reals() == DType::f64) {
    // A target that is longer than the input is never walked.
    const int64_t labels = std::min(g.labels, g.frames);
    per_thread = checked_multiply(row_size(labels), 3 + (is_backward() ? g.frames : 0));
    const double work = 1.0 * g.items * g.frames * (64 * labels + g.classes);
    threads = static_cast<int>(std::min<int64_t>(threads_for(call, work), g.items));
  }

  bool is_backward() const { return first == 1; }

  Kernel kernel(const Call& call) const {
    Kernel result = call.row_major_kernel("vector_states");
    for (size_t i = 1; i < 4; ++i) result.inputs[first + i].desc.dtype = DType::i64;
    result.scratch_bytes = (threads * per_thread + g.items) * sizeof(double);
    return result;
  }

  void for_each_item(const Buffers& buffers,
                     FunctionRef<void(const CtcItem&, double* scratch)> visit) const {
    const CtcBatch batch(g, options, buffers.in<int64_t>(first + 1), buffers.in<int64_t>(first + 2),
                         buffers.in<int64_t>(first + 3));
    share_out(threads, g.items, [&](int thread, Share items) {
      double* const scratch = static_cast<double*>(buffers.scratch) + thread * per_thread;
      batch.for_each(items, [&](const CtcItem& item) { visit(item, scratch); });
    });
  }

  CtcLossOptions options;
  size_t first;
  CtcGeometry g;
  bool is_f64;
  int64_t per_thread;
  int threads;
  CtcRows rows = ctc_rows();
};

class Alignments {
 public:
  Alignments(const CtcPlan& plan, const CtcItem& item, const Buffers& buffers, double* scratch)
      : plan_(plan), item_(item), log_probs_(buffers.inputs[plan.first]), scratch_(scratch) {}

  /// Walks from the first frame, and gives the loss.
  double walk_forward() const {
    if (item_.length > item_.frames) return HUGE_VAL;
    if (item_.frames == 0) return 0;
    double* const skips = row(0);
    for (int64_t s = 0; s < row_size(item_.length) - 2; ++s) skips[s] = item_.skips_to(s) ? 1 : 0;
    double* ways = nullptr;
    for (int64_t frame = 0; frame < item_.frames; ++frame) {
      const double* const before = std::exchange(ways, forward_row(frame));
      if (frame == 0)
        start(ways, 0);
      else
        plan_.rows.join(before, -1, skips, item_.states(), ways);
      emit(frame, ways);
    }
    const double in_blank = ways[item_.states() - 1];
    const double in_label = ways[item_.states() - 2];
    const double top = std::max(in_blank, in_label);
    if (top == -HUGE_VAL) return -(in_blank + in_label);
    return -top - std::log(std::exp(in_blank - top) + std::exp(in_label - top));
  }

  /// Walks back, and takes `dy` times each state's probability from a gradient of zeros.
  void walk_backward(double loss, double dy, void* gradient) const {
    double* ways = row(1);
    double* after = row(2);
    for (int64_t frame = item_.frames; frame-- > 0; std::swap(ways, after)) {
      if (frame == item_.frames - 1)
        start(ways, item_.states() - 2);
      else
        plan_.rows.join(after, 1, row(0) + 2, item_.states(), ways);
      double* const shares = forward_row(frame);
      plan_.rows.weigh(shares, ways, loss, item_.states());
      double of_blank = dy * shares[0];
      for (int64_t i = 0; i < item_.length; ++i) {
        const int64_t at = position(frame) + item_.labels[i];
        write_real(gradient, plan_.is_f64, at,
                   read_real(gradient, plan_.is_f64, at) - dy * shares[2 * i + 1]);
        of_blank += dy * shares[2 * i + 2];
      }
      write_real(gradient, plan_.is_f64, position(frame) + item_.blank, -of_blank);
      emit(frame, ways);
    }
  }

  int64_t position(int64_t frame) const {
    return (frame * plan_.g.items + item_.index) * plan_.g.classes;
  }

 private:
  double* row(int64_t index) const { return scratch_ + index * row_size(item_.length) + 2; }
  double* forward_row(int64_t frame) const {
    return row(plan_.is_backward() ? 3 + frame : 1 + frame % 2);
  }

  /// A walk may start in the state `first` or in the next.
  void start(double* ways, int64_t first) const {
    std::fill_n(ways - 2, row_size(item_.length), -HUGE_VAL);
    ways[first] = ways[first + 1] = 0;
  }

  /// Adds the frame's log-probabilities, and closes the states on either side of the row.
  void emit(int64_t frame, double* ways) const {
    const int64_t first = position(frame);
    const double blank = read_real(log_probs_, plan_.is_f64, first + item_.blank);
    ways[0] += blank;
    for (int64_t i = 0; i < item_.length; ++i) {
      ways[2 * i + 1] += read_real(log_probs_, plan_.is_f64, first + item_.labels[i]);
      ways[2 * i + 2] += blank;
    }
    ways[-2] = ways[-1] = -HUGE_VAL;
    std::fill(ways + item_.states(), ways + row_size(item_.length) - 2, -HUGE_VAL);
  }

  const CtcPlan& plan_;
  const CtcItem& item_;
  const void* log_probs_;
  double* scratch_;
};

Kernel prepare_ctc(const CtcLoss& op, const Call& call) {
  const CtcPlan plan(op.options, call, 0);
  Kernel kernel = plan.kernel(call);
  kernel.run = [plan](const Buffers& buffers) {
    double* const losses = static_cast<double*>(buffers.scratch) + plan.threads * plan.per_thread;
    plan.for_each_item(buffers, [&](const CtcItem& item, double* scratch) {
      const double loss = Alignments(plan, item, buffers, scratch).walk_forward();
      losses[item.index] = loss == HUGE_VAL && plan.options.zero_infinity ? 0 : item.share * loss;
    });
    const bool reduces = plan.options.reduction != LossReduction::none;
    if (reduces) losses[0] = std::accumulate(losses, losses + plan.g.items, 0.0);
    for (int64_t i = 0; i < (reduces ? 1 : plan.g.items); ++i)
      write_real(buffers.outputs[0], plan.is_f64, i, losses[i]);
  };
  return kernel;
}

void write_gradient(const CtcPlan& plan, const Buffers& buffers, const CtcItem& item,
                    double* scratch) {
  const Alignments alignments(plan, item, buffers, scratch);
  void* const gradient = buffers.outputs[0];
  const double loss = alignments.walk_forward();
  const bool is_lost = !std::isfinite(loss) && !(loss == HUGE_VAL && plan.options.zero_infinity);
  const size_t bytes = plan.is_f64 ? sizeof(double) : sizeof(float);
  for (int64_t frame = 0; frame < plan.g.frames; ++frame) {
    // With all bits set, either dtype is NaN.
    std::memset(static_cast<std::byte*>(gradient) + alignments.position(frame) * bytes,
                is_lost && frame < item.frames ? 0xFF : 0, plan.g.classes * bytes);
  }
  if (!std::isfinite(loss)) return;
  const int64_t own = plan.options.reduction == LossReduction::none ? item.index : 0;
  alignments.walk_backward(loss, item.share * read_real(buffers.inputs[0], plan.is_f64, own),
                           gradient);
}

Kernel prepare_ctc_backward(const CtcLossBackward& op, const Call& call) {
  const CtcPlan plan(op.options, call, 1);
  Kernel kernel = plan.kernel(call);
  kernel.run = [plan](const Buffers& buffers) {
    plan.for_each_item(buffers, [&](const CtcItem& item, double* scratch) {
      write_gradient(plan, buffers, item, scratch);
    });
  };
  return kernel;
}

}  // namespace

void implement_ctc_loss(Registry& registry) {
  registry.implement(Backend::native, prepare_ctc);
  registry.implement(Backend::native, prepare_ctc_backward);
}

}  // namespace tenon::native
