#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr Choice loss_reduction{"reduction", "mean sum none"};

// The loss of log-probabilities [N, C, ...] at the node's labels [N, ...].
NDArray negative_log_likelihood(const Call& call, const NDArray& x) {
  check_rank(x, "the input", 2);
  NDArray labels = call[1].astype(DType::i64);
  if (const Sizes wanted = sized::joined({sized::size(x, 0)}, part_of(sized::shape(x), 2));
      sized::shape(labels) != wanted) {
    fail({"the input ", x.shape(), " needs labels ", wanted, ", but they are ", labels.shape()});
  }
  NDArray is_ignored;
  if (call.node.has_attribute("ignore_index")) {
    is_ignored = equal(labels, from_vector<int64_t>({call.node.integer("ignore_index")}, {}));
    labels = where(is_ignored, 0, labels);
  }
  NDArray weights = call.has(2) ? gather(widened(call[2]), labels)
                                : sized::broadcast_to(ones({}, x.dtype()), sized::shape(labels));
  NDArray losses = negative(select(gather_elements(x, unsqueeze(labels, {1}), 1), 1, 0)) * weights;
  if (is_ignored.defined()) {
    losses = where(is_ignored, 0, losses);
    weights = where(is_ignored, 0, weights);
  }
  switch (loss_reduction.of(call.node)) {
    case 0: return sum(losses) / sum(weights);
    case 1: return sum(losses);
    default: return losses;
  }
}

NDArray import_likelihood(const Call& call) {
  return negative_log_likelihood(call, widened(call[0])).astype(call[0].dtype());
}

Arrays import_cross_entropy(const Call& call) {
  check_rank(call[0], "the input", 2);
  const DType dtype = call[0].dtype();
  const NDArray logarithms = log_softmax(widened(call[0]), 1);
  return {negative_log_likelihood(call, logarithms).astype(dtype),
          call.wants(1) ? logarithms.astype(dtype) : NDArray()};
}

constexpr Operator losses_table[] = {
    {"NegativeLogLikelihoodLoss", import_likelihood, {.refusal = refuse_others<loss_reduction>}},
    {"SoftmaxCrossEntropyLoss", import_cross_entropy, {.refusal = refuse_others<loss_reduction>}},
};

}  // namespace

std::span<const Operator> loss_operators() { return losses_table; }

}  // namespace tenon::onnx
