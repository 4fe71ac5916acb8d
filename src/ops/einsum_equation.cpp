#include "ops/einsum_equation.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace tenon {
namespace {

constexpr std::string_view ellipsis = "...";
constexpr std::string_view digits = "01234567";
static_assert(digits.size() == max_rank);

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

size_t count_letters(std::string_view term) { return std::ranges::count_if(term, is_letter); }

/// The term with its ellipsis replaced by the last `axes` digits, which aligns them for broadcasts.
std::string spelled_out(std::string term, size_t axes) {
  const size_t at = term.find(ellipsis);
  const size_t others = at == std::string::npos ? 0 : ellipsis.size();
  require(count_letters(term) + others == term.size(), "'", term,
          "' may hold only letters and one '...'");
  return others == 0 ? term : term.replace(at, others, digits.substr(max_rank - axes));
}

std::vector<std::string> split_terms(std::string_view list) {
  std::vector<std::string> terms(1);
  for (const char c : list) {
    if (c == ',')
      terms.emplace_back();
    else
      terms.back() += c;
  }
  return terms;
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
std::string implicit_result(std::string letters) {
  std::ranges::sort(letters);
  std::string result(ellipsis);
  for (const char c : letters) {
    if (is_letter(c) && std::ranges::count(letters, c) == 1) result += c;
  }
  return result;
}

}  // namespace

Equation::Equation(std::string_view source, const std::vector<Sizes>& shapes) {
  std::string compact(source);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string left = compact.substr(0, arrow);
  const std::vector<std::string> terms = split_terms(left);
  require(terms.size() == shapes.size(), "it names ", terms.size(), " operands, but ",
          shapes.size(), " were given");

  size_t broadcast_axes = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const size_t rank = shapes[i].size();
    const size_t unnamed = rank - std::min(rank, count_letters(terms[i]));
    operands.push_back(spelled_out(terms[i], unnamed));
    require(operands[i].size() == rank, "'", terms[i], "' does not fit operand ", i, " of shape ",
            samples_of(shapes[i]));
    broadcast_axes = std::max(broadcast_axes, unnamed);
  }

  const bool is_explicit = arrow != std::string::npos;
  result =
      spelled_out(is_explicit ? compact.substr(arrow + 2) : implicit_result(left), broadcast_axes);
  for (const char c : result) {
    const std::string label(1, c);
    require(std::ranges::count(result, c) == 1, "the result repeats '", label, "'");
    require(!is_letter(c) || left.find(c) != std::string::npos, "no operand has the result's '",
            label, "'");
  }
  measure(shapes);
}

void Equation::measure(const std::vector<Sizes>& shapes) {
  sizes_.fill(1);
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const char c = operands[i][axis];
      const std::string label(is_letter(c) ? std::string_view(&c, 1) : ellipsis);
      const Size& size = shapes[i][axis];
      Size& known = sizes_[static_cast<size_t>(c)];
      require(size == shapes[i][operands[i].find(c)], "the diagonal '", label, "' of operand ", i,
              " needs equal sizes, but its shape is ", samples_of(shapes[i]));
      require(size == 1 || known == 1 || size == known, "'", label, "' has size ", sample_of(size),
              " in operand ", i, ", but ", sample_of(known), " before it");
      if (size != 1) known = size;
    }
  }
}

Sizes Equation::shape_of(std::string_view labels) const {
  Sizes shape;
  for (const char c : labels) shape.push_back(sizes_[static_cast<size_t>(c)]);
  return shape;
}

}  // namespace tenon
