#include "ops/suppression.hpp"

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

Descs NonMaxSuppression::infer(DescSpan in) const {
  const Shape& scores = in[1].shape;
  require_floating(in[0], "boxes");
  require_same_dtype(in[1], "scores", in[0], "boxes");
  require_rank(in[1], "scores", 3, 3);
  require_shape(in[0], "boxes", {scores[0], scores[2], 4});
  require(options.iou_threshold >= 0 && options.iou_threshold <= 1, "iou_threshold ",
          options.iou_threshold, " is not between 0 and 1");
  require(options.max_per_class.value_or(0) >= 0, "max_per_class must not be negative");
  return {Desc({scores[0] * scores[1] * most_per_class(scores[2]), 3}, DType::i64),
          Desc({}, DType::i64)};
}

void NonMaxSuppression::reference(Inputs in, Outputs out) const {
  const int64_t classes = in[1].shape[1];
  const int64_t boxes = in[1].shape[2];
  int64_t& count = out[1].integer(0);
  for (int64_t list = 0; list < in[1].shape[0] * classes; ++list) {
    const int64_t image = list / classes;
    const auto score = [&](int64_t i) { return in[1][list * boxes + i]; };
    const auto box = [&](int64_t i) {
      return Box::of(&in[0][(image * boxes + i) * 4], options.centered);
    };
    std::vector<int64_t> left;
    for (int64_t i = 0; i < boxes; ++i) {
      if (is_candidate(score(i))) left.push_back(i);
    }
    for (int64_t kept = 0; kept < most_per_class(boxes) && !left.empty(); ++kept) {
      const int64_t best = *std::ranges::max_element(left, {}, score);
      std::ranges::copy(std::array{image, list % classes, best}, &out[0].integer(3 * count++));
      std::erase_if(left, [&](int64_t i) { return i == best || suppresses(box(best), box(i)); });
    }
  }
}

NDArray non_max_suppression(const NDArray& boxes, const NDArray& scores,
                            const SuppressionOptions& options) {
  const Arrays found = apply_all(NonMaxSuppression{options}, {boxes, scores});
  return slice(found[0], 0, 0, found[1].item<int64_t>()).copy();
}

}  // namespace tenon
