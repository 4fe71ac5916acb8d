// Operators on matrices whose steps depend on the elements.

#include <map>

#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linalg.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

// The rows that chose one group make one product.
NDArray import_grouped_matmul(const Call& call) {
  check_rank(call[0], "the input", 2, 2);
  check_rank(call[1], "the weights", 3, 3);
  check_rank(call[2], "the indices", 2, 2);
  const NDArray weights = call.node.flag("transB") ? call[1] : swap_axes(call[1], 1, 2);
  if (call[2].size(0) != call[0].size(0))
    fail({"the indices ", call[2].shape(), " need a row for each of the input ", call[0].shape()});
  std::map<int64_t, std::vector<int64_t>> choosers;
  for (int64_t position = 0; const int64_t group : call.integers(2))
    choosers[group].push_back(position++);
  NDArray y = empty({call[2].size(), weights.size(1)}, call[0].dtype());
  for (const auto& [group, positions] : choosers) {
    if (group < 0 || group >= weights.size(0))
      fail({"group ", group, " is out of range for the weights ", call[1].shape()});
    const NDArray places = from_vector(positions);
    const NDArray products =
        linear(gather(call[0], places / call[2].size(1)), select(weights, 0, group),
               call.has(3) ? select(call[3], 0, group) : NDArray());
    scatter_nd(y, unsqueeze(places, {1}), products, ScatterReduction::none, Request::in_place);
  }
  return reshape(y, call[2].shape().joined({weights.size(1)}));
}

constexpr Operator matrices_table[] = {
    {"Det", [](const Call& call) { return det(call[0]); }},
    {"GroupedMatMul", import_grouped_matmul, {.is_dynamic = true}},
};

}  // namespace

std::span<const Operator> matrix_operators() { return matrices_table; }

}  // namespace tenon::onnx
