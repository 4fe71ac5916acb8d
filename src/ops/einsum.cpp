#include "tenon/ops/einsum.hpp"

#include <limits>

#include "ops/checks.hpp"
#include "ops/einsum_equation.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// An array with one label per axis.
struct Term {
  NDArray array;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

/// The labels that are among `others`, and those that are not.
std::string among(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

std::string except(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Dims axes_of(const Term& term, std::string_view labels) {
  Dims axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

/// The term with its axes in the order of `labels`, under another shape.
NDArray arranged(const Term& term, const std::string& labels, const Sizes& shape) {
  return sized::reshape(transpose(term.array, axes_of(term, among(labels, term.labels))), shape);
}

/// Removes the axes of size 1, so that each label that remains has its full size.
Term squeezed(const NDArray& array, const std::string& labels) {
  std::string kept;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    if (sized::size(array, static_cast<int64_t>(axis)) != 1) kept += labels[axis];
  }
  return {squeeze(array), kept};
}

/// Turns each pair of axes with one label into their diagonal.
Term without_repeats(Term term) {
  for (size_t first = 0; first < term.labels.size(); ++first) {
    const char label = term.labels[first];
    const size_t second = term.labels.find(label, first + 1);
    if (second == std::string::npos) continue;
    Dims order = all_axes(term.labels.size());
    order.erase(second);
    order.insert(first + 1, static_cast<int64_t>(second));
    const auto axis = static_cast<int64_t>(first);
    const NDArray merged = flatten(transpose(term.array, order), axis, axis + 1);
    return without_repeats({slice(merged, axis, 0, INT64_MAX, term.array.size(axis) + 1),
                            term.labels.erase(second, 1)});
  }
  return term;
}

Term summed_to(const Term& term, std::string_view needed) {
  const Dims axes = axes_of(term, except(term.labels, needed));
  if (axes.empty()) return term;
  // A sum widens integers.
  return {sum(term.array, {.axes = axes}).astype(term.array.dtype()), among(term.labels, needed)};
}

/// Multiplies terms two at a time until one is left.
class Contraction {
 public:
  Contraction(const Equation& equation, const Arrays& operands) : equation_(equation) {
    for (size_t i = 0; i < operands.size(); ++i) {
      terms_.push_back(without_repeats(squeezed(operands[i], equation.operands[i])));
    }
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i] = summed_to(terms_[i], needed(i, i));
  }

  Term finish() {
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = product(terms_[i], terms_[j], needed(i, j));
      terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(j));
    }
    return terms_[0];
  }

 private:
  /// The labels of the result and of every term but these two.
  std::string needed(size_t i, size_t j) const {
    std::string labels = equation_.result;
    for (size_t other = 0; other < terms_.size(); ++other) {
      if (other != i && other != j) labels += terms_[other].labels;
    }
    return labels;
  }

  std::pair<size_t, size_t> cheapest_pair() const {
    std::pair<size_t, size_t> best{0, 1};
    if (terms_.size() == 2) return best;
    double least = std::numeric_limits<double>::infinity();
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const std::string both = terms_[i].labels + except(terms_[j].labels, terms_[i].labels);
        double size = 1;
        for (const char label : among(both, needed(i, j))) {
          size *= static_cast<double>(equation_.shape_of({&label, 1})[0].value());
        }
        if (size < least) best = {i, j};
        least = std::min(least, size);
      }
    }
    return best;
  }

  Term product(const Term& a, const Term& b, std::string_view kept) const {
    const std::string shared = among(a.labels, b.labels);
    const std::string batch = among(shared, kept);
    const std::string summed = except(shared, kept);
    const std::string rows = except(a.labels, shared);
    const std::string columns = except(b.labels, shared);
    const auto matrices = [&](const Term& term, const std::string& down,
                              const std::string& across) {
      // Batch axes stay apart where the rank allows, which spares a copy of a transposed operand.
      Sizes shape = equation_.shape_of(batch);
      if (shape.size() + 2 > max_rank) shape = {sized::product(shape)};
      shape.push_back(sized::product(equation_.shape_of(down)));
      shape.push_back(sized::product(equation_.shape_of(across)));
      return arranged(term, batch + down + across, shape);
    };
    const NDArray left = matrices(a, rows, summed);
    const NDArray right = matrices(b, summed, columns);
    const std::string labels = batch + rows + columns;
    return {sized::reshape(summed.empty() ? multiply(left, right) : matmul(left, right),
                           equation_.shape_of(labels)),
            labels};
  }

  const Equation& equation_;
  std::vector<Term> terms_;
};

}  // namespace

NDArray einsum(std::string_view equation, const Arrays& operands, const Output& out) {
  try {
    std::vector<Sizes> shapes;
    for (const NDArray& operand : operands) {
      require(operand.dtype() == operands[0].dtype(), "operand ", shapes.size(), " is ",
              operand.dtype(), ", but operand 0 is ", operands[0].dtype());
      shapes.push_back(sized::shape(operand));
    }
    const Equation parsed(equation, shapes);
    NDArray result = arranged(Contraction(parsed, operands).finish(), parsed.result,
                              parsed.shape_of(parsed.result));

    // With one operand the result may still be a view of it.
    if (operands.size() > 1 && !out.array.defined() && out.request == Request::write) return result;
    const bool overwrites_first = out.request == Request::in_place && !out.array.defined();
    return apply(Copy{result.dtype(), {}}, {result}, overwrites_first ? Output(operands[0]) : out);
  } catch (...) {
    rethrow_within(text("einsum '", equation, "'"));
  }
}

}  // namespace tenon
