// Arithmetic on sizes, and the sizes of arrays.

#include <algorithm>

#include "core/array.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "core/sizes/size_table.hpp"
#include "core/traced_value.hpp"

namespace tenon {
namespace {

/// A longer product becomes an unknown of its own, so that repeated squaring stays cheap.
constexpr size_t longest_product = 64;

template <int64_t (*function)(int64_t, int64_t)>
Size new_unknown(SizeTable& table, const Size& a, const Size& b) {
  const auto compute = [](std::span<const int64_t> operands, Numbers& unknowns) {
    if (function == wrapped_quotient && operands[1] == 0) return false;
    unknowns.push_back(function(operands[0], operands[1]));
    return true;
  };
  return table.call({function == wrapped_quotient ? 1 : 2}, Sizes{a, b},
                    {function(sample_of(a), sample_of(b))}, compute)[0];
}

const Sizes* open_shape_of(const NDArray& x) {
  const detail::Array& self = inside(x);
  return self.traced ? self.traced->open_shape() : nullptr;
}

}  // namespace

Dims samples_of(SizeSpan sizes) {
  Dims samples;
  for (const Size& size : sizes) samples.push_back(sample_of(size));
  return samples;
}

bool has_open(SizeSpan sizes) { return std::ranges::any_of(sizes, &Size::is_open); }

bool same(const Size& a, const Size& b) {
  if (sample_of(a) != sample_of(b)) return false;
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  return !table || table->polynomial_of(a) == table->polynomial_of(b);
}

bool same(SizeSpan a, SizeSpan b) {
  return std::ranges::equal(a, b, [](const Size& x, const Size& y) { return same(x, y); });
}

void settle(const Size& size) {
  if (const auto table = SizeTable::of(size)) table->are_equal(size, sample_of(size));
}

namespace sized {

bool Size::has_open_terms() const {
  return !SizeTable::of(*this)->polynomial_of(*this).is_constant();
}

int64_t Size::fixed_value() const {
  if (is_open()) SizeTable::of(*this)->note_reader();
  settle(*this);
  return value_;
}

Size operator+(const Size& a, const Size& b) {
  const int64_t sample = wrapped_sum(sample_of(a), sample_of(b));
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  return table ? table->size_of(table->polynomial_of(a) + table->polynomial_of(b), sample) : sample;
}

Size operator-(const Size& a, const Size& b) { return a + b * -1; }

Size operator*(const Size& a, const Size& b) {
  const int64_t sample = wrapped_product(sample_of(a), sample_of(b));
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  if (!table) return sample;
  const Polynomial result = table->polynomial_of(a) * table->polynomial_of(b);
  return result.length() <= longest_product ? table->size_of(result, sample)
                                            : new_unknown<wrapped_product>(*table, a, b);
}

Size operator/(const Size& a, const Size& b) {
  require(b != 0, "a size is divided by zero");
  const int64_t sample = wrapped_quotient(sample_of(a), sample_of(b));
  if (!a.is_open() && !b.is_open()) return sample;
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  const auto exact = table->polynomial_of(a).divided_by(table->polynomial_of(b));
  return exact ? table->size_of(*exact, sample) : new_unknown<wrapped_quotient>(*table, a, b);
}

Size operator%(const Size& a, const Size& b) { return a - a / b * b; }

bool operator==(const Size& a, const Size& b) {
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  return table ? table->are_equal(a, b) : sample_of(a) == sample_of(b);
}

bool operator<(const Size& a, const Size& b) {
  const std::shared_ptr<SizeTable> table = SizeTable::of(a, b);
  return table ? table->is_less(a, b) : sample_of(a) < sample_of(b);
}

std::string to_string(const Size& size) { return std::to_string(sample_of(size)); }

std::string to_string(const Sizes& sizes) {
  std::vector<std::string> items;
  for (const Size& size : sizes) items.push_back(to_string(size));
  return "[" + listed(items) + "]";
}

Sizes part_of(const Sizes& sizes, size_t first, size_t last) {
  const auto at = [&](size_t index) {
    return sizes.begin() + static_cast<ptrdiff_t>(std::min(index, sizes.size()));
  };
  return {at(std::min(first, last)), at(last)};
}

Sizes joined(Sizes sizes, const Sizes& others) {
  sizes.insert(sizes.end(), others.begin(), others.end());
  return sizes;
}

Size product(SizeSpan sizes) {
  if (std::ranges::any_of(sizes, [](const Size& size) { return same(size, 0); })) return 0;
  Size result = 1;
  for (const Size& size : sizes) {
    checked_multiply(sample_of(result), sample_of(size));
    result = result * size;
  }
  return result;
}

Sizes shape(const NDArray& x) {
  const Sizes* open = open_shape_of(x);
  return open != nullptr ? *open : sizes_from(x.shape());
}

Size size(const NDArray& x) {
  const Sizes* open = open_shape_of(x);
  return open != nullptr ? product(*open) : x.size();
}

Size size(const NDArray& x, int64_t axis) {
  const Sizes* open = open_shape_of(x);
  return open != nullptr ? (*open)[normalize_axis(axis, open->size())] : x.size(axis);
}

}  // namespace sized
}  // namespace tenon
