#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

/// Sorts the positions of the rows of a matrix, and gives the runs of equal ones. NaN is one value,
/// and the largest.
template <class T>
std::vector<std::span<const int64_t>> equal_rows(const NDArray& matrix,
                                                 std::vector<int64_t>& order) {
  const std::vector<T> values = matrix.astype(dtype_of<T>()).template to_vector<T>();
  const int64_t width = matrix.size(1);
  const auto is_before = [&](int64_t a, int64_t b) {
    const T* const first = values.data();
    return std::lexicographical_compare(
        first + a * width, first + (a + 1) * width, first + b * width, first + (b + 1) * width,
        [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); });
  };
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), is_before);
  std::vector<std::span<const int64_t>> runs;
  for (auto first = order.begin(), last = first; first != order.end(); first = last) {
    last = std::find_if(first, order.end(), [&](int64_t row) { return is_before(*first, row); });
    runs.emplace_back(first, last);
  }
  return runs;
}

Arrays import_unique(const Call& call) {
  const NDArray x = call.node.has_attribute("axis") ? call[0] : reshape(call[0], {call[0].size()});
  const int64_t axis = axis_index(call.node.integer("axis", 0), x.rank());
  Dims axes{axis};
  for (int64_t other = 0; other < std::ssize(x.shape()); ++other) {
    if (other != axis) axes.push_back(other);
  }
  const NDArray moved = transpose(x, axes);
  const NDArray matrix = reshape(moved, {x.size(axis), moved.shape().slice(1).product()});
  std::vector<int64_t> order(x.size(axis));
  const auto find = is_floating(x.dtype())    ? equal_rows<double>
                    : x.dtype() == DType::u64 ? equal_rows<uint64_t>
                                              : equal_rows<int64_t>;
  std::vector<std::span<const int64_t>> runs = find(matrix, order);
  if (!call.node.flag("sorted", true)) std::ranges::sort(runs, {}, [](auto run) { return run[0]; });

  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(order.size());
  for (const std::span<const int64_t> run : runs) {
    for (const int64_t row : run) inverse[row] = std::ssize(firsts);
    firsts.push_back(run[0]);
    counts.push_back(std::ssize(run));
  }
  return {gather(x, from_vector(firsts), axis), from_vector(firsts), from_vector(inverse),
          from_vector(counts)};
}

constexpr Operator unique_table[] = {{"Unique", import_unique, {.is_dynamic = true}}};

}  // namespace

std::span<const Operator> unique_operators() { return unique_table; }

}  // namespace tenon::onnx
