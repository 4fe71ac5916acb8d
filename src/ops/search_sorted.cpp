#include "ops/search_sorted.hpp"

#include "ops/checks.hpp"
#include "ops/operands.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {

Descs SearchSorted::infer(DescSpan in) const {
  require_rank(in[0], "sorted", 1, max_rank);
  require_same_dtype(in[1], "values", in[0], "sorted");
  const size_t batch = in[0].rank() - 1;
  require(batch == 0 || (in[1].rank() == batch + 1 &&
                         in[0].shape.slice(0, batch) == in[1].shape.slice(0, batch)),
          "values ", in[1].shape, " needs a row for each of sorted ", in[0].shape);
  return {Desc(in[1].shape, DType::i64)};
}

void SearchSorted::reference(Inputs in, Outputs out) const {
  const int64_t length = in[0].shape.back();
  for (int64_t i = 0; i < in[1].size; ++i) {
    const int64_t row = in[0].rank() == 1 ? 0 : i / in[1].shape.back() * length;
    int64_t low = 0;
    for (int64_t high = length; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (side == Side::left ? sorts_before(in[0], row + middle, in[1], i)
                             : !sorts_before(in[1], i, in[0], row + middle))
        low = middle + 1;
      else
        high = middle;
    }
    out[0].integer(i) = low;
  }
}

NDArray searchsorted(const NDArray& sorted, const Operand& values, Side side, const Output& out) {
  const NDArray wanted =
      under_name("searchsorted", [&] { return detail::Operands::array_of(values, sorted); });
  return apply(SearchSorted{side}, {sorted, wanted}, out);
}

}  // namespace tenon
