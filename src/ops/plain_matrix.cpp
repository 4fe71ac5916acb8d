#include "ops/plain_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon {
namespace {

double length_of_column(const PlainMatrix& a, int64_t column, int64_t first_row = 0) {
  double length = 0;
  for (int64_t row = first_row; row < a.rows; ++row) length = std::hypot(length, a(row, column));
  return length;
}

/// Reflects the columns of `a` in the plane that has this unit normal.
void reflect(PlainMatrix& a, const std::vector<double>& normal) {
  for (int64_t column = 0; column < a.columns; ++column) {
    double along = 0;
    for (int64_t row = 0; row < a.rows; ++row) along += normal[row] * a(row, column);
    for (int64_t row = 0; row < a.rows; ++row) a(row, column) -= 2 * along * normal[row];
  }
}

/// Rotates two columns of `a` until they are orthogonal, and those of `v` with them. Says whether
/// they needed it.
bool make_orthogonal(PlainMatrix& a, PlainMatrix& v, int64_t p, int64_t q) {
  const double first = length_of_column(a, p);
  const double second = length_of_column(a, q);
  double overlap = 0;
  for (int64_t row = 0; row < a.rows; ++row) overlap += a(row, p) / first * (a(row, q) / second);
  if (!(std::abs(overlap) > 1e-15)) return false;
  const double ratio = (second / first - first / second) / (2 * overlap);
  const double tangent = std::copysign(1, ratio) / (std::abs(ratio) + std::hypot(1, ratio));
  const double cosine = 1 / std::hypot(1, tangent);
  for (PlainMatrix* each : {&a, &v}) {
    for (int64_t row = 0; row < each->rows; ++row) {
      const double x = (*each)(row, p);
      const double y = (*each)(row, q);
      (*each)(row, p) = cosine * (x - tangent * y);
      (*each)(row, q) = cosine * (y + tangent * x);
    }
  }
  return true;
}

PlainMatrix columns_in_order(const PlainMatrix& a, const std::vector<int64_t>& order) {
  PlainMatrix result(a.rows, a.columns);
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t column = 0; column < a.columns; ++column)
      result(row, column) = a(row, order[column]);
  }
  return result;
}

}  // namespace

PlainMatrix PlainMatrix::identity(int64_t height, int64_t width) {
  PlainMatrix result(height, width);
  for (int64_t i = 0; i < std::min(height, width); ++i) result(i, i) = 1;
  return result;
}

PlainMatrix PlainMatrix::transposed() const {
  PlainMatrix result(columns, rows);
  for (int64_t i = 0; i < rows * columns; ++i) result(i % columns, i / columns) = elements[i];
  return result;
}

bool PlainMatrix::is_finite() const {
  return std::ranges::all_of(elements, [](double x) { return std::isfinite(x); });
}

double eliminate(PlainMatrix& a, PlainMatrix& b) {
  double sign = 1;
  for (int64_t top = 0; top < a.rows; ++top) {
    int64_t pivot = top;
    for (int64_t row = top + 1; row < a.rows; ++row) {
      if (std::abs(a(row, top)) > std::abs(a(pivot, top))) pivot = row;
    }
    if (pivot != top) sign = -sign;
    for (PlainMatrix* each : {&a, &b}) {
      for (int64_t column = 0; column < each->columns; ++column)
        std::swap((*each)(top, column), (*each)(pivot, column));
    }
    for (int64_t row = top + 1; row < a.rows && a(top, top) != 0; ++row) {
      const double factor = a(row, top) /= a(top, top);
      for (int64_t column = top + 1; column < a.columns; ++column)
        a(row, column) -= factor * a(top, column);
      for (int64_t column = 0; column < b.columns; ++column)
        b(row, column) -= factor * b(top, column);
    }
  }
  return sign;
}

PlainMatrix triangulate(PlainMatrix& a, int64_t columns) {
  std::vector<std::vector<double>> normals;
  for (int64_t top = 0; top < std::min(a.rows, a.columns); ++top) {
    const double below = length_of_column(a, top, top + 1);
    if (below == 0) continue;
    const double lead = a(top, top) + std::copysign(std::hypot(a(top, top), below), a(top, top));
    std::vector<double>& normal = normals.emplace_back(a.rows);
    for (int64_t row = top; row < a.rows; ++row)
      normal[row] = (row == top ? lead : a(row, top)) / std::hypot(lead, below);
    reflect(a, normal);
    for (int64_t row = top + 1; row < a.rows; ++row) a(row, top) = 0;
  }
  PlainMatrix q = PlainMatrix::identity(a.rows, columns);
  for (auto normal = normals.rbegin(); normal != normals.rend(); ++normal) reflect(q, *normal);
  return q;
}

PlainSvd::PlainSvd(const PlainMatrix& a) {
  const bool is_wide = a.columns > a.rows;
  PlainMatrix work = is_wide ? a.transposed() : a;
  const int64_t count = work.columns;
  v = PlainMatrix::identity(count, count);
  constexpr int most_sweeps = 60;
  bool has_changed = true;
  for (int sweep = 0; sweep < most_sweeps && has_changed; ++sweep) {
    has_changed = false;
    for (int64_t p = 0; p < count; ++p) {
      for (int64_t q = p + 1; q < count; ++q) has_changed |= make_orthogonal(work, v, p, q);
    }
  }
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t i) { return length_of_column(work, i); });
  work = columns_in_order(work, order);
  v = columns_in_order(v, order);
  for (int64_t i = 0; i < count; ++i) s.push_back(length_of_column(work, i));
  // This makes unit vectors of the columns, also of those that are 0.
  u = triangulate(work, count);
  for (int64_t i = 0; i < u.rows * count; ++i)
    u.elements[i] *= std::copysign(1, work(i % count, i % count));
  if (is_wide) std::swap(u, v);
}

}  // namespace tenon
