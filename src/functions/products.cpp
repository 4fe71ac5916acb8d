#include "tenon/ops/products.hpp"

#include "functions/helpers.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/shaping.hpp"

namespace tenon {

NDArray tensordot(const NDArray& a, const NDArray& b, const Dims& a_axes, const Dims& b_axes) {
  return under_name("tensordot", [&] {
    const Dims left = normalize_axes(a_axes, a.rank());
    const Dims right = normalize_axes(b_axes, b.rank());
    const sized::Sizes terms = sizes_along(a, left);
    require(terms == sizes_along(b, right), "the axes ", a_axes, " of a have the sizes ",
            to_string(terms), ", but the axes ", b_axes, " of b have ",
            to_string(sizes_along(b, right)));
    const sized::Sizes rows = sizes_along(a, other_axes(a, left));
    const sized::Sizes columns = sizes_along(b, other_axes(b, right));
    const NDArray products =
        matmul(sized::reshape(transpose(a, other_axes(a, left).joined(left)),
                              {sized::product(rows), sized::product(terms)}),
               sized::reshape(transpose(b, right.joined(other_axes(b, right))),
                              {sized::product(terms), sized::product(columns)}));
    return sized::reshape(products, sized::joined(rows, columns));
  });
}

NDArray outer(const NDArray& a, const NDArray& b) {
  return under_name("outer", [&] {
    if (a.rank() != 1 || b.rank() != 1)
      fail("a and b must be vectors, but are ", a.shape(), " and ", b.shape());
    return unsqueeze(a, {1}) * b;
  });
}

NDArray trace(const NDArray& x, int64_t offset) {
  return under_name("trace", [&] { return sum(diagonal(x, {offset, -2, -1}), -1); });
}

}  // namespace tenon
