#include <cmath>

#include "ops/table.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Matrices whose singular values and eigenvalues lie apart and above 0, so that each result is
/// unique. They take the dtype that the suite tries.
Input regular(const Shape& shape, bool differentiate = true) {
  const int64_t rows = shape[shape.size() - 2];
  const NDArray diagonal = eye(rows, {shape.back()}) * unsqueeze(linspace(1, 4, rows), {1});
  const NDArray noise = (rand(shape, 1) - 0.5) / static_cast<double>(std::max(rows, shape.back()));
  return {.shape = shape, .values = diagonal + noise, .differentiate = differentiate};
}

Input with_rows_exchanged(Input input) {
  input.values = flip(input.values, {-2});
  return input;
}

const std::vector<Shape> square_shapes = {{1, 1}, {3, 3}, {2, 3, 4, 4}, {17, 17}, {150, 5, 5}};

Row on_matrices(const char* name, bool needs_squares) {
  Row row{name};
  row.bad_cases = {{{{{3}}}, {}, "rank"}, {{{.shape = {2, 2}, .dtype = DType::i32}}, {}, "i32"}};
  if (needs_squares) row.bad_cases.push_back({{{{2, 3}}}, {}, "square"});
  return row;
}

Row solve_row() {
  Row row{"solve"};
  for (const Shape& shape : square_shapes) {
    row.cases.push_back({{with_rows_exchanged(regular(shape)), {{shape.back(), 2}}}});
    row.cases.push_back({{regular(shape), {{shape.back()}}}});
  }
  row.cases.push_back({{regular({2, 1, 3, 3}), {{4, 3, 17}}}});
  const Input ones_only{{2, 2, 2}, 1, 1};
  row.bad_cases = {{{{{2, 3}}, {{2}}}, {}, "square"},
                   {{{{3, 3}}, {{2, 3}}}, {}, "a row for each"},
                   {{{{2, 3, 3}}, {{4, 3, 1}}}, {}, "broadcast"},
                   {{ones_only, {{2}}}, {}, "at [0] is singular"}};
  return row;
}

const AddRows linalg_rows_added([] {
  std::vector<Row> rows = {solve_row()};
  for (const char* name : {"det", "slogdet"}) {
    Row& row = rows.emplace_back(on_matrices(name, true));
    for (const Shape& shape : {Shape{1, 1}, {2, 3, 4, 4}, {9, 9}, {150, 3, 3}})
      row.cases.push_back({{with_rows_exchanged(regular(shape))}});
  }

  // Its gradient is symmetric, but it reads one triangle, so finite differences do not give that.
  Row factors = on_matrices("cholesky", true);
  Row eigenvalues = on_matrices("eigh", true);
  for (const Shape& shape : square_shapes) {
    factors.cases.push_back({{regular(shape, shape.back() == 1)}, {{"upper", shape.size() > 2}}});
    eigenvalues.cases.push_back({{regular(shape)}});
  }
  factors.bad_cases.push_back({{{{3, 3}, -2, -1}}, {}, "not positive definite"});

  Row reflections = on_matrices("qr", false);
  Row singular = on_matrices("reduced_svd", false);
  for (const Shape& shape : {Shape{1, 1}, {2, 3, 4, 4}, {17, 3}, {2, 3, 17}, {150, 5, 4}}) {
    reflections.cases.push_back({{regular(shape)}});
    reflections.cases.push_back({{regular(shape)}, {{"mode", "complete"}}});
    singular.cases.push_back({{regular(shape)}});
  }
  rows.insert(rows.end(), {factors, eigenvalues, reflections, singular});
  return rows;
});

}  // namespace
}  // namespace tenon::testing
